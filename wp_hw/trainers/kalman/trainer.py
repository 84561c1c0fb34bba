"""The `ng-kalman` method."""

import math
from dataclasses import dataclass

import numpy as np

from wp_hw.arrays import Floats, Ints
from wp_hw.meter import Meter
from wp_hw.options import require
from wp_hw.trainers.base import Trainer, centre, fan_in, random_weights
from wp_hw.trainers.kalman.filter import Filter, block_edges
from wp_hw.trainers.kalman.gauge import Gauge
from wp_hw.trainers.kalman.probes import Batch, Prober
from wp_hw.trainers.kalman.referee import TABLE_ROWS, Referee, Verdict
from wp_hw.trainers.kalman.schedule import Schedule
from wp_hw.trainers.kalman.slopes import Level, Slopes
from wp_hw.trainers.kalman.wiring import layer_indices, likely_layers

CALIBRATION_ROWS = 8
REVIEW_ROWS = 512
SKIP_BELOW = 0.25
RESIDUAL_NOISE = 0.1
NOISE_POWER = 1.0
WANDER = 0.15
DECAY = 0.3
PULL = 0.0
AVERAGED_SHARE = 0.15
WARM_PRIOR = 0.2
PRIOR = 1.0
PRIOR_POWER = 0.5
BATCH_GROWTH = 50
MAX_BATCH = 64
MAX_SLOPES = 4_000_000


class Kalman(Trainer):
    """Reads a pattern, skips it if it is right, else probes its residual's slopes and updates a Kalman filter.

        wp_hw.train(wp_hw.AnalogChip((2, 3, 1)), data, "ng-kalman", probes="neurons")

    It works on `position`: the weights less their centre, in units of `scale`.
    """

    @dataclass(frozen=True)
    class Options:
        probes: Level = "outputs"
        tolerance: float = 0.003
        holdout: float | None = None
        batch: int | None = None

        def __post_init__(self) -> None:
            require(0 <= self.tolerance < 1, "tolerance is a share of the untrained error, from 0 to below 1")
            require(self.holdout is None or 0 <= self.holdout <= 0.5, "holdout is a share of the rows, up to 0.5")
            require(self.batch is None or self.batch >= 1, "batch must be 1 or more")

    stops_by_itself = True
    unsaved = ("meter", "options", "centre", "scale")

    def __init__(self, meter: Meter, options: Options, rng: np.random.Generator, warm: bool) -> None:
        super().__init__(meter, options, rng, warm)
        spec, grid = meter.spec, meter.grid
        self.centre = centre(spec)
        self.scale, inputs = _unit_sized(meter)
        layers = spec.layers or likely_layers(spec.n_weights, inputs.shape[1], meter.n_outputs)
        prior = PRIOR * np.minimum(3 / fan_in(spec), 1.0) ** PRIOR_POWER * (grid.low < grid.high)
        edges = block_edges(spec.n_weights, layers)
        self.filter = Filter(prior, edges, self._position_of(grid.low), self._position_of(grid.high))
        self.gauge = Gauge(meter)
        self.slopes = Slopes(Prober(meter, self.gauge, self.scale, rng), inputs, layers, options.probes)
        trained, reviewed = self._split_rows()
        self.schedule = Schedule(trained, meter.n_rows, meter.n_outputs, rng)
        self.referee = Referee(self.gauge, reviewed, options.tolerance)
        if warm:
            self._begin_at(self._position_of(meter.weights), WARM_PRIOR)
            self.referee.due_at = 0
        else:
            self._begin_at((meter.weights - self.centre) / spec.scale)

    def _split_rows(self) -> tuple[Ints, Ints]:
        """The rows to train on, and those that reviews read."""
        rows, share = self.rng.permutation(self.meter.n_rows), self.options.holdout
        held_back = 0 if share is None else int(share * len(rows))
        return rows[held_back:], np.sort(rows[: held_back or REVIEW_ROWS])

    def _begin_at(self, position: Floats, share_of_prior: float = 1.0) -> None:
        self.position = np.clip(position, self.filter.low, self.filter.high)
        self.average = self.position.copy()
        self.updates = self.pulled_at = 0
        self.worst = 2.0  # the largest residual lately
        self.recent_error = math.nan
        self.filter.reset(share_of_prior)
        self.schedule.restart()

    def _position_of(self, weights: Floats) -> Floats:
        return (weights - self.centre) / self.scale

    def _weights_at(self, position: Floats) -> Floats:
        return self.centre + self.scale * position

    def _random_position(self) -> Floats:
        return (random_weights(self.meter.spec, self.rng) - self.centre) / self.meter.spec.scale

    def step(self) -> None:
        referee = self.referee
        if not self.gauge.calibrated:
            self._calibrate()
        elif self.schedule.reads >= referee.due_at:
            self._review()
        else:
            self._learn()
        if self.converged or referee.behind:
            self.weights, self.error = referee.best_weights, referee.best_error
        else:
            self.weights, self.error = self._weights_at(self.average), self.recent_error

    def _calibrate(self) -> None:
        # Weights that are already good would not show what an untrained error is.
        self.meter.write(self._weights_at(self._random_position() if self.warm else self.position))
        self.gauge.calibrate(self.schedule.deal(min(len(self.schedule), CALIBRATION_ROWS)))
        if not self.warm:
            self.recent_error = self.gauge.untrained

    def _review(self) -> None:
        referee, slopes = self.referee, self.slopes
        self.meter.write(self._weights_at(self.average))
        verdict = referee.review(self.schedule.reads)
        if verdict is Verdict.STALLED:
            go_on = referee.worth_another_try()
            # Local minima are common on a truth table, so there a stall says less against the inferred slopes.
            if go_on and slopes.unproven and referee.vain_attempts >= (3 if referee.is_table else 0):
                slopes.step_down()
                referee.vain_attempts = 0
            if go_on:
                self._begin_at(self._random_position())
                referee.begin_attempt()
            self.converged = not go_on
        else:
            self.converged = verdict is Verdict.FINISHED

    def _learn(self) -> None:
        meter, gauge, schedule, slopes = self.meter, self.gauge, self.schedule, self.slopes
        meter.write(self._weights_at(self.position))
        held = self._position_of(meter.weights)

        def sketched(rows: Ints) -> Floats:
            return np.tanh(slopes.sketch.output_sums(held, rows))

        sketching = slopes.level == "outputs"
        rows = schedule.choose(self._batch_size(), sketched if sketching else None)
        errors = gauge.read(rows)
        read = Batch(rows, gauge.residuals(errors))
        self._note(read, errors)
        if sketching:
            schedule.aims[rows] = sketched(rows)
        wrong = read[read.residuals > min(SKIP_BELOW, 0.3 * self.worst)]
        if not len(wrong):
            return
        if slopes.batches and slopes.batches & (slopes.batches - 1) == 0:
            gauge.note_repeats(gauge.residuals(meter.errors(wrong.rows[:1])) - wrong.residuals[:1])
        found = slopes.measure(held, wrong)
        if slopes.level == "outputs":
            schedule.aim(wrong.rows, found[:, slopes.tables[-1][:, -1]], wrong.residuals)
        self._update(found, wrong.residuals)

    def _note(self, read: Batch, errors: Floats) -> None:
        self.schedule.note(read.rows, read.residuals)
        rounds = len(read) / min(len(self.schedule), 500)
        self.worst = max(self.worst * 0.7**rounds, min(float(read.residuals.max()), 2.0))
        mean = float(errors.sum()) / len(errors)
        known = not math.isnan(self.recent_error)
        self.recent_error = self.recent_error + min(rounds, 1.0) * (mean - self.recent_error) if known else mean
        referee = self.referee
        if referee.behind and self.schedule.reads > len(referee.rows) and self.recent_error < referee.best_error:
            referee.behind = False

    def _update(self, slopes: Floats, residuals: Floats) -> None:
        n_rows, roughness = len(self.schedule), min(1.0, self.worst)
        noise = RESIDUAL_NOISE * roughness**NOISE_POWER
        self.filter.update(self.position, slopes, np.minimum(residuals, 2.5), noise, WANDER / n_rows)
        self.updates += len(residuals)
        if n_rows <= TABLE_ROWS:
            self.average = self.position.copy()
            return
        self.position *= 1 - DECAY * roughness**2 * len(residuals) / n_rows
        self.filter.pull(self.position, min(0.5, PULL * roughness**2 * (self.schedule.reads - self.pulled_at) / n_rows))
        self.pulled_at = self.schedule.reads
        share = min(1.0, len(residuals) / (1 + AVERAGED_SHARE * self.updates))
        self.average += share * (self.position - self.average)

    def _batch_size(self) -> int:
        """One row learns most from each presentation. More rows share out what each batch costs besides."""
        meter, spec, n_rows = self.meter, self.meter.spec, len(self.schedule)
        a_row = 1 + self.slopes.probes_a_row
        size = self.options.batch
        if size is None:
            # Host time is such a cost too, and the later in a run, the less a slightly stale slope matters.
            for_host = min(meter.cost.presentations / BATCH_GROWTH, spec.burst, 2 * MAX_BATCH) / a_row
            for_link = min(spec.round_trip_cost / a_row, MAX_BATCH)
            for_writes = spec.write_cost * (len(meter.free) + 2 * a_row) / a_row
            size = int(max(1 + min(for_host, n_rows / 8), for_link, for_writes))
        return int(max(1, min(size, n_rows, MAX_SLOPES / spec.n_weights, meter.remaining / a_row)))


def _unit_sized(meter: Meter) -> tuple[Floats, Floats]:
    """The weights' scales and the inputs, such that no input is much above 1 and their products are unchanged."""
    spec = meter.spec
    inputs = meter.inputs / np.abs(spec.input_range).max()
    scale = spec.scale.copy()
    if spec.layers is not None:
        sizes = np.maximum(np.sqrt((inputs**2).mean(axis=0)), 1.0)
        scale[layer_indices(spec.layers)[0][:, :-1]] /= sizes
        inputs /= sizes
    return scale, inputs
