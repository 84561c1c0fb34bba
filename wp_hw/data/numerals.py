"""Numbers as people write them."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

from wp_hw.errors import UsageError

# Among words, "Na", "None" and "-" may well be labels. Among numbers they are not.
MISSING_LABELS = frozenset(("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"))
_MISSING_NUMBERS = frozenset(("", "?", "na", "n/a", "n.a.", "nan", "null", "none", "<na>", "-", "--", "\u2013", "."))
_SPREADSHEET_ERROR = re.compile(r"#(n/a|[a-z/0]+[!?])")
_NUMBER = {
    point: re.compile(
        r"(?P<prefix>[-+]?[$\u20ac\u00a3\u00a5]?|[$\u20ac\u00a3\u00a5]-)"
        rf"(?P<digits>(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d+)(?:[{point}]\d*)?|[{point}]\d+)"
        r"(?P<exponent>[eE][-+]?\d+)? ?(?P<unit>(?:[^\W\d_]|[%\u00b0$\u20ac\u00a3])[^\s\d]{0,7}[23]?)?"
    )
    for point, group in (".,", ",.")
}
_PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class Number(NamedTuple):
    value: float
    unit: str


def is_missing_number(cell: str) -> bool:
    word = cell.strip().lower()
    return word in _MISSING_NUMBERS or _SPREADSHEET_ERROR.fullmatch(word) is not None


def parse_number(cell: str, decimal: str) -> Number | None:
    """The number in a cell such as `1,234.5`, `-3e-2` or `12 kg`, or None if it holds anything else."""
    match = _NUMBER[decimal].fullmatch(normalize("NFKC", cell).strip().replace("\u2212", "-"))
    if match is None:
        return None
    prefix, digits, exponent, unit = match.groups("")
    size = float(digits.translate(_PLAIN[decimal]) + exponent)
    return Number(-size if "-" in prefix else size, prefix.strip("-+") + unit)


def decimal_mark(cells: Iterable[str], source: str, *, points_may_group: bool) -> str:
    """The mark that most of these cells can only be read with. `1,234` alone does not tell."""
    votes: Counter[str] = Counter()
    doubtful = None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark)]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and (points_may_group or "," in cell):
                doubtful = cell
    if doubtful and not votes:
        raise UsageError(
            f"{source}: the mark in {doubtful.strip()!r} could stand before decimals or between thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return "," if votes[","] > votes["."] else "."
