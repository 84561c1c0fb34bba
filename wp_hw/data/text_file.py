"""Rows of a delimited text file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from wp_hw.data.layout import SAMPLE_ROWS, Row, Rows
from wp_hw.data.limits import check_size
from wp_hw.data.numerals import decimal_mark
from wp_hw.data.read_options import ReadOptions
from wp_hw.errors import UsageError

# In a tie the comma loses, since it also stands within numbers.
_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_CELLS = 5_000


def text_rows(path: Path, options: ReadOptions) -> Rows:
    source, content = str(path), path.read_bytes()
    # A quick refusal, with slack for titles. The exact count comes later.
    check_size(source, rows=content.count(b"\n") - SAMPLE_ROWS)

    def lines() -> Iterator[str]:
        try:
            with io.TextIOWrapper(io.BytesIO(content), encoding=options.encoding or "utf-8-sig") as text:
                yield from islice(text, options.skip_rows, None)
        except (UnicodeError, LookupError) as error:
            raise UsageError(
                f"{source} is not {options.encoding or 'UTF-8'} text ({error}). Save it as CSV UTF-8 or xlsx, or name "
                "its encoding: --encoding cp1252 for Excel's plain CSV, --encoding utf-16 for its Unicode text."
            ) from None

    head = list(islice(filter(str.strip, lines()), SAMPLE_ROWS))
    if head and "\0" in head[0][:2]:
        raise UsageError(f"{source} is not a text table. If it is UTF-16 text, give --encoding utf-16.")
    separator = _separator(options.separator, head)
    if separator != " ":
        check_size(source, cells=content.count(separator.encode()) * 9 // 10)

    def rows() -> Iterator[Row]:
        return _parse(lines(), separator, source, options.skip_rows or 0)

    sample = (cell for _, cells in islice(rows(), SAMPLE_ROWS * 5) for cell in cells)
    decimal = options.decimal or decimal_mark(islice(sample, _SAMPLE_CELLS), source, points_may_group=separator == ";")
    return Rows(source, rows(), decimal, separator)


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = (re.sub(r"^# ", "#", " ".join(line.split())) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _parse(lines: Iterable[str], separator: str, source: str, skipped: int) -> Iterator[Row]:
    # Strict, or a stray quote would swallow the rows after it.
    reader, line = _reader(lines, separator, strict=True), skipped + 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{source}, line {line}: {error}. Check its quotes, or give --separator.") from None


def _separator(given: str | None, head: list[str]) -> str:
    if given is not None:
        separator = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(separator) != 1 or separator in '"\r\n':
            raise UsageError(f"--separator must be one character, 'tab' or 'space', not {given!r}")
        return separator
    if head and (declared := re.fullmatch(r"sep=([^\"\n])\n", head[0])):
        return declared[1]

    def agreement(separator: str) -> float:
        """The share of rows that split into the commonest number of cells."""
        try:
            lengths = [len(cells) for cells in _reader(head, separator, strict=False)]
        except csv.Error:
            return 0.0
        return max(Counter(n for n in lengths if n > 1).values(), default=0) / max(len(lengths), 1)

    best = max(_SEPARATORS, key=agreement)
    return " " if agreement(best) < 0.5 < agreement(" ") else best
