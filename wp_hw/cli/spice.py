"""`wp-hw spice`: copy out the example circuit."""

from pathlib import Path
from typing import Annotated

import typer

from wp_hw.errors import UsageError


def command(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the two files.")]) -> None:
    """Write an example netlist and its rig file, to edit."""
    from wp_hw.backends.spice import EXAMPLE_FOLDER

    copies = {folder / name: (EXAMPLE_FOLDER / name).read_bytes() for name in ("chip.cir", "chip.toml")}
    for path, content in copies.items():
        if path.exists() and path.read_bytes() != content:
            raise UsageError(f"{path} exists and differs from the example. Give another folder, or move it away.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in copies.items():
        path.write_bytes(content)
    print(f'Wrote chip.cir and chip.toml. Try: wp-hw train xor --backend "{folder / "chip.toml"}"')
