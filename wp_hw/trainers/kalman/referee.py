"""Reviews of the answer so far: keeping the best, and telling when to go on, start again or stop."""

import math
from enum import Enum, auto

import numpy as np

from wp_hw.arrays import Floats, Ints
from wp_hw.state import Stateful
from wp_hw.trainers.kalman.gauge import UNTRAINED_RESIDUAL, Gauge

ROUNDS_BETWEEN = 4
STALLED_REVIEWS = 3
TABLE_ROWS = 32
TABLE_ATTEMPTS = 40
RIGHT_RESIDUAL = 0.4
WORTH_ANOTHER_TRY = 0.1
PROGRESS = 0.95
TABLE_PROGRESS = 0.85


class Verdict(Enum):
    GO_ON = auto()
    STALLED = auto()
    FINISHED = auto()


class Referee(Stateful):
    """Reads the answer on a fixed set of rows, at growing intervals. `tolerance` is the share of an untrained
    network's error that counts as none."""

    unsaved = ("gauge", "tolerance", "is_table")

    def __init__(self, gauge: Gauge, rows: Ints, tolerance: float) -> None:
        self.gauge, self.rows, self.tolerance = gauge, rows, tolerance
        self.is_table = gauge.meter.n_rows <= TABLE_ROWS
        self.best_weights = gauge.meter.weights
        self.best_error = math.inf
        self.behind = False  # whether the answer now is known to be worse than `best_weights`
        self.vain_attempts = 0
        self.begin_attempt()

    def begin_attempt(self) -> None:
        self.due_at = ROUNDS_BETWEEN * len(self.rows)
        self.error_before = self.best_error
        self.record = math.inf
        self.idle_reviews = 0
        self.behind = math.isfinite(self.best_error)

    def review(self, reads: int) -> Verdict:
        """Judge the weights that the meter holds, `reads` rows into an attempt."""
        gauge = self.gauge
        errors = gauge.read(self.rows)
        if len(errors) <= TABLE_ROWS and errors.mean() < self.best_error and gauge.share_left(errors.mean()) < 0.25:
            # So few readings can be lucky. The second has no reason to be, and a glitch cannot hide in both.
            again = gauge.read(self.rows)
            errors = np.where(again < errors - 0.05 * gauge.span, errors, again)
        error = float(errors.mean())
        left = gauge.share_left(error)
        if error < self.best_error:
            self.best_weights, self.best_error = gauge.meter.weights, error
        self.behind = left > 1.15 * gauge.share_left(self.best_error)
        self.due_at = reads + max(ROUNDS_BETWEEN * len(self.rows), int(0.25 * reads))

        all_right = self._all_right(errors)
        progress = TABLE_PROGRESS if self.is_table or all_right else PROGRESS
        if left < progress * gauge.share_left(self.record):
            self.record, self.idle_reviews = error, 0
        else:
            self.idle_reviews += 1
        noise_share = (gauge.noise / UNTRAINED_RESIDUAL) ** 2 / gauge.meter.n_outputs
        if all_right and (left < max(self.tolerance, 2 * noise_share) or self.idle_reviews > 1):
            return Verdict.FINISHED
        return Verdict.STALLED if self.idle_reviews >= STALLED_REVIEWS else Verdict.GO_ON

    def worth_another_try(self) -> bool:
        """After a stall: whether other starting weights might well end lower."""
        left = self.gauge.share_left(self.best_error)
        gained = left < 0.9 * self.gauge.share_left(self.error_before)
        self.vain_attempts = 0 if gained else self.vain_attempts + 1
        if self.is_table:
            return self.vain_attempts < (TABLE_ATTEMPTS if left > WORTH_ANOTHER_TRY else 2)
        return left > WORTH_ANOTHER_TRY and self.vain_attempts < 2

    def _all_right(self, errors: Floats) -> bool:
        return bool(self.gauge.residuals(errors).max() < RIGHT_RESIDUAL + self.gauge.noise)
