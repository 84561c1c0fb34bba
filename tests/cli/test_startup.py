import subprocess
import sys

import pytest

from tests.cli.running import wp_hw

LISTING = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from wp_hw.cli import main; main()"
HEAVY = {"pandas", "sklearn", "matplotlib", "pyvisa", "rich", "jinja2", "scipy.linalg", "scipy.stats"}


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", HEAVY | {"numpy", "pydantic"}), ("ports", HEAVY | {"numpy"}), ("train xor", HEAVY)],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    assert wp_hw(*arguments.split()).status == 0  # compiling needs more, so it is done here
    printed = subprocess.check_output([sys.executable, "-c", LISTING, *arguments.split()], encoding="utf-8")
    imported = unwanted & set(printed.splitlines()[-1].split())
    assert not imported
