"""The loop that steps a trainer. Stopping, progress and saved state exist here, once."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wp_hw.arrays import Bools, Floats
from wp_hw.dataset import Dataset
from wp_hw.errors import DeviceError, UsageError
from wp_hw.meter import BudgetSpent, Meter
from wp_hw.network import BlackBoxNetwork
from wp_hw.options import build_options
from wp_hw.result import Progress, Result
from wp_hw.state import State, Stateful
from wp_hw.trainers import trainer_class
from wp_hw.trainers.base import random_weights

Callback = Callable[[Progress], object]


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """All that decides a run, apart from the device and the data."""

    method: str = "auto"
    seed: int = 0
    epochs: float | None = None
    max_writes: int | None = None
    max_seconds: float | None = None
    start: Floats | None = None
    fixed: Bools | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def has_budget(self) -> bool:
        return (self.epochs, self.max_writes, self.max_seconds) != (None, None, None)


class Plateau(Stateful):
    """Ends a run without a budget once its error has not fallen for as long again as it took to get there."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.first = self.best = math.nan
        self.best_at = 0

    def reached(self, error: float, presentations: int) -> bool:
        if math.isnan(self.first):
            self.first = self.best = error
        elif self.best - error > 0.002 * (self.first - self.best):
            self.best, self.best_at = error, presentations
        return presentations > self.best_at + max(self.patience, self.best_at)


class Session(Stateful):
    """One run of one trainer on one device."""

    unsaved = ("network", "settings", "_link_before")

    def __init__(self, network: BlackBoxNetwork, data: Dataset, settings: Settings) -> None:
        self.network = network
        self.settings = settings
        rng = np.random.default_rng(settings.seed)
        warm = settings.start is not None
        self.meter = Meter(
            network,
            data,
            random_weights(network.spec, rng) if settings.start is None else settings.start,
            fixed=settings.fixed,
            # The slack keeps 0.29 epochs of 100 rows from rounding down to 28.
            max_presentations=math.inf if settings.epochs is None else settings.epochs * len(data) + 1e-9,
            max_writes=math.inf if settings.max_writes is None else settings.max_writes,
        )
        if not len(self.meter.free):
            raise UsageError("every weight is fixed, so there is nothing to train")
        kind = trainer_class(settings.method).suited_to(self.meter)
        options = build_options(kind.Options, settings.options, f"method {settings.method}")
        self.trainer = kind(self.meter, options, rng, warm)
        self.plateau = Plateau(patience=200 * len(self.meter.free) * min(len(data), 64))
        self.seconds = 0.0
        self.history: list[list[float]] = []
        self._link_before = network.link_counters()

    def run(self, callback: Callback | None = None) -> Result:
        """Step until something ends the run, and leave the device holding the result."""
        try:
            stopped = self._loop(callback)
            self.meter.leave(self.trainer.weights)
        except DeviceError as failure:
            failure.result = self.result("failed")
            raise
        return self.result(stopped)

    def _loop(self, callback: Callback | None) -> str:
        settings, trainer = self.settings, self.trainer
        watch_plateau = not (settings.has_budget or trainer.stops_by_itself)
        began = time.perf_counter() - self.seconds
        while not trainer.converged:
            if settings.max_seconds is not None and self.seconds >= settings.max_seconds:
                return "max_seconds"
            try:
                trainer.step()
            except BudgetSpent as spent:
                return spent.args[0]
            finally:
                self.seconds = time.perf_counter() - began
            self._record()
            if watch_plateau and self.plateau.reached(trainer.error, self.meter.cost.presentations):
                trainer.converged = True
            if callback is not None and callback(self.progress()):
                return "callback"
        return "converged"

    def _record(self) -> None:
        cost = self.meter.cost
        # A row for each 1% more presentations keeps the history of any run short.
        due = not self.history or cost.presentations >= 1.01 * self.history[-1][0]
        if due and not math.isnan(self.trainer.error):
            self.history.append([cost.presentations, cost.writes, self.seconds, float(self.trainer.error)])

    def progress(self) -> Progress:
        cost = self.meter.cost
        return Progress(
            weights=self.meter.grid.snap(self.trainer.weights),
            error=float(self.trainer.error),
            presentations=cost.presentations,
            epochs=cost.presentations / self.meter.n_rows,
            writes=cost.writes,
            seconds=self.seconds,
        )

    def result(self, stopped: str) -> Result:
        link = {name: n - self._link_before.get(name, 0) for name, n in self.network.link_counters().items()}
        return Result(
            **vars(self.progress()),
            method=self.settings.method,
            stopped=stopped,
            round_trips=link.get("round_trips", self.meter.cost.requests),
            bytes=link.get("bytes_sent", 0) + link.get("bytes_received", 0),
            rereads=self.meter.cost.rereads,
            history=np.array(self.history).reshape(-1, 4),
        )

    def save_state(self) -> State:
        """Trainer, meter and backend, between two steps."""
        return {"session": super().save_state(), "backend": self.network.save_state()}

    def load_state(self, state: State) -> None:
        super().load_state(state["session"])
        self.meter.rewrite()
        self.network.load_state(state["backend"])
