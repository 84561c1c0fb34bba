import json

import numpy as np
import pytest
from pytest import approx

import wp_hw
from tests.rigs import XOR, NumpyRig
from tests.trainers.ng.bowl import ONE_ROW, FunctionRig, bowl
from wp_hw import surface


def test_profiles_and_plane_of_a_known_bowl():
    rig = FunctionRig(bowl)
    found = surface.measure(rig, ONE_ROW, [[0, 0], [2, 0], [3, -2]], points=6)
    assert found.distances[0] == approx([0, 1, 2, 3, 4, 5])
    assert found.profiles[0] == approx([13, 8, 5, 4, 5, 8])
    assert found.errors == approx(found.x**2 + found.y[:, None] ** 2)
    assert np.linalg.norm(found.track, axis=1) == approx([13**0.5, 5**0.5, 0])
    assert found.explained == approx(1)
    assert found.presentations == len(rig.log) == 2 * 6 + 6 * 6


def test_it_follows_the_run_that_train_makes_and_leaves_its_result():
    rig = NumpyRig()
    found = surface.error_surface(rig, XOR, seed=2, cycles=3, points=11)
    assert rig.weights.tolist() == wp_hw.train(NumpyRig(), XOR, "ng-mixed", seed=2).weights.tolist()
    # Each profile starts where the last one's move ended, 4 points of 10 along it.
    assert found.profiles[1:, 0] == approx(found.profiles[:-1, 4])
    assert json.loads(json.dumps(found.to_json()))["errors"] == found.errors.tolist()


def test_fixed_weights_never_move():
    rig = FunctionRig(bowl)
    surface.error_surface(rig, ONE_ROW, start=[0, 1], fixed=[False, True], points=5)
    assert set(rig.visited[:, 1]) == {1}


def test_a_long_path_is_thinned_but_keeps_its_first_moves_and_its_end():
    rig = FunctionRig(lambda w, x: abs(w[0] - 1000), 1)
    path = surface.error_surface(rig, ONE_ROW, "smlp", start=[0], tolerance=0, points=3).path[:, 0]
    assert len(path) <= surface.MOST_PATH_POINTS
    assert (path[:7].tolist(), path[-1]) == (list(range(7)), 1000)
    assert np.diff(path).max() <= 8


@pytest.mark.parametrize(("settings", "cause"), [({"points": 5000}, "points"), ({"epochs": 1}, "never moved")])
def test_refusals_name_their_cause(settings, cause):
    with pytest.raises(wp_hw.UsageError, match=cause):
        surface.error_surface(NumpyRig(), XOR, **settings)
