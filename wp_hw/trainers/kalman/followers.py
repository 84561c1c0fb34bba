"""Direct probing of a device whose wiring is unknown."""

import numpy as np

from wp_hw.arrays import Floats
from wp_hw.state import Stateful
from wp_hw.trainers.kalman.probes import Batch, Prober


class Followers(Stateful):
    unsaved = ("prober", "inputs")

    def __init__(self, prober: Prober, inputs: Floats) -> None:
        self.prober, self.inputs = prober, inputs

    @property
    def probes_a_row(self) -> int:
        meter = self.prober.meter
        return min(len(meter.free), max(512, meter.spec.burst))

    def measure(self, batch: Batch) -> Floats:
        meter = self.prober.meter
        slopes = np.zeros((len(batch), meter.spec.n_weights))
        probed = meter.free
        most = int(max(1, min(self.probes_a_row, meter.remaining / len(batch))))
        if most < len(probed):
            probed = np.sort(self.prober.rng.choice(probed, most, replace=False))
        slopes[:, probed] = self.prober.sweep(probed, batch)
        return slopes
