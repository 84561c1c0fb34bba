import json

import numpy as np
import pytest

from bench.peers import report, tuning
from bench.peers.contest import SEEDS, Contest, Row
from bench.peers.judge import Judge, Outcome, judged_train
from bench.peers.rules import PEERS
from bench.peers.store import Paused, Store
from bench.peers.tasks import TASKS, bare_device, rewired

AND = TASKS["and"]
SOLVES_AND = np.array([2.0, 2, -2, 0, 0, 0, 3, 0, 0])


def test_the_judge_stops_at_the_first_hit_and_not_for_one_beyond_the_cap():
    judge = Judge(AND, "simulator", 0, write_cost=100, most_cost=1000)
    assert not judge.stops(np.zeros(9), 4, 0)
    assert judge.stops(SOLVES_AND, 8, 9) and judge.outcome.hit and judge.outcome.cost(100) == 908
    assert judge.stops(SOLVES_AND, 12, 10) and not judge.outcome.hit


def test_judging_leaves_the_chips_noise_alone():
    judge = Judge(AND, "analog", 0)
    judge.stops(SOLVES_AND, 4, 0)
    assert judge.device.presented == 0


def test_a_shuffled_device_is_one_device_by_every_way_of_reading_it():
    device, data = rewired(bare_device(AND, "simulator", 0), "shuffled", 3), (AND.dataset.inputs, AND.dataset.targets)
    weights = np.linspace(-1, 1, 9)
    moved = weights + 0.5 * np.eye(9)
    expected = []
    for each in (*moved, weights):
        device.write_weights(each)
        expected.append(device.read_error(*data))
    assert device.spec.layers is None
    assert device.probe(np.arange(9), np.full(9, 0.5), *data) == pytest.approx(expected[:9], abs=1e-5)
    assert device.trial(moved, *data) == pytest.approx(expected[:9], abs=1e-5)
    assert judged_train(AND, "analog", 0, "shuffled", method="koosh").hit


@pytest.mark.parametrize("name", ["spsa", "node", "mgd", "koosh", "pycma", "dfols"])
def test_peers_learn_from_their_first_guess(name):
    if PEERS[name].library:
        pytest.importorskip(PEERS[name].library)
    setting = tuning.first_guess(name, AND, costly_writes=False)
    assert PEERS[name].outcome(lambda: Judge(AND, "simulator", 1, most_cost=4000), 1, setting).hit


def test_the_climb_finds_the_best_rungs():
    def score(setting, cap):
        return 1 + abs(setting["a"] - 3) + abs(setting["b"]), 0.0

    ladders = {"a": (0, 1, 2, 3, 4), "b": (0, 1, 2)}
    assert tuning.climb(ladders, [{"a": 0, "b": 2}], score, 100, passes=1) == ({"a": 3, "b": 0}, (1, 0.0))


def test_kept_runs_are_reused_only_where_they_hold(tmp_path):
    path, hit, miss = tmp_path / "runs.jsonl", Outcome(True, 50, 1, 0.1), Outcome(False, 100, 1, 0.1)
    store = Store(path)
    store.outcome("a 0", 100, 0, lambda: hit)
    store.outcome("b 0", 100, 0, lambda: miss)
    store = Store(path, until=0)
    assert (store.outcome("a 0", 60, 0, None), store.outcome("b 0", 100, 0, None)) == (hit, miss)
    for key, cap in (("a 0", 40), ("b 0", 200)):
        with pytest.raises(Paused):
            store.outcome(key, cap, 0, None)
    store.forget(("a ",))
    assert [json.loads(line)[0] for line in path.read_text(encoding="utf-8").splitlines()] == ["b 0"]


def test_gains_are_over_the_best_peer_that_knows_as_much():
    def row(presentations, hits=SEEDS):
        return Row([Outcome(seed < hits, presentations, 0, 0.0) for seed in range(SEEDS)], 1000, 0)

    peers = {"spsa": row(400), "node": row(200), "koosh": row(8, hits=7)}
    contest = Contest(AND, "analog", 0, peers, {"layers": row(40), "shuffled": row(100)})
    assert (report.gain(contest, "layers"), report.gain(contest, "shuffled")) == (5, 4)
    assert "| Koosh's rule | >250 (7/15) |" in report.markdown([contest])
