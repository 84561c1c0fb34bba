"""A sweep of 1,000 XOR chips, as whole commands: on joblib, then on a two-worker Dask cluster on loopback.

python -m bench.sweep [CHIPS_A_POINT]
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from distributed import LocalCluster

OUT = Path(__file__).parent / "out" / "sweep"
AXES = ("bits=2,3,4,6,8", "noise=0.01,0.05", "method=auto,koosh")
POINTS = 20


def run(name: str, chips: int, *more: str) -> str:
    command = [sys.executable, "-m", "wp_hw", "sweep", "xor", "--chips", str(chips), "--out", str(OUT / name), *more]
    began = time.perf_counter()
    subprocess.run([*command, *(f"--axis={axis}" for axis in AXES)], check=True, stdout=subprocess.DEVNULL)
    print(f"{name}: {POINTS * chips:,} chips in {time.perf_counter() - began:.1f} s", flush=True)
    return (OUT / name / "yield.csv").read_text(encoding="utf-8")


def main(chips: int = 50) -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    table = run("joblib", chips)
    # Even without a dashboard the scheduler serves HTTP, by default on every interface.
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback) as cluster:
        if run("dask", chips, "--scheduler", cluster.scheduler_address) != table:
            sys.exit("The tables differ.")
    print("The tables are the same.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
