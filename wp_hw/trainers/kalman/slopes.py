"""Every weight's slope on a few patterns, from as few probes as the device allows."""

from typing import Literal

import numpy as np

from wp_hw.arrays import Bools, Floats, Ints
from wp_hw.state import Stateful
from wp_hw.trainers.kalman.probes import OUTPUT_PROBE, WEIGHT_PROBE, Batch, Prober
from wp_hw.trainers.kalman.setting import Setting
from wp_hw.trainers.kalman.sketch import NEURONS, Sketch
from wp_hw.trainers.kalman.sweep import Sweep
from wp_hw.trainers.kalman.wiring import Trust, layer_indices, vote

Level = Literal["outputs", "neurons", "weights"]

FIRST_CHECK = 4
FIRST_REPEAT = 6
CHECK_GAP = 3
CHECKS_A_BATCH = 4
GUESS_SUSPICION = 1.4


class Slopes(Stateful):
    """Probes at one of three levels, and moves down a level when direct probes contradict what it inferred.

    outputs: the output biases. A `Sketch` of the network shares their slopes out among the other weights.
    neurons: every bias, and one neuron's weights in each later layer. This needs no transfer function.
    weights: every weight, until the `Sweep` has found which go with which.
    """

    unsaved = ("inputs", "tables", "free", "declared")

    def __init__(self, prober: Prober, setting: Setting, level: Level) -> None:
        layers, inputs = setting.layers, setting.inputs
        self.prober, self.inputs, self.free = prober, inputs, setting.free
        self.declared = setting.spec.layers is not None
        self.tables = layer_indices(layers or ())
        self.sketch = Sketch(layers or (), inputs, one_sided=setting.spec.output_range[0] >= 0)
        self.sweep = Sweep(prober, inputs)
        if layers is None:
            level = "weights"
        elif level == "outputs" and not self.free[self.output_biases].all():
            level = "neurons"
        self.batches = 0
        self.next_repeat = FIRST_REPEAT
        self._take_up(level)
        if self.declared:
            self.next_check = FIRST_CHECK

    def _take_up(self, level: Level) -> None:
        self.level = level
        self.trust = Trust(len(self.free), suspicion=0.0 if self.declared else GUESS_SUSPICION)
        self.next_check = self.batches

    def step_down(self) -> None:
        self._take_up("neurons" if self.level == "outputs" else "weights")

    @property
    def unproven(self) -> bool:
        """Whether slopes are being inferred in a way that checks have not borne out."""
        return self.level != "weights" and not self.trust.earned

    @property
    def probes_a_row(self) -> int:
        if self.level == "outputs":
            return len(self.tables[-1])
        if self.level == "neurons":
            return len(self.tables[0]) + sum(sum(table.shape) - 1 for table in self.tables[1:])
        return self.sweep.followers.asked

    @property
    def output_biases(self) -> Ints:
        return self.tables[-1][:, -1]

    def measure(self, position: Floats, batch: Batch, recalled: Floats | None = None) -> Floats | None:
        """The slopes (rows, weights) of the batch's residuals, at `position`.

        `recalled` are the output biases' slopes, where they are known without a probe. None is returned while
        `sweep` has to go on.
        """
        self.batches += 1
        if recalled is not None and not self._check_is_due():
            return self.sketch.slopes(position, batch.rows, recalled)
        while self.level != "weights":
            if self.level == "outputs":
                slopes, inferred, rose = self._from_outputs(position, batch)
            else:
                (slopes, inferred), rose = self._from_neurons(batch), None
            if self.trust.checks and (exceptions := np.flatnonzero(self.trust.exceptions & inferred)).size:
                slopes[:, exceptions] = self.prober.some(exceptions, batch)
                inferred[exceptions] = False
            self._repeat_if_due(batch)
            if self._check_is_due():
                self._check(position, batch, slopes, inferred, rose)
            if not self.trust.lost:
                return slopes
            self.step_down()
        self._repeat_if_due(batch)
        self.sweep.begin(batch)
        return self.sweep.go_on()

    def _repeat_if_due(self, batch: Batch) -> None:
        """Coming after probes, a second reading also shows how exactly the weights were put back."""
        if self.batches >= self.next_repeat:
            self.prober.gauge.read_again(batch.rows[:1], float(batch.residuals[0]))
            self.next_repeat = self.batches + 1 + self.batches // 4

    def _from_outputs(self, position: Floats, batch: Batch) -> tuple[Floats, Bools, Bools]:
        sums = self.sketch.output_sums(position, batch.rows)
        at_outputs, rose = self.prober.outputs(self.output_biases, sums, batch)
        self.sketch.stepped = self.declared and self.prober.stepped
        inferred = self.free.copy()
        inferred[self.output_biases] = False
        return self.sketch.slopes(position, batch.rows, at_outputs), inferred, rose

    def _from_neurons(self, batch: Batch) -> tuple[Floats, Bools]:
        slopes = np.zeros((len(batch), len(self.free)))
        inferred = np.zeros(len(self.free), dtype=bool)
        first = self.tables[0][self.free[self.tables[0][:, -1]]]
        # A later layer's slopes are an outer product, which its biases and its steepest neuron's weights give.
        later = [table for table in self.tables[1:] if len(table) > 2 and self.free[table].all()]
        for table in (first, *later):
            inferred[table[:, :-1]] = True
        probed = np.flatnonzero(self.free & ~inferred)
        slopes[:, probed] = self.prober.some(probed, batch)
        self.prober.adapt(slopes, batch)
        slopes[:, first[:, :-1]] = slopes[:, first[:, -1], None] * self.inputs[batch.rows, None, :]
        for table in later:
            biases = slopes[:, table[:, -1]]
            steepest = np.abs(biases).argmax(axis=1)
            for neuron in np.unique(steepest):
                rows = np.flatnonzero((steepest == neuron) & (biases[:, neuron] != 0))
                if len(rows):
                    feeds = self.prober.some(table[neuron, :-1], batch[rows]) / biases[rows, neuron, None]
                    slopes[rows[:, None, None], table[:, :-1]] = biases[rows, :, None] * feeds[:, None, :]
        return slopes, inferred & self.free

    def _check_is_due(self) -> bool:
        if self.level == "outputs" and self.sketch.stepped:
            return False  # a step neuron answers all or nothing, which says little about a slope
        return self.batches >= self.next_check or self.trust.uneasy

    def _check(self, position: Floats, batch: Batch, slopes: Floats, inferred: Bools, rose: Bools | None) -> None:
        """Probe an inferred weight directly, and some more while the answers are bad."""
        trust, prober = self.trust, self.prober
        self.next_check = self.batches + min(CHECK_GAP + trust.checks // 4, 16)
        # A steep row shows most, but the very steepest is the likeliest to be a glitch.
        row = int(np.argsort(np.abs(slopes).max(axis=1), kind="stable")[2 * len(batch) // 3])
        one, expected = batch[row : row + 1], slopes[row]
        # A random draw that favours steep slopes, which show above the noise, and weights already in doubt.
        appeal = expected**2 * inferred * (1 + trust.doubts * len(expected) / 2)
        appeal /= prober.rng.exponential(size=len(appeal))
        for _ in range(CHECKS_A_BATCH):
            index = appeal.argmax(keepdims=True)
            if not appeal[index]:
                return
            appeal[index] = 0
            if rose is None:
                size = prober.size(WEIGHT_PROBE, one) * prober.signs(1)
            else:
                # Moving the output as its own probe did takes the output neuron's curve out of the comparison.
                reach = np.abs(expected[self.output_biases]).max() / expected[index]
                size = prober.size(OUTPUT_PROBE, one) * np.clip(reach if rose[row] else -reach, -1.5, 1.5)
            (measured,), move = prober.probe(index, size, one)
            if prober.gauge.noise_is_a_guess and vote(expected[index], measured, np.full(1, 1e-6))[0] < 0:
                prober.gauge.read_again(one.rows, float(one.residuals[0]))  # the noise may be to blame
            noise = (1.4 * prober.gauge.noise + 0.01 * min(1.0, float(one.residuals[0]))) / np.abs(move)
            trust.note(int(index[0]), float(vote(expected[index], measured, noise)[0]))
            if rose is not None:
                at_outputs = expected[None, self.output_biases]
                rivals = [
                    self.sketch.slopes(position, one.rows, at_outputs, k)[0, index[0]] for k in range(len(NEURONS))
                ]
                self.sketch.rank(vote(np.array(rivals), measured, noise))
            if trust.lost or not trust.uneasy:
                return
