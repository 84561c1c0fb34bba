"""The forward pass of a tile of patterns, for the ideal network and for the analog chip.

A tile is `LANES` patterns: one vector for each input, then one for each target.
"""

from typing import Any

import numpy as np

from wp_hw.backends.kernels.lanes import (
    LANES,
    as_numbers,
    at,
    convert,
    filled,
    fma,
    inline,
    lane_numbers,
    record,
    routine,
    sqrt,
)
from wp_hw.backends.kernels.neurons import activate, gaussian, noise_streams, output_error, quantise, tanh

CIRCUIT = np.dtype(
    [
        *((name, np.int64) for name in ("n_stages", "n_weights", "n_neurons", "n_inputs", "n_outputs")),
        ("block_tiles", np.int64),  # how many tiles are loaded at a time
        ("limit", np.float64),
        ("step", np.float64),
        ("slope", np.float64),
        ("beta", np.float64),
        # The rest is for the chip. A zero turns an effect off.
        ("analog", np.int64),
        ("n_sources", np.int64),  # current sources a synapse, one for each bit of its magnitude
        ("noise_key", np.uint64),
        ("ageing", np.float64),  # the squared drift factor grows by this much with each presentation
        ("saturation", np.float64),
        ("input_step", np.float64),
        ("reading_step", np.float64),
        ("reading_low", np.float64),
        ("reading_high", np.float64),
    ],
    align=True,
)
STAGE = np.dtype(
    [
        *((name, np.int64) for name in ("n_inputs", "n_neurons", "first_weight", "first_neuron", "activation")),
        ("stair", np.float32),
        ("noise", np.float32),
    ],
    align=True,
)
# The rows of the chip's table of synapses, which has a column for each weight.
GAIN, SHIFT, CREEP, FIRST_SOURCE = range(4)


@inline
def snap(circuit: Any, value: Any) -> Any:
    """`Grid.snap`, for one limit and one step."""
    if circuit.step > 0:
        value = np.rint(value / circuit.step) * circuit.step
    value = circuit.limit if value > circuit.limit else value
    return -circuit.limit if value < -circuit.limit else value


@inline
def analog_weight(circuit: Any, synapses: Any, index: Any, value: Any) -> Any:
    """What a synapse multiplies by when `value`, on the grid, is written to it."""
    n = circuit.n_weights
    if circuit.n_sources:
        code = np.int64(abs(value) / circuit.step + 0.5)
        current = 0.0
        for bit in range(circuit.n_sources):
            current += ((code >> bit) & 1) * synapses[(FIRST_SOURCE + bit) * n + index]
        value = np.copysign(current, value)
    return synapses[GAIN * n + index] * value + synapses[SHIFT * n + index]


@routine
def program(circuit: Any, synapses: Any, values: Any, weights: Any) -> bool:
    """Turn written `values` into the float32 `weights` that act. False if a value is not finite."""
    n, slope, limit, bad = circuit.n_weights, circuit.slope, circuit.limit, 0
    if circuit.analog or circuit.step > 0 or limit < np.inf:
        for i in range(n):
            if not abs(values[i]) < np.inf:
                return False
            value = snap(circuit, values[i])
            weights[i] = analog_weight(circuit, synapses, i, value) if circuit.analog else slope * value
    else:
        for i in range(n):
            weights[i] = slope * values[i]
            bad += not abs(values[i]) < np.inf
    return bad == 0


@inline
def saturate(circuit: Any, x: Any) -> Any:
    return tanh(x * circuit.saturation) * (1 / circuit.saturation) if circuit.saturation else x


@routine
def transpose(table: Any, width: Any, count: Any, vectors: Any) -> None:
    """`count` rows of a table, as one vector a column."""
    if count < LANES:
        for column in range(width):
            vectors[column] = filled(0, np.float32)
    numbers = as_numbers(vectors)
    for row in range(count):
        for column in range(width):
            numbers[column * LANES + row] = table[row * width + column]


@routine
def load_tile(circuit: Any, inputs: Any, targets: Any, row: Any, count: Any, tile: Any) -> None:
    n_inputs, n_outputs = circuit.n_inputs, circuit.n_outputs
    transpose(at(inputs, row * n_inputs), n_inputs, count, tile)
    transpose(at(targets, row * n_outputs), n_outputs, count, at(tile, n_inputs))
    if circuit.analog:
        for i in range(n_inputs):
            x = quantise(tile[i], -1.0, 1.0, circuit.input_step) if circuit.input_step else tile[i]
            tile[i] = saturate(circuit, x)


@inline
def weigh_one(row: Any, n_inputs: Any, signals: Any) -> Any:
    a = filled(row[n_inputs], np.float32)
    for i in range(n_inputs):
        a = fma(signals[i], row[i], a)
    return a


@routine
def weigh(stage: Any, weights: Any, signals: Any, sums: Any) -> None:
    """A layer's sums. Four neurons at a time keep the multipliers busy; the last four may repeat one."""
    n, last = stage.n_inputs, stage.n_neurons - 1
    rows = at(weights, stage.first_weight)
    for j in range(0, last, 4):
        k = last if j + 2 > last else j + 2
        m = last if j + 3 > last else j + 3
        wa, wb, wc, wd = (
            at(rows, j * (n + 1)),
            at(rows, (j + 1) * (n + 1)),
            at(rows, k * (n + 1)),
            at(rows, m * (n + 1)),
        )
        a, b = filled(wa[n], np.float32), filled(wb[n], np.float32)
        c, d = filled(wc[n], np.float32), filled(wd[n], np.float32)
        for i in range(n):
            x = signals[i]
            a, b, c, d = fma(x, wa[i], a), fma(x, wb[i], b), fma(x, wc[i], c), fma(x, wd[i], d)
        sums[j], sums[j + 1], sums[k], sums[m] = a, b, c, d
    if last & 3 == 0:
        sums[last] = weigh_one(at(rows, last * (n + 1)), n, signals)


@routine
def propagate(circuit: Any, stages: Any, start: Any, weights: Any, source: Any, sums: Any, signals: Any) -> None:
    """The ideal network from stage `start` on, whose inputs are `source`."""
    for s in range(start, circuit.n_stages):
        stage = record(stages, s)
        first = stage.first_neuron
        weigh(stage, weights, source, at(sums, first))
        for j in range(first, first + stage.n_neurons):
            signals[j] = activate(stage, sums[j])
        source = at(signals, first)


@inline
def weigh_analog(circuit: Any, stage: Any, synapses: Any, weights: Any, source: Any, sums: Any) -> None:
    """A layer's sums, and `n_neurons` places further on, what a unit of drift adds to them."""
    weigh(stage, weights, source, at(sums, stage.first_neuron))
    if circuit.ageing:
        weigh(stage, at(synapses, CREEP * circuit.n_weights), source, at(sums, circuit.n_neurons + stage.first_neuron))


@routine
def propagate_analog(
    circuit: Any, stages: Any, synapses: Any, weights: Any, presentation: Any, sums: Any, signals: Any
) -> None:
    """The chip, given its first layer's sums. The first lane is presentation number `presentation`."""
    streams = noise_streams(circuit.noise_key, presentation)
    age = filled(0, np.float32)
    if circuit.ageing:
        age = sqrt(convert(lane_numbers(np.int64) + presentation, np.float32) * circuit.ageing)
    for s in range(circuit.n_stages):
        stage = record(stages, s)
        if s:
            weigh_analog(circuit, stage, synapses, weights, at(signals, record(stages, s - 1).first_neuron), sums)
        for j in range(stage.first_neuron, stage.first_neuron + stage.n_neurons):
            y = activate(stage, fma(age, sums[circuit.n_neurons + j], sums[j]) if circuit.ageing else sums[j])
            if stage.noise:
                y = fma(gaussian(streams, j), stage.noise, y)
            if s + 1 < circuit.n_stages:
                y = saturate(circuit, y)
            elif circuit.reading_step:
                y = quantise(y, circuit.reading_low, circuit.reading_high, circuit.reading_step)
            signals[j] = y


@inline
def tile_errors(circuit: Any, signals: Any, tile: Any) -> Any:
    outputs, targets = at(signals, circuit.n_neurons - circuit.n_outputs), at(tile, circuit.n_inputs)
    errors = filled(0, np.float32)
    for k in range(circuit.n_outputs):
        errors = errors + output_error(outputs[k], targets[k], circuit.beta)
    return errors
