"""What every trainer is: an update rule and its state."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from wp_hw.arrays import Floats
from wp_hw.meter import Meter
from wp_hw.spec import Spec
from wp_hw.state import Stateful


class Trainer(Stateful, ABC):
    """One method. `__init__` reads nothing; all that a run needs to go on is in attributes (see `Stateful`).

    weights: its answer if the run ended now. The loop puts it on the grid.
    error: its latest estimate of that answer's mean error, from readings already paid for. NaN until it has one.
    converged: set when more measurements would not help; the run then ends.
    warm: whether `meter.weights` are the user's `start` and so worth staying near, not a random draw.
    """

    @dataclass(frozen=True)
    class Options:
        pass

    stops_by_itself: ClassVar[bool] = False
    """If not, a run without a budget ends when `error` has stopped falling."""

    def __init__(self, meter: Meter, options: Any, rng: np.random.Generator, warm: bool) -> None:
        self.meter = meter
        self.options = options
        self.rng = rng
        self.warm = warm
        self.weights = meter.weights.copy()
        self.error = math.nan
        self.converged = False

    @classmethod
    def suited_to(cls, meter: Meter) -> type["Trainer"]:
        """The class that runs this method on this device and data."""
        return cls

    @abstractmethod
    def step(self) -> None:
        """Do a little work, about `spec.burst` presentations at most, and at least one read.

        A read may raise, when the budget is spent or the device is lost. The state must stay usable then.
        """


def random_weights(spec: Spec, rng: np.random.Generator, spread: float = 1.0) -> Floats:
    """Starting weights about the middle of their range, smaller where a neuron has many inputs."""
    draw = rng.uniform(-1, 1, spec.n_weights) * np.sqrt(3 / fan_in(spec))
    return spec.grid.clip(centre(spec) + spread * spec.scale * draw)


def visible_random_weights(meter: Meter, rng: np.random.Generator, spread: float) -> Floats:
    """As `random_weights`, but broader on a grid so coarse that the draw would round to the centre."""
    while True:
        weights = meter.grid.clip(random_weights(meter.spec, rng, spread))
        if spread > 500 or share_off_centre(meter, weights) >= 0.25:
            return weights
        spread *= 2 ** (1 / 3)


def share_off_centre(meter: Meter, weights: Floats) -> float:
    """Of the free weights, those that the grid tells from their centre."""
    drawn, middle = meter.grid.snap(np.array([weights, centre(meter.spec)]))
    return np.count_nonzero(drawn != middle) / len(meter.free)


def fan_in(spec: Spec) -> Floats:
    """For each weight, how many feed its neuron. Without the wiring, the root of their count stands in."""
    if spec.layers is None:
        return np.full(spec.n_weights, math.sqrt(spec.n_weights))
    return np.concatenate([np.full((n + 1) * neurons, n + 1.0) for n, neurons in pairwise(spec.layers)])


def centre(spec: Spec) -> Floats:
    """Where each weight is taken to do nothing: 0, or the middle of limits that lie to one side of it."""
    low, high = spec.grid.low, spec.grid.high
    one_sided = (low >= 0) | (high <= 0)
    reach = np.where(np.isfinite(high - low), (high - low) / 2, spec.scale)
    inside = np.where(low >= 0, low, high) + np.where(low >= 0, reach, -reach)
    return np.where(one_sided, inside, 0.0)
