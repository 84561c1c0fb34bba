"""Folders written in format 1 keep opening. See make_format1.py."""

import shutil

import pytest

from tests.cli.running import wp_hw
from tests.runs.make_format1 import EPOCHS, FOLDER
from wp_hw import Run


@pytest.fixture(params=EPOCHS)
def folder(request, tmp_path):
    return shutil.copytree(FOLDER / request.param, tmp_path / request.param)


def test_its_results_are_read_without_the_checkpoint(folder):
    (folder / "checkpoint.npz").unlink()
    run = Run(folder)
    assert (run.settings.method, run.settings.epochs) == (folder.name, EPOCHS[folder.name])
    assert run.weights.shape == (13,)
    assert run.history[-1, 0] == run.result.presentations > 0
    assert len(wp_hw("predict", folder, "xor", "--json").json["predictions"]) == 4


def test_it_resumes_where_it_stopped_and_learns(folder):
    weights = Run(folder).weights.tolist()
    assert wp_hw("resume", folder, "--json").json["weights"] == weights
    assert wp_hw("resume", folder, "--epochs", 20_000, "--json").json["accuracy"] == 1
