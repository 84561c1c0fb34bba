"""Which patterns to present next."""

from collections.abc import Callable

import numpy as np

from wp_hw.arrays import Floats, Ints
from wp_hw.state import Stateful

CANDIDATES = 12
PATIENCE = 0.3
REST = 0.3
FADE_ROUNDS = 4.0
FADE_READS = 500


class Schedule(Stateful):
    """Deals the rows out in shuffled order, and of each few keeps the one most likely to be wrong.

    Rows that have waited gain on the others, and more so as the run goes on: always choosing the hardest rows
    learns fast at first, but in the end fits the mislabelled ones.
    """

    def __init__(self, rows: Ints, n_rows: int, n_outputs: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.deck = rng.permutation(rows)
        self.dealt = 0
        self.reads = 0
        self.read_at = np.zeros(n_rows)
        self.residuals = np.full(n_rows, np.nan)
        self.aims = np.zeros((n_rows, n_outputs))  # the sketch's outputs at which each row would be right

    def __len__(self) -> int:
        return len(self.deck)

    def restart(self) -> None:
        self.reads = 0
        self.read_at[:] = 0
        self.residuals[:] = np.nan

    def deal(self, count: int) -> Ints:
        if self.dealt + count > len(self.deck):
            self.rng.shuffle(self.deck)
            self.dealt = 0
        self.dealt += count
        return self.deck[self.dealt - count : self.dealt].copy()

    def choose(self, count: int, sketched: Callable[[Ints], Floats] | None) -> Ints:
        """`sketched` gives a guess at rows' outputs, from -1 to 1, where there is one."""
        fade = (self.reads / (FADE_READS + FADE_ROUNDS * len(self))) ** 2
        rows = self.deal(min(len(self), count * max(1, round(CANDIDATES / (1 + fade)))))
        if len(rows) == count:
            return rows
        waited = (self.reads - self.read_at[rows]) / len(self)
        expected = self.residuals[rows]
        unread = np.isnan(expected)
        if sketched is None:
            expected[unread] = 0.5
        else:
            outputs = sketched(rows)
            # An unread row is promising where the outputs are undecided.
            gaps = np.where(unread[:, None], 1.1 - np.abs(outputs), outputs - self.aims[rows])
            expected = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        rested = np.where(unread, 1.0, np.minimum(waited / REST, 1.0))
        appeal = np.minimum(expected, 1.0) * rested + PATIENCE * (1 + fade) * waited
        return rows[np.argsort(-appeal, kind="stable")[:count]]

    def note(self, rows: Ints, residuals: Floats) -> None:
        self.reads += len(rows)
        self.read_at[rows] = self.reads
        self.residuals[rows] = residuals

    def aim(self, rows: Ints, output_slopes: Floats, residuals: Floats) -> None:
        """Move these rows' aims down their slopes, by their residuals."""
        lengths = np.sqrt(np.einsum("ij,ij->i", output_slopes, output_slopes)) + 1e-9
        aims = self.aims[rows] - output_slopes * (residuals / lengths)[:, None]
        self.aims[rows] = np.minimum(np.maximum(aims, -0.97), 0.97)
