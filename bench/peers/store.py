"""Every finished run, one JSON line each, so that the benchmark goes on where it stopped."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from bench.peers.judge import Outcome


class Paused(Exception):
    """A run is missing, and the time for new ones is over."""


class Store:
    def __init__(self, path: Path, until: float = math.inf) -> None:
        """No run starts once `time.monotonic()` has passed `until`."""
        self._path, self._until = path, until
        self.paused = False
        self._runs: dict[str, dict[float, Outcome]] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        for line in path.read_text(encoding="utf-8").splitlines():
            key, cap, outcome = json.loads(line)
            self._runs.setdefault(key, {})[cap] = Outcome(**outcome)

    def forget(self, prefixes: tuple[str, ...]) -> None:
        """Drop the runs whose keys start with one of these."""
        self._runs = {key: runs for key, runs in self._runs.items() if not key.startswith(prefixes)}
        lines = self._path.read_text(encoding="utf-8").splitlines(keepends=True)
        self._path.write_text("".join(line for line in lines if json.loads(line)[0] in self._runs), encoding="utf-8")

    def outcome(self, key: str, cap: float, write_cost: float, run: Callable[[], Outcome]) -> Outcome:
        """The run that `key` names, stopped at a cost of `cap`. A hit under another cap serves as well."""
        known = self._runs.setdefault(key, {})
        if cap in known:
            return known[cap]
        for outcome in known.values():
            if outcome.hit and outcome.cost(write_cost) <= cap:
                return outcome
        if time.monotonic() > self._until:
            self.paused = True
            raise Paused
        known[cap] = run()
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps([key, cap, asdict(known[cap])]) + "\n")
        return known[cap]
