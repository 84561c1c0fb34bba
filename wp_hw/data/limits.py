"""How large a table may be."""

from wp_hw.errors import UsageError

MAX_ROWS = 2_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 50_000_000
MAX_BYTES = 500_000_000
MAX_CATEGORIES = 1_000
MAX_INPUT_VALUES = 200_000_000


def check_size(source: str, *, rows: int = 0, columns: int = 0, cells: int = 0, n_bytes: int = 0) -> None:
    for count, limit, what in (
        (n_bytes, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (cells or rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise UsageError(f"{source} has more than the limit of {limit:,} {what}. Use a part of it.")
