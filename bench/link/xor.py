"""XOR on the virtual board's process, through pyserial and through pyvisa: `python -m bench.link.xor [METHOD]`."""

import sys
from contextlib import ExitStack

import numpy as np

import wp_hw
from bench.peers.tasks import TASKS
from firmware_sim.backends import launch

SEEDS = 20
XOR = TASKS["xor3"]


def learned(seed: int, method: str, through_visa: bool) -> bool:
    with ExitStack() as stack:
        port = launch(stack, "virtual", XOR.layers, seed)
        board = stack.enter_context(wp_hw.connect(f"ASRL{port}::INSTR" if through_visa else port))
        wp_hw.train(board, XOR.dataset, method, seed=seed)
        return bool((np.abs(board.read_outputs(XOR.dataset.inputs) - XOR.dataset.targets) < 0.5).all())


if __name__ == "__main__":
    method = sys.argv[1] if sys.argv[1:] else "ng-mixed"
    for library in "pyserial", "pyvisa":
        wins = sum(learned(seed, method, library == "pyvisa") for seed in range(SEEDS))
        print(f"{method} through {library}: {wins} of {SEEDS} seeds", flush=True)
