"""Folders written in format 1 keep opening. See make_format1.py.

Exact comparisons are with what the folder holds. Nothing that is computed anew has to match to the last bit.
"""

import csv
import json
import shutil
from pathlib import Path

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
    with (folder / "weights.csv").open(encoding="utf-8") as file:
        assert run.weights.tolist() == [float(row["weight"]) for row in csv.DictReader(file)]
    outcome = wp_hw("predict", folder, "xor", "--json")
    assert len(outcome.json["predictions"]) == 4
    assert "another device" not in outcome.err


@pytest.mark.parametrize("name", ["weights.csv", "weights.h"])
def test_it_exports_the_same_codes(folder, name):
    assert wp_hw("export", folder, folder.parent / name).status == 0
    assert (folder.parent / name).read_text(encoding="utf-8") == (folder / name).read_text(encoding="utf-8")


def test_its_report_shows_the_saved_score(folder):
    accuracy = json.loads((folder / "scores.json").read_text(encoding="utf-8"))["accuracy"]
    assert f"Accuracy {accuracy:.3f}" in Path(wp_hw("report", folder).out.strip()).read_text(encoding="utf-8")


def test_a_new_run_starts_from_its_weights(folder):
    arguments = ("--backend", "analog", "--start", folder, "--epochs", 0, "--out", folder.parent / "new", "--json")
    assert wp_hw("train", "xor", *arguments).json["weights"] == pytest.approx(Run(folder).weights)


def test_it_resumes_where_it_stopped_and_learns(folder):
    before = Run(folder).result
    again = wp_hw("resume", folder, "--json").json
    assert (again["weights"], again["presentations"]) == (before.weights.tolist(), before.presentations)
    assert wp_hw("resume", folder, "--epochs", 20_000, "--json").json["accuracy"] == 1
    assert Run(folder).history[: len(before.history) - 1].tolist() == before.history[:-1].tolist()
