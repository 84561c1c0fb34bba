"""Each rule of the paper, followed for a step or two. One `step` is one cycle on these rigs."""

import numpy as np
import pytest
from pytest import approx

import wp_hw
from tests.trainers.ng.bowl import FunctionRig, bowl, trainer_at
from wp_hw.trainers.ng.line import LineSearch
from wp_hw.trainers.ng.speedups import boundary_rows


def numbered_rows(count):
    return wp_hw.Dataset(np.arange(count), np.zeros(count))


@pytest.mark.parametrize(("exponent", "expected"), [(1, [10 / 13, -6 / 13]), (2, [50 / 169, -18 / 169])])
def test_discrete_moves_by_dw_times_v(exponent, expected):
    # E(1, 0) = 8 and E(0, -1) = 10, so V = 2 * ((13 - 8) / 13) ** n and -2 * ((13 - 10) / 13) ** n.
    trainer = trainer_at([0, 0], "ng-discrete", FunctionRig(bowl), eta=2.0, exponent=exponent)
    trainer.step()
    assert trainer.weights == approx(expected)


def test_discrete_without_eta_moves_one_dw_in_the_devices_units():
    trainer = trainer_at([0, 0], "ng-discrete", FunctionRig(lambda w, x: bowl(w / 50) - 99, weight_scale=50.0))
    trainer.step()
    assert trainer.weights == approx(50 * np.array([5, -3]) / 34**0.5)


def test_a_weight_stays_when_both_probes_raise_the_error():
    trainer = trainer_at([0, -2.25], "ng-discrete", FunctionRig(bowl))
    trainer.step()
    assert trainer.weights == approx([1, -2.25])


def test_the_side_that_lowers_the_error_more_wins():
    trainer = trainer_at([0], "ng-discrete", FunctionRig(lambda w, x: 5 - (w[0] - 0.25) ** 2, 1))
    trainer.step()
    assert trainer.weights == approx([-1])


def test_discrete_halves_dw_when_the_error_stops_falling():
    trainer = trainer_at([0.5, -2], "ng-discrete", FunctionRig(bowl))
    path = []
    for _ in range(4):
        trainer.step()
        path.append(trainer.weights[0])
    assert path == [1.5, 2.5, 2.5, 3.0]


def test_continuous_takes_a_forward_difference_and_the_minimum_along_it():
    rig = FunctionRig(bowl)
    trainer = trainer_at([0, 0], "ng-continuous", rig)
    trainer.step()
    assert rig.visited[1:3].tolist() == [[0.001, 0], [0, 0.001]]
    direction = np.array([5.999, -4.001]) / np.hypot(5.999, 4.001)
    assert trainer.weights == approx(direction * (direction @ [3, -2]))


def test_mixed_probes_by_a_tenth_and_then_by_half_the_last_move():
    rig = FunctionRig(bowl)
    trainer = trainer_at([0, -2], "ng-mixed", rig)
    trainer.step()
    assert rig.visited[1:5] == approx(np.array([[0.1, -2], [0, -1.9], [-0.1, -2], [0, -2.1]]))
    assert trainer.weights == approx([3, -2])
    rig.log.clear()
    trainer.step()
    assert rig.visited[1:5] == approx(np.array([[4.5, -2], [3, -0.5], [1.5, -2], [3, -3.5]]))


def test_no_probe_is_smaller_than_a_step_of_the_grid():
    rig = FunctionRig(bowl, weight_step=0.25)
    trainer_at([0, 0], "ng-continuous", rig).step()
    assert rig.visited[1:3].tolist() == [[0.25, 0], [0, 0.25]]


def test_the_line_search_brackets_and_then_fits_two_parabolas():
    # |h - 2.5| reads 1.5, 0.5, 1.5 at 1, 2, 4: a parabola with its bottom at 2.5, where it reads 0.
    # The second runs through (2, 0.5), (2.5, 0), (4, 1.5), and has its bottom at 2.75.
    line, asked = LineSearch(parabolas=2), []
    line.begin(2.5, guess=1.0, shortest=0.0, longest=10.0)
    while line.searching:
        asked.append(line.wanted)
        line.tell(abs(line.wanted - 2.5))
    assert asked == [1, 2, 4, 2.5, 2.75]
    assert line.best == (2.5, 0)


def test_momentum_adds_the_last_v():
    # V is (1, 0) and then (0, 1), so the moves are 1.5 * (1, 0) and 1.5 * (0, 1) + 0.5 * (1, 0).
    rig = FunctionRig(lambda w, x: abs(w[0] - 1.5) - w[0] * w[1] + 9)
    trainer = trainer_at([0, 0], "ng-discrete", rig, momentum=0.5)
    trainer.step()
    assert trainer.weights == approx([1.5, 0])
    trainer.step()
    assert trainer.weights == approx([2, 1.5])


def test_each_cycle_reads_another_random_part():
    rig, parts = FunctionRig(bowl), []
    trainer = trainer_at(None, "ng-discrete", rig, numbered_rows(12), parts=3)
    for _ in range(6):
        rig.log.clear()
        trainer.step()
        (part,) = {tuple(rows) for _, rows in rig.log}
        parts.append(part)
    assert sorted(np.concatenate(parts[:3])) == sorted(np.concatenate(parts[3:])) == list(range(12))
    assert parts[:3] != parts[3:]


def test_boundary_rows_hold_most_of_the_error_whatever_its_floor():
    errors = np.array([0.0, 6, 0.5, 3.2, 0.3])
    assert boundary_rows(errors, 0.9).tolist() == boundary_rows(errors - 40, 0.9).tolist() == [1, 3]


def test_only_boundary_rows_are_probed_but_all_judge_the_move():
    rig = FunctionRig(lambda w, x: bowl(w) * (x in (3, 7)))
    trainer_at([0, 0], "ng-discrete", rig, numbered_rows(12), boundary=True).step()
    assert [rows for weights, rows in rig.log if weights == [1, 0]] == [[3, 7]]
    assert len(rig.log[-1][1]) == 12


@pytest.mark.parametrize(("start", "zeroed"), [(None, True), ([0, 0.5], False)])
def test_a_weight_that_does_nothing_is_frozen_and_its_random_value_is_zeroed(start, zeroed):
    rig = FunctionRig(lambda w, x: (w[0] - 30) ** 2)
    trainer = trainer_at(start, "ng-discrete", rig, freeze=True)
    first = trainer.weights[1]
    for _ in range(3):
        trainer.step()
    rig.log.clear()
    trainer.step()
    assert set(rig.visited[:, 1]) == {0 if zeroed else first}


def test_global_search_takes_long_steps_uphill_and_descends_from_the_best():
    # The probe of 1 points right from 0 and left from 8; each step of 8 overshoots.
    rig = FunctionRig(bowl)
    trainer = trainer_at([0, -2], "ng-global", rig, global_probe=1.0, global_step=8.0, global_cycles=3)
    trainer.step()
    assert (trainer.position.tolist(), trainer.weights.tolist()) == ([8, -2], [0, -2])
    trainer.step()
    trainer.step()
    rig.log.clear()
    trainer.step()
    assert rig.visited[1] == approx([0.1, -2])
    assert trainer.weights == approx([3, -2])


def test_annealing_shrinks_probe_and_step_together_and_draws_no_random_number():
    options = {"global_probe": 2.0, "global_step": 8.0, "probe": 0.25, "global_cycles": 3}
    trainer = trainer_at([0, -2], "ng-annealed", FunctionRig(bowl), **options)
    before, path = trainer.rng.bit_generator.state, []
    for _ in range(3):
        trainer.step()
        path.append(trainer.position[0])
    assert path == [8, 4, 2]
    assert trainer.rng.bit_generator.state == before


def moves_of(trainer, count):
    path = [trainer.weights.tolist()]
    while len(path) <= count:
        trainer.step()
        if trainer.weights.tolist() != path[-1]:
            path.append(trainer.weights.tolist())
    return path[1:]


def test_smlp_keeps_each_good_move_at_once():
    assert moves_of(trainer_at([0, 0], "smlp", FunctionRig(bowl)), 5) == [[1, 0], [1, -1], [2, -1], [2, -2], [3, -2]]


def test_smlp_moves_a_pair_where_no_single_move_helps():
    valley = FunctionRig(lambda w, x: 10 * abs(w[0] - w[1]) + abs(w[0] - 5))
    assert moves_of(trainer_at([0, 0], "smlp", valley), 1) == [[1, 1]]


def test_a_beam_crosses_a_ridge_that_stops_plain_search():
    heights = {(0, 0): 5, (1, 0): 6, (1, 1): 1}
    ends = []
    for beam in (1, 2):
        rig = FunctionRig(lambda w, x: heights.get(tuple(w), 9), weight_step=1.0)
        data = numbered_rows(1)
        ends.append(wp_hw.train(rig, data, "smlp", start=[0, 0], beam=beam, pairs=False).weights.tolist())
    assert ends == [[0, 0], [1, 1]]
