"""The parameters of a design, and what it tells the host. No Amaranth is needed here."""

from dataclasses import dataclass

from wp_gateware.errors import GatewareError
from wp_gateware.model import ERROR_UNIT, ONE, WEIGHT_INTEGER_BITS, FixedPointModel
from wp_link.protocol import MAX_COUNT, MAX_DEPTH, NO_BOARD_ID, Ability, Description

MAX_WEIGHTS = 65_535
MAX_OUTPUTS = 4_096
MIN_CYCLES_PER_BIT = 4
_MAX_BAUD_ERROR = 0.02
_MAX_PATTERN_WORDS = 65_536
_DEFAULT_PATTERN_WORDS = 2_048


@dataclass(frozen=True)
class Timing:
    """safe_after_s: how long the host may be silent before the network's `safe` rises."""

    clock_hz: float = 12e6
    baud: int = 115_200
    safe_after_s: float = 2.0

    def __post_init__(self) -> None:
        if not (0 < self.clock_hz < 1e10 and self.baud > 0 and 0 < self.safe_after_s < 1e6):
            raise GatewareError("the clock's frequency, the baud rate and safe_after_s must be positive and finite")
        exact = self.clock_hz / self.baud
        if self.cycles_per_bit < MIN_CYCLES_PER_BIT or abs(self.cycles_per_bit / exact - 1) > _MAX_BAUD_ERROR:
            raise GatewareError(
                f"a clock of {self.clock_hz / 1e6:g} MHz cannot make {self.baud} baud: a bit would take {exact:.3g} "
                f"cycles. It must take {MIN_CYCLES_PER_BIT} or more, within {_MAX_BAUD_ERROR:.0%} of a whole number."
            )

    @property
    def cycles_per_bit(self) -> int:
        return round(self.clock_hz / self.baud)

    @property
    def safe_after_cycles(self) -> int:
        return round(self.safe_after_s * self.clock_hz)


@dataclass(frozen=True)
class Design:
    """slots: patterns that the board holds at once; by default as many as fit in 4 KB."""

    layers: tuple[int, ...]
    weight_bits: int = 12
    slots: int | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self.layers) <= MAX_DEPTH or min(self.layers) < 1:
            raise GatewareError(f"layers must be 2 to {MAX_DEPTH} positive sizes, such as 4,4,3, not {self.layers}")
        if not WEIGHT_INTEGER_BITS < self.weight_bits <= 16:
            raise GatewareError(f"weights can be {WEIGHT_INTEGER_BITS + 1} to 16 bits wide, not {self.weight_bits}")
        if self.model.n_weights > MAX_WEIGHTS or self.layers[-1] > MAX_OUTPUTS:
            raise GatewareError(
                f"layers {self.layers} have {self.model.n_weights:,} weights and {self.layers[-1]:,} outputs; "
                f"the gateware's limits are {MAX_WEIGHTS:,} and {MAX_OUTPUTS:,}"
            )
        if self.slots is not None and not 1 <= self.slots <= self._slots_in(_MAX_PATTERN_WORDS):
            raise GatewareError(f"slots must be from 1 to {self._slots_in(_MAX_PATTERN_WORDS)}, not {self.slots}")

    def _slots_in(self, words: int) -> int:
        return max(1, min(MAX_COUNT, words // (self.layers[0] + self.layers[-1])))

    @property
    def model(self) -> FixedPointModel:
        return FixedPointModel(self.layers, self.weight_bits)

    @property
    def presentation_cycles(self) -> int:
        """Of one pattern in a sum of errors, with beta 0."""
        layers = self.layers
        return layers[0] + self.model.n_weights + 5 * (len(layers) - 1) + 3 * layers[-1] + 1

    def description(self, timing: Timing) -> Description:
        model = self.model
        return Description(
            abilities=Ability.OUTPUTS | Ability.BETA,
            board_id=NO_BOARD_ID,
            name="wp_hw fpga",
            max_request=1024,
            max_reply=max(1024, 2 * self.layers[-1]),
            max_weights=model.n_weights,
            n_weights=model.n_weights,
            n_inputs=self.layers[0],
            n_outputs=self.layers[-1],
            slots=self.slots or self._slots_in(_DEFAULT_PATTERN_WORDS),
            code_min=-model.code_max,
            code_max=model.code_max,
            input_min=-ONE,
            input_max=ONE,
            output_min=-ONE,
            output_max=ONE,
            weight_unit=2.0**-model.weight_fraction_bits,
            input_unit=1 / ONE,
            output_unit=1 / ONE,
            error_unit=ERROR_UNIT,
            presentation_ns=round(1e9 * self.presentation_cycles / timing.clock_hz),
            write_ns=round(1e9 * 6 / timing.clock_hz),
            layers=self.layers,
        )
