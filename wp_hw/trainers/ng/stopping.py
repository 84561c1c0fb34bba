"""When a descent has ended, and whether another from a new start is worth its cost.

Nothing here assumes the error's unit, or that its lowest value is 0.
"""

import math

import numpy as np

from wp_hw.meter import Meter
from wp_hw.state import Stateful

MOST_TABLE_ROWS = 256


class Stall(Stateful):
    """Watches one descent's error, round by round."""

    def __init__(self, patience: int, tolerance: float) -> None:
        self.patience, self.tolerance = patience, tolerance
        self.reset()

    def reset(self) -> None:
        self.first = self.mark = math.nan
        self.rounds = self.marked_at = 0

    def reached(self, before: float, after: float) -> bool:
        """Take a round's errors. True when `patience` rounds, or a quarter of the descent, gained too little."""
        if not self.rounds:
            self.first = self.mark = before
        self.rounds += 1
        fallen = self.first - min(self.mark, after)
        # The error itself is what is left to gain, unless it sits on a floor or has all but vanished.
        left_to_gain = min(max(abs(after), 1e-3 * fallen), 0.25 * fallen)
        if self.mark - after > self.tolerance * left_to_gain:
            self.mark, self.marked_at = after, self.rounds
        return self.rounds - self.marked_at >= max(self.patience, self.marked_at // 3)


def is_truth_table(meter: Meter) -> bool:
    """A few rows whose inputs each take two values: every row has to be right, and local minima are common."""
    inputs = meter.inputs
    if not 1 < meter.n_rows <= MOST_TABLE_ROWS or not inputs.size:
        return False
    return bool(np.all((inputs == inputs.min(axis=0)) | (inputs == inputs.max(axis=0))))


def table_is_learned(error: float, untrained_error: float, n_rows: int) -> bool:
    """Whether all rows together err by under a quarter of what one untrained row does."""
    return 0 <= error * n_rows < 0.25 * untrained_error
