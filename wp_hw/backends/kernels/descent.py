"""Table I of Abid et al., pattern by pattern, in float64. Equation numbers are the paper's."""

import math
from typing import Any, NamedTuple

from wp_hw.backends.kernels.forward import within
from wp_hw.backends.kernels.lanes import inline
from wp_hw.backends.kernels.neurons import LOGISTIC, RELU, TANH
from wp_hw.jit import jit

# The automatic beta is `boost / (the largest squared error of this epoch and the last)`, so no step grows by more
# than `1 + boost`, whatever the errors' scale. The boost climbs while the error is near its best, and else backs off.
_BOOST_UP, _BOOST_DOWN, _MIN_BOOST, _MAX_BOOST, _NEAR_BEST = 1.1, 0.7, 0.01, 30.0, 1.05
_UNDO_ABOVE = 4.0
BETA, BOOST, BEST_MSE = range(3)


class Rule(NamedTuple):
    mu: float
    bias_input: float
    slope: float
    limit: float
    hidden_activation: int
    output_activation: int
    adapts_beta: bool
    target_mse: float


@inline
def _activate(kind: int, u: float) -> float:
    if kind == LOGISTIC:
        return 1 / (1 + math.exp(-u))
    if kind == TANH:
        return 2 / (1 + math.exp(-2 * u)) - 1
    return 0.0 if kind == RELU and u < 0 else u


@inline
def _derivative(kind: int, y: float) -> float:
    if kind == LOGISTIC:
        return y * (1 - y)
    if kind == TANH:
        return 1 - y * y
    return 0.0 if kind == RELU and y <= 0 else 1.0


@inline
def _copy(source: Any, target: Any) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def _adapt(pace: Any, mse: float, worst: float, weights: Any, kept: Any) -> float:
    """Set the next epoch's beta, and undo an epoch that the boost has wrecked. Returns the error to record."""
    best = pace[BEST_MSE]
    if mse > _UNDO_ABOVE * best and pace[BOOST] > _MIN_BOOST:
        _copy(kept[1], weights)
        pace[BOOST] /= _UNDO_ABOVE
        pace[BETA] = 0.0
        return best
    if mse < best:
        _copy(kept[0], kept[1])
        pace[BEST_MSE] = mse
    boost = pace[BOOST] * (_BOOST_UP if mse < _NEAR_BEST * best else _BOOST_DOWN)
    pace[BOOST] = _MIN_BOOST if boost < _MIN_BOOST else within(boost, _MAX_BOOST)
    pace[BETA] = pace[BOOST] / worst
    return mse


@jit
def descend(
    rule: Rule, layers: Any, weights: Any, inputs: Any, targets: Any, orders: Any,
    mse: Any, pace: Any, kept: Any, work: Any,
) -> int:  # fmt: skip
    """Run an epoch for each row of `orders`, or until the target is met. Returns how many, and fills their `mse`.

    `pace` carries BETA, BOOST and BEST_MSE from call to call, and `kept` the weights from before this epoch and
    from before the best one. `work` holds two numbers for each unit.
    """
    signals, errors = work[0], work[1]
    depth, n_outputs = len(layers) - 1, layers[-1]
    for epoch in range(len(orders)):
        beta, total, worst = pace[BETA], 0.0, 0.0
        _copy(weights, kept[0])
        for pattern in orders[epoch]:
            for i in range(layers[0]):
                signals[i] = inputs[pattern, i]
            row = unit = 0
            for s in range(depth):  # equations 1 and 2
                n, kind = layers[s], rule.output_activation if s + 1 == depth else rule.hidden_activation
                below = signals[unit:]
                unit += n
                for j in range(layers[s + 1]):
                    w = weights[row:]
                    u = w[n]
                    for i in range(n):
                        u += w[i] * below[i]
                    signals[unit + j] = _activate(kind, rule.slope * u)
                    row += n + 1
            # Equations 13 and 14 are linear in e and e**3, so one pass carries both back.
            for j in range(n_outputs):
                e = targets[pattern, j] - signals[unit + j]
                if rule.adapts_beta and beta * e * e > pace[BOOST]:
                    beta = pace[BOOST] / (e * e)
                errors[unit + j] = e * (1 + beta * e * e)
                total += e * e
                worst = e * e if e * e > worst else worst
            for s in range(depth - 1, -1, -1):
                n, kind = layers[s], rule.output_activation if s + 1 == depth else rule.hidden_activation
                below, errors_below = signals[unit - n :], errors[unit - n :]
                for i in range(n):
                    errors_below[i] = 0.0
                for j in range(layers[s + 1] - 1, -1, -1):
                    row -= n + 1
                    w = weights[row:]
                    delta = errors[unit + j] * rule.slope * _derivative(kind, signals[unit + j])
                    if s:
                        for i in range(n):
                            errors_below[i] += delta * w[i]
                    for i in range(n):  # equations 10 and 16
                        w[i] = within(w[i] + rule.mu * delta * below[i], rule.limit)
                    # Our bias is the paper's weight times its constant input, so that input counts twice.
                    w[n] = within(w[n] + rule.mu * delta * rule.bias_input * rule.bias_input, rule.limit)
                unit -= n
        mse[epoch] = total / targets.size
        if rule.adapts_beta and worst > 1e-200:
            mse[epoch] = _adapt(pace, mse[epoch], worst, weights, kept)
        if not mse[epoch] > rule.target_mse:
            return epoch + 1
    return len(orders)
