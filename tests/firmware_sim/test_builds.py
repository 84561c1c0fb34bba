import sys

import pytest

from firmware_sim.builds import cached_build, require_tools, run_tool
from wp_hw.errors import UsageError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WP_HW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def writes(text):
    return lambda folder: (folder / "made").write_text(text, encoding="utf-8")


def made(folder):
    return (folder / "made").read_text(encoding="utf-8")


def test_a_build_is_reused_until_a_source_or_a_setting_changes(tmp_path):
    source = tmp_path / "source"
    source.write_bytes(b"one")
    assert made(cached_build("x", [source, "-O2"], writes("first"))) == "first"
    assert made(cached_build("x", [source, "-O2"], writes("second"))) == "first"
    assert made(cached_build("x", [source, "-O3"], writes("third"))) == "third"
    source.write_bytes(b"two")
    assert made(cached_build("x", [source, "-O2"], writes("fourth"))) == "fourth"


def test_the_loser_of_a_race_takes_the_winners_build(cache):
    def overtaken(folder):
        cached_build("x", [], writes("winner"))
        writes("loser")(folder)

    assert made(cached_build("x", [], overtaken)) == "winner"
    assert len(list(cache.iterdir())) == 1


def test_a_failed_build_is_quoted_and_leaves_nothing(cache):
    with pytest.raises(UsageError, match="no such header"):
        cached_build("x", [], lambda folder: run_tool([sys.executable, "-c", "exit('no such header')"], folder))
    assert not list(cache.iterdir())


def test_a_missing_tool_gives_the_install_line():
    with pytest.raises(UsageError, match=r"absent-cc\. Install it with: apt-get install cc"):
        require_tools("absent-cc", install="apt-get install cc")
