"""Spreads batches of chips over this machine's cores, or over a Dask cluster."""

import warnings
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, CancelledError
from dataclasses import dataclass

from wp_hw.errors import UsageError, WpHwError
from wp_hw.sweeps.plan import Outcome, Plan, Point

_CONNECT_TIMEOUT_S = 10
_GO_ON = "The finished chips are kept if the sweep has a folder: run it again to go on."


@dataclass(frozen=True)
class Batch:
    point: Point
    seeds: list[int]


Finished = tuple[Batch, list[Outcome]]


def train_batch(batch: Batch, plan: Plan) -> Finished:
    return batch, [plan.train_chip(batch.point, seed) for seed in batch.seeds]


def on_joblib(plan: Plan, batches: list[Batch], jobs: int | None) -> Generator[Finished, None, None]:
    import joblib

    n_jobs = min(jobs or joblib.cpu_count(), len(batches))
    parallel = joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")  # an interruption is meant to cancel them
        try:
            yield from parallel(joblib.delayed(train_batch)(batch, plan) for batch in batches)
        except BrokenExecutor:
            raise WpHwError(f"a worker died, perhaps for want of memory (--jobs starts fewer). {_GO_ON}") from None


def on_dask(plan: Plan, batches: list[Batch], scheduler: str) -> Generator[Finished, None, None]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'wp_hw[dask]'") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        # As a task's result the plan travels once to each worker, and outlives the loss of any.
        shared = client.submit(_itself, plan, pure=False)
        try:
            for future in as_completed(client.map(train_batch, batches, plan=shared, pure=False), loop=client.loop):
                yield future.result()
        except ImportError as error:
            raise UsageError(f"the cluster's scheduler and workers need wp_hw installed: {error}") from None
        except (CancelledError, KilledWorker, OSError) as error:
            raise WpHwError(f"the cluster at {scheduler} failed ({type(error).__name__}). {_GO_ON}") from None


def _itself(plan: Plan) -> Plan:
    return plan
