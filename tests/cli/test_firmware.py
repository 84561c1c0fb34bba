import re

import pytest

from wp_hw.cli.firmware import command
from wp_hw.errors import UsageError


@pytest.mark.parametrize(("sketch", "word"), [("bare", "wp_net_install"), ("analog", "SPI.begin")])
def test_the_folder_is_a_whole_sketch_named_as_the_ide_wants(tmp_path, sketch, word):
    folder = tmp_path / "lab" / "my_board"
    for _ in range(2):
        command(folder, sketch)
    assert word in (folder / "my_board.ino").read_text(encoding="ascii")
    included = {name for path in folder.iterdir() for name in re.findall(r'#include "(.+)"', path.read_text("ascii"))}
    assert included <= {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["board.ino", "wp_config.h", "Blink.ino"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    folder = tmp_path / "board"
    folder.mkdir()
    (folder / name).write_bytes(b"mine")
    with pytest.raises(UsageError, match=name):
        command(folder)
    assert [(path.name, path.read_bytes()) for path in folder.iterdir()] == [(name, b"mine")]


@pytest.mark.parametrize("name", ["my board", "-x", "réseau", "x" * 64])
def test_a_name_that_the_ide_refuses(tmp_path, name):
    with pytest.raises(UsageError, match="cannot open a sketch named"):
        command(tmp_path / name)
    assert not list(tmp_path.iterdir())
