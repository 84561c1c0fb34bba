"""Rows of an xlsx workbook."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from wp_hw.data.layout import SAMPLE_ROWS, Row, Rows
from wp_hw.data.numerals import decimal_mark
from wp_hw.data.read_options import ReadOptions
from wp_hw.data.table import label_key, listed
from wp_hw.errors import UsageError


@contextmanager
def workbook_rows(path: Path, options: ReadOptions) -> Iterator[Rows]:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that hold no data
        with _blaming(path):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with closing(book):
            sheet = _choose(book.worksheets, options.sheet, path)
            texts = (cell for _, row in _head(sheet, path) for cell in row if isinstance(cell, str))
            decimal = options.decimal or decimal_mark(texts, str(path), points_may_group=False)

            def rows() -> Iterator[Row]:
                for line, row in _values(sheet, path, options.skip_rows or 0):
                    yield line, [_spelled(cell, decimal) for cell in row]

            others = len(book.worksheets) > 1 and options.sheet is None
            notes = [f"read sheet {sheet.title!r} of {len(book.worksheets)} (--sheet picks another)"] if others else []
            yield Rows(str(path), rows(), decimal, notes=notes)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001  # a damaged workbook raises whatever its zip or XML parser does
        raise UsageError(f"{path} cannot be read as an xlsx workbook ({error}). Save it again, or as CSV.") from None


def _values(sheet: Any, path: Path, skip: int = 0) -> Iterator[tuple[int, tuple[Any, ...]]]:
    sheet.reset_dimensions()  # some programs write them wrongly
    with _blaming(path):
        for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
            used = next((k for k in range(len(row), 0, -1) if row[k - 1] is not None and str(row[k - 1]).strip()), 0)
            if used and line > skip:
                yield line, row[:used]


def _head(sheet: Any, path: Path) -> list[tuple[int, tuple[Any, ...]]]:
    return list(islice(_values(sheet, path), SAMPLE_ROWS))


def _choose(sheets: list[Any], wanted: str | int | None, path: Path) -> Any:
    """The sheet asked for, or the first that is more than a page of notes."""
    if not sheets:
        raise UsageError(f"{path} has no sheet of cells")
    if wanted is None:
        sizes = [sum(len(row) for _, row in _head(s, path)) * (s.sheet_state == "visible") for s in sheets]
        return next(sheet for sheet, size in zip(sheets, sizes, strict=True) if 3 * size >= max(sizes))
    choices = {str(k): sheet for k, sheet in enumerate(sheets, 1)}
    if isinstance(wanted, str):
        choices |= {label_key(sheet.title): sheet for sheet in sheets}
    if label_key(wanted) not in choices:
        raise UsageError(f"--sheet: {path} has no sheet {wanted!r}. It has: {listed(s.title for s in sheets)}")
    return choices[label_key(wanted)]


def _spelled(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).replace(".", decimal)
    return "" if cell is None else str(cell)
