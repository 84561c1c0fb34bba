"""Running `wp-hw`, in this process and as a child."""

import contextlib
import io
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wp_hw.cli import main

RIG = '''
import os, signal, time
from pathlib import Path
import numpy as np
import wp_hw


class MyRig(wp_hw.BlackBoxNetwork):
    """A 2-3-1 network that logs what happens to it, and runs `then` at its read number `at`."""

    def __init__(self, at=0, then="", limit=4.0):
        super().__init__(wp_hw.Spec(n_weights=13, weight_limit=limit, weight_step=0.125, layers=(2, 3, 1), burst=40))
        self.at, self.then, self.reads = at, then, 0
        print("rig opened")

    def write_weights(self, weights):
        self.weights = weights

    def read_error(self, inputs, targets):
        self.reads += 1
        if self.reads == self.at:
            exec(self.then)
        first = self.weights[:9].reshape(3, 3)
        outputs = np.tanh(np.tanh(inputs @ first[:, :2].T + first[:, 2]) @ self.weights[9:12] + self.weights[12])
        return 0.5 * np.mean((targets[:, 0] - outputs) ** 2)

    def close(self):
        np.savetxt(Path(__file__).with_name("closed.txt"), getattr(self, "weights", []))
'''


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def wp_hw(*arguments):
    """An exception that `main` would show as a traceback fails the test."""
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ending:
            status = ending.code or 0
    return Outcome(status, out.getvalue(), err.getvalue())


def refused(*arguments):
    outcome = wp_hw(*arguments)
    assert outcome.status != 0
    return outcome.err


def start(*arguments, **popen):
    command = [sys.executable, "-m", "wp_hw", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **{"encoding": "utf-8"} | popen)


def finish(child):
    try:
        out, err = child.communicate(timeout=200)
    finally:
        child.kill()
    assert "Traceback" not in err, err
    return Outcome(child.returncode, out, err)


def wait_for(path, child):
    while not Path(path).exists():
        assert child.poll() is None, child.communicate()
        time.sleep(0.005)


def write_rig():
    Path("my_rig.py").write_text(RIG, encoding="utf-8")
    return "my_rig.py:MyRig"


def write_blobs(name="blobs.csv", labels=("low", "high"), rows=40):
    """Two features, and classes that lie well apart."""
    rng = np.random.default_rng(0)
    lines = ["width,height,kind"]
    for row in range(rows):
        width, height = rng.normal(3.0 * (row % len(labels)), 0.3, 2)
        label = labels[row % len(labels)].replace('"', '""')
        lines.append(f'{width:.3f},{height:.3f},"{label}"')
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def write_slope():
    points = np.random.default_rng(0).uniform(0, 10, (60, 2))
    rows = "".join(f"{a:.3f},{b:.3f},{100 + 3 * a - b:.3f}\n" for a, b in points)
    Path("slope.csv").write_text("a,b,price\n" + rows, encoding="utf-8")
    return "slope.csv"
