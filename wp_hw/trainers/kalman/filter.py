"""An extended Kalman filter over the weights: Gauss-Newton, one pattern at a time."""

from itertools import pairwise

import numpy as np

from wp_hw.arrays import Floats, Ints
from wp_hw.jit import jit
from wp_hw.state import Stateful

FULL_UP_TO = 1024
MAX_ENTRIES = 2_000_000
STEP_CAP = 1.5
BATCH_CAP = 3.0


class Filter(Stateful):
    """The weights' covariance, in blocks. `prior` is each weight's first variance; 0 keeps a weight still."""

    unsaved = ("prior", "precision", "edges", "low", "high")

    def __init__(self, prior: Floats, edges: Ints, low: Floats, high: Floats) -> None:
        self.prior, self.edges, self.low, self.high = prior, edges, low, high
        self.precision = np.divide(1, prior, out=np.zeros(len(prior)), where=prior > 0)
        self.covariance = np.zeros(0, dtype=np.float32)

    def reset(self, share_of_prior: float) -> None:
        sizes = np.diff(self.edges)
        self.covariance = np.zeros(int((sizes**2).sum()), dtype=np.float32)
        block = np.repeat(np.arange(len(sizes)), sizes)
        within = np.arange(len(self.prior)) - self.edges[block]
        diagonal = (np.cumsum(sizes**2) - sizes**2)[block] + within * (sizes[block] + 1)
        self.covariance[diagonal] = share_of_prior * self.prior

    def update(self, weights: Floats, slopes: Floats, residuals: Floats, noise: float, wander: float) -> None:
        """Move `weights`, in place, so that each residual falls along its row of `slopes`.

        `noise` is a residual's variance, and `wander` the share of the prior that each update gives back.
        """
        _update(weights, self.covariance, self.edges, self.prior, self.low, self.high, slopes, residuals, noise, wander)

    def pull(self, weights: Floats, share: float) -> None:
        """Draw `weights` towards 0, in place: by `share` where no reading has pinned them down, else by less."""
        pulled = np.empty(len(weights), dtype=np.float32)
        _multiply(self.covariance, self.edges, (weights * self.precision).astype(np.float32), pulled)
        weights -= share * pulled


def block_edges(n_weights: int, layers: tuple[int, ...] | None) -> Ints:
    """One block for a small network; else a block a neuron, cut down to a diagonal as memory demands."""
    if n_weights <= FULL_UP_TO:
        return np.array([0, n_weights], dtype=np.int64)
    largest = max(1, MAX_ENTRIES // n_weights)
    widths = [n_weights] if layers is None else [n + 1 for n, neurons in pairwise(layers) for _ in range(neurons)]
    ends = np.cumsum(widths)
    starts = [np.arange(end - width, end, largest) for end, width in zip(ends, widths, strict=True)]
    return np.concatenate([*starts, [n_weights]]).astype(np.int64)


@jit
def _update(
    weights: Floats,
    covariance: np.ndarray,
    edges: Ints,
    prior: Floats,
    low: Floats,
    high: Floats,
    slopes: Floats,
    residuals: Floats,
    noise: float,
    wander: float,
) -> None:
    n = len(weights)
    moved = np.zeros(n)
    slope = np.empty(n, np.float32)
    gain = np.empty(n, np.float32)
    for row in range(len(residuals)):
        # All rows were read at the same weights, so allow for the steps taken since.
        residual = residuals[row]
        for i in range(n):
            slope[i] = slopes[row, i]
            residual += slopes[row, i] * moved[i]
        if residual <= 0:
            continue
        _multiply(covariance, edges, slope, gain)
        explained, length = 0.0, 0.0
        for i in range(n):
            explained += gain[i] * slope[i]
            length += gain[i] * gain[i]
        if explained <= 0:
            continue
        variance = noise + explained
        pace = min(residual / variance, STEP_CAP / np.sqrt(length))
        for i in range(n):
            moved[i] -= pace * gain[i]
        _shrink(covariance, edges, gain, 1 / variance, prior, wander)
    length = 1e-30
    for i in range(n):
        length += moved[i] ** 2
    share = min(1.0, BATCH_CAP / np.sqrt(length))
    for i in range(n):
        weights[i] = min(max(weights[i] + share * moved[i], low[i]), high[i])


@jit
def _multiply(covariance: np.ndarray, edges: Ints, vector: np.ndarray, product: np.ndarray) -> None:
    at = 0
    for block in range(len(edges) - 1):
        part = vector[edges[block] : edges[block + 1]]
        for i in range(edges[block], edges[block + 1]):
            line = covariance[at : at + len(part)]
            total = np.float32(0)
            for j in range(len(part)):
                total += line[j] * part[j]
            product[i] = total
            at += len(part)


@jit
def _shrink(covariance: np.ndarray, edges: Ints, gain: np.ndarray, share: float, prior: Floats, wander: float) -> None:
    at = 0
    for block in range(len(edges) - 1):
        part = gain[edges[block] : edges[block + 1]]
        for i in range(len(part)):
            line = covariance[at : at + len(part)]
            factor = np.float32(share * part[i])
            for j in range(len(part)):
                line[j] -= factor * part[j]
            ceiling = prior[edges[block] + i]
            line[i] = max(line[i], min(line[i] + wander * ceiling, ceiling))
            at += len(part)
