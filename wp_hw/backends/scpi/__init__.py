"""Bench instruments as a network, described by a TOML file with `kind = "scpi"`."""

from pathlib import Path
from typing import Any

from wp_hw.backends.scpi.description import describe
from wp_hw.backends.scpi.rig import ErrorRig, OutputRig, ScpiRig


def open_rig(table: dict[str, Any], folder: Path, seed: int) -> ScpiRig:
    """Check the whole description, then connect to its instruments and start them up."""
    description = describe(table)
    return OutputRig(description) if description.outputs else ErrorRig(description)
