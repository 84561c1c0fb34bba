"""The gateware's arithmetic in NumPy integers, bit for bit. It needs no Amaranth."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

Codes = NDArray[np.int64]

FRACTION_BITS = 12
ONE = 1 << FRACTION_BITS
"""The code of 1.0 in inputs, activations, outputs and targets, which are 16 bits wide."""
LARGEST = (1 << 15) - 1
ERROR_UNIT = 0.5 / ONE**2

WEIGHT_INTEGER_BITS = 2
SEGMENT_BITS = 7
# Knots fill a block RAM's 16 bits. Yosys 0.71 corrupts an iCE40 ROM whose words are narrower than that.
KNOT_BITS = 16
KNOT_SHIFT = KNOT_BITS - FRACTION_BITS
TANH_KNOTS: Codes = np.rint(
    ((1 << KNOT_BITS) - 1) * np.tanh(np.arange(0, LARGEST + 2, 1 << SEGMENT_BITS) / ONE)
).astype(np.int64)


@dataclass(frozen=True)
class FixedPointModel:
    """A layered tanh network whose weights are `weight_bits` wide and span -4 to 4."""

    layers: tuple[int, ...]
    weight_bits: int = 12

    @property
    def n_weights(self) -> int:
        return sum((inputs + 1) * neurons for inputs, neurons in pairwise(self.layers))

    @property
    def weight_fraction_bits(self) -> int:
        return self.weight_bits - 1 - WEIGHT_INTEGER_BITS

    @property
    def code_max(self) -> int:
        return (1 << (self.weight_bits - 1)) - 1

    @property
    def rounding(self) -> int:
        """Added to a neuron's sum, so that dropping the weights' fraction rounds to nearest."""
        return (1 << self.weight_fraction_bits) >> 1

    def outputs(self, weights: ArrayLike, inputs: ArrayLike) -> Codes:
        """Output codes (patterns, outputs), from weight codes and input codes (patterns, inputs)."""
        codes = np.clip(np.asarray(weights, dtype=np.int64), -self.code_max, self.code_max)
        signals = np.asarray(inputs, dtype=np.int64)
        for n_inputs, n_neurons in pairwise(self.layers):
            used, codes = np.split(codes, [(n_inputs + 1) * n_neurons])
            matrix = used.reshape(n_neurons, n_inputs + 1)
            sums = signals @ matrix[:, :-1].T + ONE * matrix[:, -1] + self.rounding
            signals = tanh(sums >> self.weight_fraction_bits)
        return signals

    def errors(self, weights: ArrayLike, inputs: ArrayLike, targets: ArrayLike, beta: int = 0) -> Codes:
        """Each pattern's error in `ERROR_UNIT`s. `beta` is in 256ths."""
        size = np.minimum(np.abs(np.asarray(targets, dtype=np.int64) - self.outputs(weights, inputs)), LARGEST)
        fourth_power = ((size**3 >> 15) * size) >> 15
        return (size**2 + (fourth_power * beta >> 3)).sum(axis=-1)


def tanh(sums: Codes) -> Codes:
    """Straight lines between 257 knots, saturating at 8."""
    segment, along = np.divmod(np.minimum(np.abs(sums), LARGEST), 1 << SEGMENT_BITS)
    rise = TANH_KNOTS[segment + 1] - TANH_KNOTS[segment]
    fine = TANH_KNOTS[segment] + (rise * along >> SEGMENT_BITS)
    return np.sign(sums) * ((fine + (1 << KNOT_SHIFT - 1)) >> KNOT_SHIFT)
