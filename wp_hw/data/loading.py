"""The ways in: a built-in task, a file, a data frame or arrays."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from wp_hw.data.builtin import BUILT_IN
from wp_hw.data.encoding import Encoding
from wp_hw.data.table import Column, Table
from wp_hw.errors import UsageError


def _column(name: str, cells: Any, as_classes: bool = False) -> Column:
    cells = ["nan" if cell in ("?", "NA", "") else str(cell) for cell in cells]
    if not as_classes:
        try:
            return Column(name, np.array(cells, dtype=np.float64))
        except ValueError:
            pass
    places = {label: k for k, label in enumerate(sorted(set(cells) - {"nan"}))}
    return Column(name, np.array([places.get(cell, np.nan) for cell in cells], dtype=np.float64), tuple(places))


def load(source: Any, target: Any = None, **options: Any) -> Table:
    """A built-in task, or a comma-separated file with a header."""
    if source in BUILT_IN:
        return BUILT_IN[source]()
    try:
        names, *rows = csv.reader(Path(source).read_text(encoding="utf-8").splitlines())
    except OSError as error:
        raise UsageError(f"cannot read {source}: {error.strerror}") from None
    target = target or names[-1]
    columns = [_column(name, cells, name == target) for name, cells in zip(names, zip(*rows, strict=True), strict=True)]
    features = tuple(column for column in columns if column.name != target)
    return Table(features, (columns[names.index(target)],), str(source))


def load_for(encoding: Encoding, source: Any, **options: Any) -> Table:
    """New rows for a fitted encoding."""
    return load(source, **options)


def from_arrays(inputs: Any, targets: Any, **options: Any) -> Table:
    """A table from (rows, features) and (rows,)."""
    features = tuple(_column(f"column {k + 1}", cells) for k, cells in enumerate(np.asarray(inputs).T))
    return Table(features, (_column("target", targets, options.get("task") != "regression"),))
