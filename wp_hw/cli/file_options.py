"""The options that settle what a data file leaves open: one for each field of `wp_hw.data.ReadOptions`."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any

import typer

LAYOUT = ("header", "skip_rows", "separator", "decimal", "encoding", "sheet")

Task = Annotated[
    str | None, typer.Option("--task", metavar="KIND", help="classification or regression, if the target leaves doubt.")
]
Keep = Annotated[
    list[str] | None, typer.Option("--keep", metavar="COLUMNS", help="Use as features, although they look like IDs.")
]
Drop = Annotated[list[str] | None, typer.Option("--drop", metavar="COLUMNS", help="Leave these columns out.")]
Categorical = Annotated[
    list[str] | None, typer.Option("--categorical", metavar="COLUMNS", help="Read as categories, even if numbers.")
]
MatchCase = Annotated[bool, typer.Option("--match-case", help="Keep apart labels that differ only in case.")]
Missing = Annotated[
    list[str] | None, typer.Option("--missing", metavar="TEXT", help="Another spelling of a missing cell, as -999.")
]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Whether the first row holds names.")]
SkipRows = Annotated[int | None, typer.Option("--skip-rows", metavar="N", min=0, help="Lines above the table.")]
Separator = Annotated[str | None, typer.Option("--separator", metavar="S", help="Between cells: ';', tab, space, ...")]
Decimal = Annotated[str | None, typer.Option("--decimal", metavar="MARK", help="Within numbers: '.' or ','.")]
TextEncoding = Annotated[str | None, typer.Option("--encoding", metavar="NAME", help="Of a text file, as cp1252.")]
Sheet = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="Of a workbook: a name, or a number.")]


def read_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's `locals()` that are reading options, and were given."""
    from wp_hw.data.read_options import ReadOptions

    return {field.name: value for field in fields(ReadOptions) if (value := arguments.get(field.name)) is not None}
