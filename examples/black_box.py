"""Parameters that are no network: three heaters, 0 to 3 V in millivolt steps, that tune an optical filter."""

import numpy as np

import wp_hw

noise = np.random.default_rng(0)


def insertion_loss_db(volts):
    """Stands in for setting the heaters and reading a power meter. Each heater warms its neighbours too."""
    crosstalk = np.array([[1, 0.2, 0], [0.2, 1, 0.2], [0, 0.2, 1]])
    phases = 0.5 * crosstalk @ volts**2 - [1.1, 2.0, 1.4]
    return -10 * np.log10(0.01 + 0.99 * np.prod(np.cos(phases / 2) ** 2)) + noise.normal(0, 0.01)


result = wp_hw.minimize(insertion_loss_db, start=[1, 1, 1], bounds=(0, 3), step=0.001, evaluations=200)
print(f"{result.error:.2f} dB at {result.weights} V, after {result.presentations} readings")
