"""The options that settle what a data file leaves open: one for each field of `wp_hw.data.ReadOptions`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

Command = Callable[..., None]
Given = dict[str, Any]


def _option(kind: Any, flag: str, metavar: str | None, text: str, **limits: Any) -> Any:
    return Annotated[kind | None, typer.Option(flag, metavar=metavar, help=text, **limits)]


COLUMNS = {
    "target": _option(list[str], "--target", "COLUMN", "What to learn: a name, or a number from 1. Default: the last."),
    "task": _option(str, "--task", "KIND", "classification or regression, if the target leaves doubt."),
    "keep": _option(list[str], "--keep", "COLUMNS", "Use as features, although they look like IDs."),
    "drop": _option(list[str], "--drop", "COLUMNS", "Leave these columns out."),
    "categorical": _option(list[str], "--categorical", "COLUMNS", "Read as categories, even if numbers."),
    "match_case": _option(bool, "--match-case", None, "Keep apart labels that differ only in case."),
}
CELLS = {"missing": _option(list[str], "--missing", "TEXT", "Another spelling of a missing cell, as -999.")}
LAYOUT = {
    "header": _option(bool, "--header/--no-header", None, "Whether the first row holds names."),
    "skip_rows": _option(int, "--skip-rows", "N", "Lines above the table.", min=0),
    "separator": _option(str, "--separator", "S", "Between cells: ';', tab, space, ..."),
    "decimal": _option(str, "--decimal", "MARK", "Within numbers: '.' or ','."),
    "encoding": _option(str, "--encoding", "NAME", "Of a text file, as cp1252."),
    "sheet": _option(str, "--sheet", "NAME", "Of a workbook: a name, or a number."),
}


def reads_data(options: dict[str, Any] = COLUMNS | CELLS | LAYOUT) -> Callable[[Command], Command]:
    """Add these options to a command, which gets those that were given as its parameter `read_options`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathering(**arguments: Any) -> None:
            given = {name: value for name in options if (value := arguments.pop(name)) is not None}
            command(**arguments, read_options=given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "read_options"]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in options.items()
        ]
        gathering.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        return gathering

    return decorate
