"""Single-pattern probes a second over a paced cable, on a real pty: `python -m bench.link.probes`."""

import time

import numpy as np

import wp_hw
from bench.link.rivals import BAUD, ascii_board, binary_board
from wp_hw.trainers.base import random_weights

LAYERS = (9, 8, 3)


def sweeps_s(network: wp_hw.BlackBoxNetwork, data: wp_hw.Dataset) -> list[float]:
    """For each row, the time to probe every weight once, with a random sign."""
    rng, indices, durations_s = np.random.default_rng(0), np.arange(network.spec.n_weights), []
    for row in range(len(data)):
        deltas = rng.choice([-0.25, 0.25], len(indices))
        began = time.perf_counter()
        network.probe(indices, deltas, data.inputs[[row]], data.targets[[row]])
        durations_s.append(time.perf_counter() - began)
    return durations_s


def main() -> None:
    rng = np.random.default_rng(0)
    data = wp_hw.Dataset(rng.uniform(-1, 1, (21, LAYERS[0])), rng.choice([-0.9, 0.9], (21, LAYERS[-1])))
    print("| latency | bytes a probe | probes a second | share of wire | ASCII bytes | ASCII probes a second | ratio |")
    print("|---|---|---|---|---|---|---|")
    for latency_ms in 1, 16:
        with binary_board(LAYERS, 0, latency_ms, real=True) as (_, board):
            n_weights = board.spec.n_weights
            board.write_weights(weights := board.spec.grid.snap(random_weights(board.spec, rng)))
            before = board.link_counters()
            rate = n_weights / np.median(sweeps_s(board, data))
            n_bytes = sum(board.link_counters()[way] - before[way] for way in ("bytes_sent", "bytes_received"))
        each = n_bytes / (n_weights * len(data))
        few = wp_hw.Dataset(data.inputs[:3], data.targets[:3])
        with ascii_board(LAYERS, 0, latency_ms, True, few) as (_, rig):
            rig.write_weights(weights)
            rig.read_error(few.inputs[:1], few.targets[:1])
            rig.n_bytes = 0
            ascii_rate = n_weights / np.median(sweeps_s(rig, few))
        print(
            f"| {latency_ms} ms | {each:.2f} | {rate:,.0f} | {rate * each * 10 / BAUD:.0%} | "
            f"{rig.n_bytes / (n_weights * len(few)):.1f} | {ascii_rate:.0f} | {rate / ascii_rate:.1f}x |"
        )


if __name__ == "__main__":
    main()
