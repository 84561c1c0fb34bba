"""The error's floor, scale and noise, measured as the run goes."""

import math
from statistics import median

import numpy as np

from wp_hw.arrays import Floats, Ints
from wp_hw.meter import Meter
from wp_hw.state import Stateful

UNTRAINED_RESIDUAL = 0.9
HOPE_DECAY = 0.7


class Gauge(Stateful):
    """Turns errors in any units into residuals: 0 for a perfect pattern, about 0.9 an output for an untrained one.

    The floor is the lowest error yet, less the hope that it will go on falling as it just did. It is not put
    below 0 while all errors are positive.
    """

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.untrained = self.lowest = self.floor = self.span = math.nan
        self.least_span = self.hope = 0.0
        self.repeats: list[float] = []
        self.noise = 0.0  # a residual's standard deviation

    @property
    def calibrated(self) -> bool:
        return not math.isnan(self.untrained)

    def calibrate(self, rows: Ints) -> None:
        """Take the scale from a few rows, with untrained weights on the device."""
        first = self.meter.errors(rows)
        ends = np.array([first.argmin(), first.argmax()])
        again = self.meter.errors(rows[ends])
        errors = first.copy()
        # Either end may be a glitch, so the less extreme of its two readings counts.
        errors[ends] = np.where(
            np.abs(again - np.median(first)) < np.abs(first[ends] - np.median(first)), again, first[ends]
        )
        self.untrained, self.lowest = float(errors.mean()), float(errors.min())
        self.hope = float(np.ptp(errors)) or abs(self.untrained) or 1.0
        self._settle()
        self.least_span = 0.25 * self.span
        self.note_repeats(self.residuals(first[ends]) - self.residuals(again))

    def residuals(self, errors: Floats) -> Floats:
        to_square = UNTRAINED_RESIDUAL**2 * self.meter.n_outputs / self.span
        return np.sqrt(np.maximum(errors - self.floor, 0.0) * to_square)

    def share_left(self, error: float) -> float:
        """A mean error as a share of an untrained network's."""
        return (error - self.floor) / self.span

    def read(self, rows: Ints) -> Floats:
        """The rows' errors. A low one that would move the floor is read again, and the higher reading counts."""
        errors = self.meter.errors(rows)
        self.hope *= HOPE_DECAY ** len(rows)
        if errors.min() < self.lowest:
            doubted = np.flatnonzero(errors < min(self.floor, self.lowest - 0.02 * self.span))
            if len(doubted):
                errors = errors.copy()
                errors[doubted] = np.maximum(errors[doubted], self.meter.errors(rows[doubted]))
            fall = max(self.lowest - float(errors.min()), 0.0)
            self.lowest -= fall
            self.hope = max(self.hope - fall, fall)
        self._settle()
        return errors

    def note_repeats(self, differences: Floats) -> None:
        """Residuals of the same rows at the same weights differed by these."""
        self.repeats = [*self.repeats, *np.abs(differences).tolist()][-15:]
        # The median of |a - b| is 0.95 standard deviations, and shrugs off glitches.
        self.noise = median([*self.repeats, 0.0]) / 0.95

    def _settle(self) -> None:
        floor = min(self.lowest - self.hope, self.untrained - self.least_span)
        self.floor = max(floor, 0.0) if self.lowest >= 0 and self.untrained > 0 else floor
        self.span = self.untrained - self.floor
