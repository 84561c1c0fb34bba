import numpy as np
import pandas as pd
import pytest

from wp_hw import UsageError
from wp_hw.data import from_arrays, load

INPUTS = np.column_stack([np.arange(6.0), [0.5, 0.1, np.nan, 0.7, 0.2, 0.9]])
LABELS = np.array([3, 7, 9, 3, 7, 9])


def matrix(table):
    return np.column_stack([column.values for column in table.features])


def test_an_array_keeps_every_column_and_its_labels():
    table = from_arrays(INPUTS, LABELS)
    np.testing.assert_array_equal(matrix(table), INPUTS)
    assert table.classes == (3, 7, 9)


def test_one_hot_targets_are_classes_and_other_columns_are_quantities():
    assert from_arrays(INPUTS, np.tile(np.eye(3), (2, 1))).classes == (0, 1, 2)
    assert from_arrays(INPUTS, np.arange(12).reshape(6, 2)).summary.targets == ("target 1", "target 2")


def test_a_data_frame():
    frame = pd.DataFrame(
        {
            "id": [11, 5, 8, 2, 40, 9],
            "size": pd.array([1, None, 3, 1, 2, 2], dtype="Int64"),
            "lot": pd.Categorical([1, 2, 5, 1, 2, 5]),
            "made": pd.date_range("2024-01-01", periods=6),
            "colour": ["red", "Red ", None, "blue", "red", "blue"],
            "passed": [True, False] * 3,
        }
    )
    summary = load(frame).summary
    assert (summary.features, summary.categorical) == (("size", "lot", "colour"), ("lot", "colour"))
    assert (summary.dropped, summary.missing_cells) == ({"id": "IDs", "made": "dates"}, 2)
    assert summary.classes == {"False": 3, "True": 3}


@pytest.mark.parametrize(
    ("arrays", "target"),
    [
        ({"X": INPUTS, "y": LABELS, "names": np.array(["a", "b"])}, None),
        ({"arr_0": LABELS, "arr_1": INPUTS}, None),
        ({"all": np.column_stack([INPUTS, LABELS])}, None),
        ({"inputs": INPUTS, "kind": LABELS, "y": LABELS * 0}, "kind"),
        ({"kind": LABELS, "u": INPUTS[:, 0] / 2, "v": INPUTS[:, 1]}, "kind"),
    ],
)
def test_npz(tmp_path, arrays, target):
    np.savez(tmp_path / "a.npz", **arrays)
    table = load(tmp_path / "a.npz", target)
    np.testing.assert_array_equal(matrix(table)[:, 1], INPUTS[:, 1])
    assert table.classes == (3, 7, 9)


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.array([{}, {}]), y=[0, 1])
    with pytest.raises(UsageError, match="pickled"):
        load(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("inputs", "message"), [(INPUTS[:4], "4 rows but"), ([[1, 2], [3]], "one length"), (INPUTS * 1j, "complex")]
)
def test_unusable_arrays(inputs, message):
    with pytest.raises(UsageError, match=message):
        from_arrays(inputs, LABELS)
