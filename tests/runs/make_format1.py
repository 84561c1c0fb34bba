"""python -m tests.runs.make_format1: writes the run folders that test_format1.py opens.

Once a release has shipped, its folders must stay as they are: they stand for the runs that its users have kept.
"""

import shutil
from pathlib import Path

from wp_hw.cli import main

FOLDER = Path(__file__).with_name("format1")
EPOCHS = {"ng-mixed": 60, "auto": 12}


def make() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    for method, epochs in EPOCHS.items():
        folder = FOLDER / method
        arguments = f"train xor --backend analog --method {method} --epochs {epochs} --out".split()
        try:
            main([*arguments, str(folder)])
        except SystemExit as ending:
            if ending.code:
                raise
        (folder / ".lock").unlink()
        (folder / "checkpoint-previous.npz").unlink(missing_ok=True)


if __name__ == "__main__":
    make()
