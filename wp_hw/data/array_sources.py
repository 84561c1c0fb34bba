"""Sheets from arrays, data frames and npz files."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import NDArray

from wp_hw.data.limits import check_size
from wp_hw.data.read_options import ReadOptions, as_list
from wp_hw.data.sheet import TEXT, Sheet, column_names
from wp_hw.data.table import listed
from wp_hw.errors import UsageError

_INPUT_NAMES = ("inputs", "x", "data", "features", "x_train")
_TARGET_NAMES = ("targets", "target", "y", "labels", "label", "y_train")


def array_sheet(inputs: Any, targets: Any, options: ReadOptions, source: str = "the data") -> Sheet:
    """Each may be a data frame, or anything that NumPy makes an array of."""
    is_frame = hasattr(inputs, "iloc") and hasattr(inputs, "columns")
    if is_frame:
        check_size(source, rows=inputs.shape[0], columns=inputs.shape[1])
        parts = [series for _, series in inputs.items()]
    else:
        parts = list(_matrix(inputs, source).T)
    if not parts or not len(parts[0]):
        raise UsageError(f"{source} is empty")
    # Columns that pandas numbered have no names: its 0 is everyone else's column 1.
    has_header = is_frame and list(inputs.columns) != list(range(len(parts)))
    headings = list(inputs.columns) if has_header else [""] * len(parts)
    n_features = len(parts)
    if targets is not None:
        named = getattr(targets, "name", None)
        wanted = _matrix(targets, "the targets")
        if options.task != "regression":
            wanted = _one_hot_as_classes(wanted)
        if len(wanted) != len(parts[0]):
            raise UsageError(f"the inputs have {len(parts[0]):,} rows but the targets have {len(wanted):,}")
        several = getattr(targets, "columns", [f"target {k + 1}" for k in range(wanted.shape[1])])
        headings += list(several) if wanted.shape[1] > 1 else [named or "target"]
        parts += list(wanted.T)
    return Sheet(
        source,
        column_names(headings),
        [_cells(part, source) for part in parts],
        np.arange(1, len(parts[0]) + 1),
        has_header=has_header,
        targets=range(n_features, len(parts)),
        categorical=[k for k, part in enumerate(parts) if part.dtype.name == "category"],
        chosen=not is_frame,
    )


def _matrix(values: Any, source: str) -> NDArray[Any]:
    try:
        array = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    except ValueError as error:
        raise UsageError(f"{source} must have rows of one length: {error}") from None
    if array.ndim == 0 or array.size == 0:
        raise UsageError(f"{source} must be a file, a data frame or an array with rows, not {values!r:.80}")
    check_size(source, rows=len(array), columns=array.size // len(array))
    return array.reshape(len(array), -1)


def _one_hot_as_classes(targets: NDArray[Any]) -> NDArray[Any]:
    if targets.shape[1] > 1 and targets.dtype.kind in "biuf":
        on = targets == targets.max()
        if (on.sum(axis=1) == 1).all() and (on | (targets == targets.min())).all():
            return on.argmax(axis=1)[:, None]
    return targets


def _cells(part: Any, source: str) -> NDArray[Any]:
    if part.dtype.kind == "c":
        raise UsageError(f"{source} holds complex numbers: give their two parts as separate columns")
    if hasattr(part, "iloc"):
        part = part.to_numpy(dtype=float if part.dtype.kind in "iuf" else object, na_value=np.nan)
    if part.dtype.kind in "iuf":
        return np.asarray(part, dtype=np.float64)
    texts = (cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in part.tolist())
    return np.array(["" if cell is None else str(cell).strip() for cell in texts], dtype=TEXT)


def npz_sheet(path: Path, options: ReadOptions) -> tuple[Sheet, bool]:
    """The sheet, and whether `options.target` was an array's name, and so is dealt with."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, BadZipFile, ZlibError, MemoryError) as error:
        reason = "it holds pickled objects, or is no NumPy file" if "pickle" in str(error) else error
        raise UsageError(f"{path} cannot be read: {reason}. Save plain arrays with numpy.savez.") from None
    arrays = {name: array for name, array in arrays.items() if np.ndim(array)}
    asked = as_list(options.target)
    by_name = len(asked) == 1 and asked[0] in arrays
    target = asked[0] if by_name else next((n for n in arrays if n.lower() in _TARGET_NAMES), None)
    if target is None and sorted(array.ndim > 1 for array in arrays.values()) == [False, True]:
        target = min(arrays, key=lambda name: arrays[name].ndim)
    others = [name for name in arrays if name != target]
    inputs = [name for name in others if name.lower() in _INPUT_NAMES and arrays[name].ndim > 1] or others
    if len(inputs) == 1:
        return array_sheet(arrays[inputs[0]], arrays.get(str(target)), options, str(path)), by_name
    if inputs and len({array.shape for array in arrays.values()}) == 1 == arrays[inputs[0]].ndim:
        names = inputs + ([target] if target else [])
        columns = [_cells(arrays[name], str(path)) for name in names]
        check_size(str(path), rows=len(columns[0]), columns=len(columns))
        return Sheet(str(path), column_names(names), columns, np.arange(1, len(columns[0]) + 1)), by_name
    shapes = listed(f"{name} {array.shape}" for name, array in arrays.items()) or "no arrays"
    raise UsageError(f"{path} holds {shapes}. Name the target with --target, or save them as `inputs` and `targets`.")
