"""The kernels that Python calls. They trust their arguments' shapes, and return False on a bad value.

Each reads a share of the work, rows `row_start:row_stop` under settings `start:stop`, so that threads can
split it. Setting `k` on row `r` is presentation number `presented + k * rows + r`, however it is split.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types

from wp_hw.backends.kernels.forward import (
    CIRCUIT,
    STAGE,
    analog_weight,
    load_tile,
    program,
    propagate,
    propagate_analog,
    snap,
    tile_errors,
    weigh_analog,
    weigh_one,
)
from wp_hw.backends.kernels.lanes import (
    LANES,
    as_numbers,
    as_vectors,
    at,
    convert,
    filled,
    fma,
    inline,
    record,
    routine,
    total,
)
from wp_hw.backends.kernels.neurons import activate, first_lanes, output_error
from wp_hw.jit import jit

# What `out` receives: each setting's mean error, each setting's error on each row, or each row's outputs.
MEAN, EACH, OUTPUTS = range(3)


def scratch_size(circuit: Any) -> int:
    """How many float32 numbers `read_sets` and `read_probes` work in."""
    tiles = circuit["block_tiles"] * (circuit["n_inputs"] + circuit["n_outputs"])
    return int(LANES * (2 + 5 * circuit["n_neurons"] + tiles) + circuit["n_weights"])


def _given(element: Any, ndim: int) -> Any:
    """An array that is only read. Writable ones pass as this type too, so one compilation serves both."""
    return types.Array(element, ndim, "C", readonly=True)


def _kernel(*arguments: Any) -> Callable[[Any], Any]:
    def compiled(function: Any) -> Any:
        kernel = jit(function, _nrt=False, fastmath=False, no_cfunc_wrapper=True)
        kernel.compile((from_dtype(CIRCUIT)[::1], from_dtype(STAGE)[::1], types.float32[:, ::1], *arguments))
        kernel.disable_compile()
        return kernel

    return compiled


_TABLE, _SINGLES = _given(types.float64, 2), types.float32[::1]
_READ = (_TABLE, _TABLE, types.float64[::1], _SINGLES, *[types.int64] * 6)


@inline
def _smaller(a: Any, b: Any) -> Any:
    return a if a < b else b


@inline
def _record(errors: Any, count: Any, wanted: Any, out: Any, setting: Any, cell: Any, spare: Any) -> None:
    if wanted == MEAN:
        out[setting] += total(convert(first_lanes(errors, count), np.float64))
    else:
        spare[0] = errors
        for lane in range(count):
            out[cell + lane] = as_numbers(spare)[lane]


@_kernel(_given(types.float64, 1), _SINGLES)
def write(circuits: Any, stages: Any, synapses: Any, values: Any, weights: Any) -> bool:
    return program(circuits[0], at(synapses, 0), at(values, 0), at(weights, 0))


@_kernel(_SINGLES, _TABLE, *_READ)
def read_sets(
    circuits: Any, stages: Any, synapses: Any, acting: Any, sets: Any,
    inputs: Any, targets: Any, out: Any, scratch: Any,
    wanted: int, presented: int, row_start: int, row_stop: int, start: int, stop: int,
) -> bool:  # fmt: skip
    """Read under each of `sets`, or under the weights now `acting` if `sets` is empty."""
    circuit, plan, table, results = circuits[0], at(stages, 0), at(synapses, 0), at(out, 0)
    n_rows, n_outputs, width = inputs.shape[0], circuit.n_outputs, circuit.n_inputs + circuit.n_outputs
    spare = as_vectors(at(scratch, 0))
    signals = at(spare, 1)
    sums = at(signals, circuit.n_neurons)
    tiles = at(sums, 2 * circuit.n_neurons)
    weights = as_numbers(at(tiles, circuit.block_tiles * width)) if sets.shape[0] else at(acting, 0)
    block_rows = LANES * (circuit.block_tiles if stop - start > 1 or sets.shape[0] else 1)
    for block in range(row_start, row_stop, block_rows):
        block_stop = _smaller(block + block_rows, row_stop)
        for k in range(start, stop):
            if sets.shape[0] and not program(circuit, table, at(sets, k * circuit.n_weights), weights):
                return False
            tile = tiles
            for row in range(block, block_stop, LANES):
                count, cell = _smaller(LANES, block_stop - row), k * n_rows + row
                if k == start:
                    load_tile(circuit, at(inputs, 0), at(targets, 0), row, count, tile)
                if circuit.analog:
                    weigh_analog(circuit, record(plan, 0), table, weights, tile, sums)
                    propagate_analog(circuit, plan, table, weights, presented + cell, sums, signals)
                else:
                    propagate(circuit, plan, 0, weights, tile, sums, signals)
                if wanted == OUTPUTS:
                    outputs = as_numbers(at(signals, circuit.n_neurons - n_outputs))
                    for lane in range(count):
                        for j in range(n_outputs):
                            results[(cell + lane) * n_outputs + j] = outputs[j * LANES + lane]
                else:
                    _record(tile_errors(circuit, signals, tile), count, wanted, results, k, cell, spare)
                tile = at(tile, width)
    if wanted == MEAN:
        for k in range(start, stop):
            results[k] /= n_rows
    return True


@inline
def _locate(circuit: Any, stages: Any, index: Any) -> tuple[int, int, int]:
    """A weight's stage, its neuron within that stage and its input."""
    s = 0
    while s + 1 < circuit.n_stages and index >= record(stages, s + 1).first_weight:
        s += 1
    place, row_length = index - record(stages, s).first_weight, record(stages, s).n_inputs + 1
    neuron = np.int64(np.uint32(place) // np.uint32(row_length))
    return s, neuron, place - neuron * row_length


@inline
def _moved_errors(
    circuit: Any, stages: Any, weights: Any, index: Any, move: Any, tile: Any, sums: Any, signals: Any, moved: Any
) -> Any:
    """The ideal network's errors with one weight moved, from the unmoved `sums` and `signals`.

    Changes are added to the unmoved sums, so their rounding cancels when a trainer subtracts two errors.
    """
    s, j, i = _locate(circuit, stages, index)
    stage, targets = record(stages, s), at(tile, circuit.n_inputs)
    neuron = stage.first_neuron + j
    if i == stage.n_inputs:
        x = filled(1, np.float32)
    else:
        x = signals[record(stages, s - 1).first_neuron + i] if s else tile[i]
    y = activate(stage, fma(x, move, sums[neuron]))
    errors = filled(0, np.float32)
    if s + 1 == circuit.n_stages:
        for k in range(stage.n_neurons):
            errors = errors + output_error(y if k == j else signals[stage.first_neuron + k], targets[k], circuit.beta)
        return errors
    change, after = y - signals[neuron], record(stages, s + 1)
    column, first = at(weights, after.first_weight + j), after.first_neuron
    is_last = s + 2 == circuit.n_stages
    for k in range(after.n_neurons):
        y = activate(after, fma(change, column[k * (after.n_inputs + 1)], sums[first + k]))
        if is_last:
            errors = errors + output_error(y, targets[k], circuit.beta)
        else:
            moved[first + k] = y
    if is_last:
        return errors
    propagate(circuit, stages, s + 2, weights, at(moved, first), at(moved, circuit.n_neurons), moved)
    return tile_errors(circuit, moved, tile)


@routine
def _present_moved(
    circuit: Any, stages: Any, synapses: Any, weights: Any, index: Any, value: Any,
    presentation: Any, tile: Any, sums: Any, signals: Any,
) -> None:  # fmt: skip
    """Run the chip with one weight moved. Only the first layer's sums are free of noise, and so can be kept."""
    s, j, _ = _locate(circuit, stages, index)
    j = 0 if s else j
    home_weight, home_sum = weights[index], sums[j]
    weights[index] = analog_weight(circuit, synapses, index, value)
    if s == 0:
        sums[j] = weigh_one(at(weights, j * (circuit.n_inputs + 1)), circuit.n_inputs, tile)
    propagate_analog(circuit, stages, synapses, weights, presentation, sums, signals)
    weights[index], sums[j] = home_weight, home_sum


@_kernel(_SINGLES, _given(types.float64, 1), _given(types.int64, 1), _given(types.float64, 1), *_READ)
def read_probes(
    circuits: Any, stages: Any, synapses: Any, acting: Any, held: Any, indices: Any, deltas: Any,
    inputs: Any, targets: Any, out: Any, scratch: Any,
    wanted: int, presented: int, row_start: int, row_stop: int, start: int, stop: int,
) -> bool:  # fmt: skip
    """Read with each weight of `indices` moved from its `held` value by its delta."""
    circuit, plan, table, results = circuits[0], at(stages, 0), at(synapses, 0), at(out, 0)
    homes, chosen, moves, n_rows = at(held, 0), at(indices, 0), at(deltas, 0), inputs.shape[0]
    for k in range(start, stop):
        if not (0 <= chosen[k] < circuit.n_weights and abs(moves[k]) < np.inf):
            return False
    spare = as_vectors(at(scratch, 0))
    signals = at(spare, 1)
    sums = at(signals, circuit.n_neurons)
    moved = at(sums, 2 * circuit.n_neurons)
    tile = at(moved, 2 * circuit.n_neurons)
    weights = at(acting, 0)
    if circuit.analog:  # its probes edit the weights, which other threads are reading
        weights = as_numbers(at(tile, circuit.n_inputs + circuit.n_outputs))
        for i in range(circuit.n_weights):
            weights[i] = at(acting, 0)[i]
    for row in range(row_start, row_stop, LANES):
        count = _smaller(LANES, row_stop - row)
        load_tile(circuit, at(inputs, 0), at(targets, 0), row, count, tile)
        if circuit.analog:
            weigh_analog(circuit, record(plan, 0), table, weights, tile, sums)
        else:
            propagate(circuit, plan, 0, weights, tile, sums, signals)
        for k in range(start, stop):
            index, cell = chosen[k], k * n_rows + row
            value = snap(circuit, homes[index] + moves[k])
            if circuit.analog:
                _present_moved(circuit, plan, table, weights, index, value, presented + cell, tile, sums, signals)
                errors = tile_errors(circuit, signals, tile)
            else:
                move = circuit.slope * (value - homes[index])
                errors = _moved_errors(circuit, plan, weights, index, move, tile, sums, signals, moved)
            _record(errors, count, wanted, results, k, cell, spare)
    if wanted == MEAN:
        for k in range(start, stop):
            results[k] /= n_rows
    return True
