"""Real signals, to real processes."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cli.running import finish, start, wait_for, wp_hw, write_blobs, write_rig
from wp_hw import Run


def training():
    return ("train", write_blobs(rows=12), "--backend", write_rig(), "--method", "spsa", "--epochs", 12, "--folds", 2)


def sending(name, at):
    return ("--set", f"at={at}", "--set", f"then=os.kill(os.getpid(), signal.{name})")


def with_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "at", "part"), [("SIGINT", 3, "run/folds/1"), ("SIGTERM", 55, "run")])
def test_a_signal_saves_the_run_and_closes_the_rig_with_the_best_weights(name, at, part):
    stopped = finish(start(*training(), *sending(name, at), "--out", "run", preexec_fn=with_ctrl_c))
    assert stopped.status == 128 + getattr(signal, name)
    assert "wp-hw resume run" in stopped.err
    assert Run(part).result.stopped == "interrupted"
    assert np.loadtxt("closed.txt").tolist() == Run(part).weights.tolist()
    assert_resumes_exactly()


def test_a_run_killed_as_soon_as_it_is_recorded_resumes():
    child = start(*training(), "--set", "at=1", "--set", "then=time.sleep(500)", "--out", "run")
    wait_for("run/run.json", child)
    assert "in use" in wp_hw("resume", "run").err
    child.kill()
    finish(child)
    assert_resumes_exactly()


def assert_resumes_exactly():
    resumed, whole = wp_hw("resume", "run", "--set", "at=0", "--json").json, wp_hw(*training(), "--json").json
    for name in ("weights", "presentations", "cv_accuracy", "cv_presentations"):
        assert resumed[name] == whole[name]
    assert Path("run/scores.json").exists()
