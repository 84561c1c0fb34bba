import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rigs import AND, XOR
from wp_hw import Spec, UsageError
from wp_hw.data import Encoding, from_arrays, load, load_for, split_folds

SPEC = Spec(n_weights=1)
VOLTS = Spec(n_weights=1, input_range=(0.0, 3.3), output_range=(0.0, 5.0))
PARTS = pd.DataFrame(
    {"size": [1.0, 2.0, 3.0] * 2, "colour": ["red", "green", "blue"] * 2, "grade": ["good", "bad", "bad"] * 2}
)


def scaled(values, spec=SPEC):
    table = from_arrays(values, np.arange(len(values)) % 2)
    return Encoding.fit(table).inputs(table, spec)[:, 0]


@pytest.mark.parametrize(("name", "expected"), [("and", AND), ("xor", XOR)])
def test_truth_tables_sit_on_the_rails(name, expected):
    data = Encoding.fit(load(name)).dataset(load(name), SPEC)
    np.testing.assert_array_equal(data.inputs, expected.inputs)
    np.testing.assert_array_equal(data.targets, expected.targets)


@pytest.mark.parametrize(
    ("name", "rows", "layers"), [("parity4", 16, (4, 5, 1)), ("circle", 400, (2, 5, 1)), ("iris", 150, (4, 5, 3))]
)
def test_built_in_tasks(name, rows, layers):
    table = load(name)
    assert (len(table), Encoding.fit(table).layers([5])) == (rows, layers)


def test_a_device_gets_its_own_ranges():
    table = load(PARTS)
    data = Encoding.fit(table).dataset(table, VOLTS)
    np.testing.assert_allclose(data.inputs[:3], [[0, 0, 0, 3.3], [1.65, 0, 3.3, 0], [3.3, 3.3, 0, 0]])
    np.testing.assert_allclose(data.targets[:2], [[4.75], [0.25]])


@pytest.mark.parametrize("usual", [np.linspace(0, 1, 9), np.linspace(0, 1, 200), np.r_[np.zeros(500), 1:11]])
def test_an_outlier_takes_only_a_quarter_of_the_range(usual):
    inputs = scaled(np.append(usual, 1e9))
    assert np.abs(inputs[:-1]).max() == pytest.approx(0.75)
    assert (inputs[:-1].mean(), inputs[-1]) == pytest.approx((0, 1))


@given(st.lists(st.floats(-1e100, 1e100) | st.just(np.nan), min_size=2, max_size=30))
def test_inputs_never_leave_the_range(values):
    inputs = scaled(values, VOLTS)
    assert ((inputs >= 0) & (inputs <= 3.3)).all()


def test_scales_come_from_the_training_rows_and_widths_from_the_whole():
    table = load(PARTS)
    encoding = Encoding.fit(table.take([0, 1]))
    np.testing.assert_array_equal(encoding.inputs(table, SPEC)[:3], [[-1, 0, 0, 1], [1, 0, 1, 0], [1, 0, 0, 0]])


def test_quantities_come_back_in_the_users_units():
    targets = np.array([[10.0, 4.0], [30.0, 4.0], [15.0, 4.0]])
    table = from_arrays([1, 2, 3], targets)
    encoding = Encoding.fit(table)
    np.testing.assert_allclose(encoding.targets(table, SPEC)[:, 0], [-0.9, 0.9, -0.45])
    np.testing.assert_allclose(encoding.decode(encoding.targets(table, VOLTS), VOLTS), targets)


def test_format_1_keeps_opening():
    saved = {
        "format": 1,
        "features": [
            {"name": "size", "middle": 2.0, "reach": 1.0, "fill": 2.0},
            {"name": "colour", "categories": ["blue", "green", "red"]},
        ],
        "class_column": "grade",
        "classes": ["bad", "good"],
        "quantities": [],
    }
    encoding = Encoding.fit(load(PARTS))
    assert Encoding.from_json(saved) == encoding == Encoding.from_json(json.loads(json.dumps(encoding.to_json())))
    with pytest.raises(UsageError, match="damaged"):
        Encoding.from_json({"format": 1})


@pytest.mark.parametrize(
    "content", ["Colour,extra,SIZE\nRED,x,9\nmauve,y,\n", "Title\nsize;colour\n9,0;red\n?;mauve\n", "9,red\n,mauve\n"]
)
def test_new_rows_are_matched_by_name_or_else_by_place(tmp_path, content):
    (path := tmp_path / "new.csv").write_text(content)
    encoding = Encoding.fit(load(PARTS))
    new = load_for(encoding, path)
    np.testing.assert_array_equal(encoding.inputs(new, SPEC), [[1, 0, 0, 1], [0, 0, 0, 0]])
    assert not new.targets
    assert "never saw 'mauve'" in new.notes[-1]


@pytest.mark.parametrize("content", ["size,shade\n1,red\n", "1,red,good\n"])
def test_columns_that_cannot_be_matched_are_not_guessed(tmp_path, content):
    (path := tmp_path / "new.csv").write_text(content)
    with pytest.raises(UsageError, match=r"lacks columns that training used: .*colour"):
        load_for(Encoding.fit(load(PARTS)), path)


def test_folds_are_stratified_seeded_and_cover_every_row_once():
    table = from_arrays(np.arange(50) / 7, [0] * 35 + [1] * 15)
    splits = split_folds(table, 5, seed=1)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(50))
    for training, held in splits:
        assert list(table.take(held).summary.classes.values()) == [7, 3]
        assert sorted([*training, *held]) == list(range(50))
    np.testing.assert_array_equal(splits[0][1], split_folds(table, 5, seed=1)[0][1])
    assert list(splits[0][1]) != list(split_folds(table, 5, seed=2)[0][1])
    with pytest.raises(UsageError, match="from 2 to"):
        split_folds(table, 51)
