"""The options that settle what a file leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Columns = str | int | Sequence[str | int]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each is worked out from the file where it is None. Columns are names, or numbers from 1.

    target: the column to learn, by default the last; several for regression.
    task: whether the target holds classes or a quantity.
    keep, drop: columns to use as features although they look like IDs, and columns to leave out.
    categorical: columns whose cells are categories, even if they are numbers.
    missing: further spellings of a missing cell, such as -999.
    header: whether the table's first row holds column names.
    skip_rows: lines above the table.
    separator, decimal: the mark between cells, and the one within numbers.
    encoding: of a text file.
    sheet: of a workbook, by name or by number from 1.
    """

    target: Columns | None = None
    task: Literal["classification", "regression"] | None = None
    keep: Columns | None = None
    drop: Columns | None = None
    categorical: Columns | None = None
    missing: str | float | Sequence[str | float] | None = None
    header: bool | None = None
    skip_rows: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | int | None = None
