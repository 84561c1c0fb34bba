"""XOR on 2-3-1 by mixed NG, on each kind of backend and with step neurons."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

import wp_hw
from bench.papers.runs import Plan
from firmware_sim.backends import launch

LAYERS = (2, 3, 1)
XOR = wp_hw.Dataset([[-1, -1], [-1, 1], [1, -1], [1, 1]], [-0.9, 0.9, 0.9, -0.9])


def xor(plan: Plan) -> None:
    with ExitStack() as cleanup:
        port, other_port = (launch(cleanup, "virtual", LAYERS, seed) for seed in (0, 1))
        devices: dict[str, Callable[[int], wp_hw.BlackBoxNetwork]] = {
            "simulator": lambda seed: wp_hw.Simulator(LAYERS),
            "simulator, step neurons": lambda seed: wp_hw.Simulator(LAYERS, activation="step"),
            "analog chip, another each seed": lambda seed: wp_hw.AnalogChip(LAYERS, seed=seed),
            "virtual board, pyserial": lambda seed: wp_hw.connect(port),
            "virtual board, pyvisa": lambda seed: wp_hw.connect(_visa_resource(other_port)),
        }
        rows = []
        for name, device in devices.items():
            learned, epochs = 0, []
            for seed in plan.seeds(20):
                with device(seed) as network:
                    epochs.append(wp_hw.train(network, XOR, "ng-mixed", seed=seed).epochs)
                    learned += np.abs(network.read_outputs(XOR.inputs) - XOR.targets).max() < 0.5
            rows.append([name, f"{learned} of {len(epochs)}", f"{np.median(epochs):,.0f}"])
    plan.report("xor", ["device", "learned", "median epochs, until it stopped by itself"], rows)


def _visa_resource(port: str) -> str:
    if port.startswith("socket://"):  # where there are no ptys
        return f"TCPIP::{port.removeprefix('socket://').replace(':', '::')}::SOCKET"
    return f"ASRL{port}::INSTR"
