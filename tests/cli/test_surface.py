from pathlib import Path

import numpy as np
import pytest

from tests.cli.running import refused, wp_hw, write_rig


def test_it_draws_a_rig_that_gives_only_errors_and_closes_it():
    found = wp_hw("surface", "xor", "--backend", write_rig(), "--cycles", 2, "--points", 5, "--beta", 1, "--json").json
    assert (np.shape(found["profiles"]), np.shape(found["errors"])) == ((2, 5), (5, 5))
    assert Path(found["out"]).read_bytes().startswith(b"\x89PNG")
    assert np.loadtxt("closed.txt").tolist() == found["path"][-1]


def test_by_default_it_overwrites_nothing():
    Path("surface.png").write_bytes(b"mine")
    assert "surface-2.png" in wp_hw("surface", "and", "--points", 3).out
    assert Path("surface.png").read_bytes() == b"mine"


@pytest.mark.parametrize(("out", "cause"), [("plot.docx", ".png"), ("nowhere/plot.png", "must exist")])
def test_a_picture_that_cannot_be_saved_is_refused_before_the_device_opens(out, cause):
    assert cause in refused("surface", "xor", "--backend", write_rig(), "--out", out)
    assert not Path("closed.txt").exists()
