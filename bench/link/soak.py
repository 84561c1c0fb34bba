"""A million requests through a bad cable: `python -m bench.link.soak [REQUESTS]`."""

import gc
import sys

from tests.boards import SumDevice, exercise, simulated

PARTS = 10


def main() -> None:
    requests = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    device = SumDevice(max_request=128)
    board, cable, host = simulated(device, baud=115200, latency_ms=1, damage=1 / 500, late=0.001)
    for part in range(PARTS):
        # This raises on a wrong value, and on a presentation that was made twice or not at all.
        exercise(board, device, requests // PARTS, seed=part)
        gc.collect()
        print(
            f"{board.link_counters()['round_trips']:>9,} round trips, {sys.getallocatedblocks():,} blocks of memory",
            flush=True,
        )
    damaged = cable.out.n_damaged + cable.back.n_damaged
    print(f"No wrong value in {host.time_s / 3600:.1f} simulated hours, with {damaged:,} bytes damaged.")
    print(board.link_counters())


if __name__ == "__main__":
    main()
