import csv
from pathlib import Path

import numpy as np
import pytest

from tests.cli.running import RIG, refused, wp_hw, write_blobs, write_rig, write_slope
from wp_hw import Run


def test_train_says_what_it_read_and_keeps_a_new_run_each_time():
    first = wp_hw("train", write_blobs(), "--epochs", 30)
    for expected in ("40 rows", "width, height", "Target: kind", "Accuracy 1.000", "Run kept in runs"):
        assert expected in first.out
    assert wp_hw("train", "blobs.csv", "--epochs", 30).err == ""
    one, other = map(Run, Path("runs").iterdir())
    assert one.weights.tolist() == other.weights.tolist()


def test_json_is_one_object_even_when_the_rig_prints():
    outcome = wp_hw("train", "xor", "--backend", write_rig(), "--epochs", 20.5, "--set", "limit=2", "--json")
    answer = outcome.json
    assert (answer["rows"], answer["features"], answer["classes"]) == (4, 2, 2)
    assert 0 < answer["presentations"] == 4 * answer["epochs"] <= 82
    assert answer["weights"] == np.loadtxt("closed.txt").tolist() == Run(answer["out"]).weights.tolist()
    assert Run(answer["out"]).device.high == 2
    assert outcome.err.count("rig opened") == 1


def test_folds_score_held_out_rows_and_keep_the_same_final_network():
    arguments = ("train", write_blobs(labels=("a", "b", "c")), "--backend", "analog", "--epochs", 150, "--json")
    folded, alone = wp_hw(*arguments, "--folds", 3).json, wp_hw(*arguments).json
    assert folded["cv_accuracy"] > 0.9
    assert folded["weights"] == alone["weights"]
    assert "cv_accuracy" not in alone


def test_a_quantity_is_fitted_and_predicted_in_its_own_units():
    answer = wp_hw("train", write_slope(), "--epochs", 500, "--folds", 2, "--out", "run", "--json").json
    assert answer["accuracy"] is None
    assert min(answer["r2"], answer["cv_r2"]) > 0.9
    Path("new.csv").write_text("b,a\n5,5\n", encoding="utf-8")
    assert float(wp_hw("predict", "run", "new.csv").out) == pytest.approx(110, abs=3)


def test_predict_answers_in_the_users_words_from_any_folder(monkeypatch):
    Path("chip.toml").write_text('kind = "analog"\nbits = 7\n', encoding="utf-8")
    wp_hw(
        "train", write_blobs(labels=("=café", "two\nlines")), "--backend", "chip.toml", "--epochs", 50, "--out", "run"
    )
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("new.csv").write_text("height,width\n3,3\n0,0\n", encoding="utf-8")
    assert wp_hw("predict", "../run", "new.csv", "--json").json["predictions"][1] == "=café"
    assert len(wp_hw("predict", "../run", "new.csv").out.splitlines()) == 2
    scored = wp_hw("predict", "../run", "../blobs.csv", "--out", "answers.csv")
    assert "Accuracy 1.000" in scored.err
    with Path("answers.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[:2] == [["row", "kind"], ["1", "'=café"]]
    assert "overwrite" in refused("predict", "../run", "new.csv", "--out", "new.csv")


def test_reading_options_reach_the_reader_and_are_kept_for_resume_and_predict():
    rows = "".join(f"{'ab'[k % 2]};{k % 2 + k / 100 if k else -999};{k * 7 % 5}\n" for k in range(20))
    Path("odd.csv").write_text(rows, encoding="utf-16")
    reading = ("--encoding", "utf-16", "--no-header", "--target", 1, "--drop", 3, "--missing", -999)
    assert "Missing cells: 1" in wp_hw("train", "odd.csv", *reading, "--epochs", 5, "--out", "run").out
    assert wp_hw("resume", "run", "--json").json["features"] == 1
    assert "Missing cells: 1" in wp_hw("predict", "run", "odd.csv").err
    Path("new.csv").write_text("1.1\n-999\n0.1\n", encoding="utf-8")
    assert "Missing cells: 1" in wp_hw("predict", "run", "new.csv").err


def test_predict_warns_of_another_chip_and_refuses_another_shape():
    wp_hw("train", "xor", "--hidden", 4, "--epochs", 50, "--out", "run")
    assert "another device" in wp_hw("predict", "run", "xor", "--backend", "analog").err
    assert "17 weights" in refused("predict", "run", "xor", "--backend", write_rig())


def test_a_run_can_start_from_anothers_weights():
    first = wp_hw("train", "xor", "--hidden", 5, "--epochs", 50, "--out", "run", "--json").json
    assert wp_hw("export", "run", "w.csv").status == 0
    for start in (["run"], ["w.csv", "--hidden", 5]):
        assert wp_hw("train", "xor", "--epochs", 0, "--json", "--start", *start).json["weights"] == first["weights"]


def test_resume_raises_the_budget_follows_moved_data_and_refuses_changes():
    wp_hw("train", write_blobs(), "--backend", "analog", "--method", "spsa", "--epochs", 2, "--out", "run")
    assert "bits was 6, is 5" in refused("resume", "run", "--set", "bits=5")
    assert "not the device" in refused("resume", "run", "--backend", "simulator")
    Path("blobs.csv").rename("moved.csv")
    write_blobs(labels=("high", "low"))
    assert "has changed" in refused("resume", "run")
    assert 2 < wp_hw("resume", "run", "--data", "moved.csv", "--epochs", 9, "--json").json["epochs"] <= 9
    assert wp_hw("resume", "run").status == 0
    assert "never overwritten" in refused("train", "xor", "--out", "run")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train missing.csv", "no file"),
        ("train blobs.csv --target colour", "colour"),
        ("train blobs.csv --folds 99", "folds must be"),
        ("train xor --method best", "ng-mixed"),
        ("train xor --hidden 3,x", "--hidden takes"),
        ("train xor --hidden 99999999", "limit"),
        ("train xor --epochs -1", "epochs must be"),
        ("train xor --epochs nan", "epochs must be"),
        ("train xor --seed -1", "--seed"),
        ("train xor --beta much", "beta must be"),
        ("train xor --set bits", "NAME=VALUE"),
        ("train xor --backend analog --set nosie=1", "noise"),
        ("train xor --backend analog --set bits=many", "bits"),
        ("train xor --backend quantum", "simulator"),
        ("train xor --backend other.py:Rig", "no rig file"),
        ("train xor --backend my_rig.py:Rig", "MyRig"),
        ("train xor --backend my_rig.py --hidden 9", "fixed at 2-3-1"),
        ("train parity4 --backend my_rig.py", "needs 4 inputs"),
        ("train xor --backend ./no-port", "no-port"),
        ("train xor --start blobs.csv", "blobs.csv"),
        ("train xor --out blobs.csv/run", "blobs.csv"),
        ("resume nowhere", "holds no run"),
        ("predict . xor", "holds no run"),
        ("report nowhere", "holds no run"),
        ("trian xor", "train"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run_behind(arguments, cause):
    write_rig(), write_blobs()
    assert cause in refused(*arguments.split())
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause", "opened"),
    [
        ("import numpy as np", "import nunpy as np", "ModuleNotFoundError", False),
        ("self.reads += 1", "self.reads +=", "SyntaxError", False),
        ("super().__init__(wp_hw.Spec(n_weights=13", "super().__init__(wp_hw.Spec(n_weights=12", "13 weights", False),
        ("first = self.weights[:9]", "first = self.weights[:8]", "ValueError", True),
        ("self.reads += 1", "raise BrokenPipeError(32, 'meter gone')", "meter gone", True),
    ],
)
def test_a_mistake_in_the_users_rig_is_shown_with_its_line(old, new, cause, opened):
    Path("my_rig.py").write_text(RIG.replace(old, new), encoding="utf-8")
    message = refused("train", "xor", "--backend", "my_rig.py:MyRig")
    assert cause in message
    assert f"my_rig.py, line {RIG[: RIG.index(old)].count(chr(10)) + 1}: {new}" in message
    assert Path("closed.txt").exists() == opened


def test_a_rigs_method_with_the_wrong_arguments_is_named():
    Path("my_rig.py").write_text(RIG.replace("write_weights(self, ", "write_weights("), encoding="utf-8")
    assert "write_weights must take (self, weights)" in refused("train", "xor", "--backend", "my_rig.py")


def test_a_rig_that_returns_nan_for_ever_is_reported_and_closed():
    Path("my_rig.py").write_text(RIG.replace("return 0.5 *", "return np.nan *"), encoding="utf-8")
    message = refused("train", "xor", "--backend", "my_rig.py:MyRig", "--out", "run")
    assert "NaN" in message
    assert "wp-hw resume run" in message
    assert Path("closed.txt").exists()
