"""A backend of your own is two methods. Replace their bodies with your instrument calls.

python examples/own_rig.py
wp-hw train xor --backend examples/own_rig.py:MyRig
"""

import numpy as np

import wp_hw


class MyRig(wp_hw.BlackBoxNetwork):
    """A stand-in for a 2-2-1 chip with 6-bit weights and a noisy output."""

    def __init__(self):
        super().__init__(wp_hw.Spec(n_weights=9, weight_limit=4.0, weight_step=4 / 31, layers=(2, 2, 1)))
        self.noise = np.random.default_rng(0)

    def write_weights(self, weights):
        self.hidden, self.output = weights[:6].reshape(2, 3), weights[6:]

    def read_error(self, inputs, targets):
        hidden = np.tanh(inputs @ self.hidden[:, :2].T + self.hidden[:, 2])
        outputs = np.tanh(hidden @ self.output[:2] + self.output[2]) + self.noise.normal(0, 0.02, len(inputs))
        return np.mean(0.5 * (targets[:, 0] - outputs) ** 2)

    def close(self):
        self.write_weights(np.zeros(9))  # whatever makes your rig safe


if __name__ == "__main__":
    xor = wp_hw.Dataset([[-1, -1], [-1, 1], [1, -1], [1, 1]], [-0.9, 0.9, 0.9, -0.9])
    with MyRig() as rig:
        result = wp_hw.train(rig, xor)
        print(f"error {rig.read_error(xor.inputs, xor.targets):.4f} after {result.presentations} presentations")
