"""The simulated FPGA through a serial port and the ordinary board driver."""

import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

pytest.importorskip("amaranth", reason='pip install "wp_hw[fpga]"')

import wp_hw
from firmware_sim.backends import build, open_fpga
from firmware_sim.fpga.build import standard_board
from tests.backends import conformance
from tests.rigs import AND, XOR
from wp_gateware.settings import Design
from wp_hw import data

pytestmark = [pytest.mark.toolchain, pytest.mark.skipif(not shutil.which("g++"), reason="sudo apt-get install g++")]


@pytest.fixture(scope="module")
def board():
    with open_fpga((2, 3, 1)) as board:
        yield board


def test_conformance():
    conformance.check_all(partial(open_fpga, (4, 4, 3)), tolerance=1e-12)


@pytest.mark.parametrize("method", ["ng-mixed", "auto"])
@pytest.mark.parametrize("table", [AND, XOR], ids=["and", "xor"])
def test_it_learns_truth_tables(board, table, method):
    wp_hw.train(board, table, method, epochs=10_000)
    assert np.abs(board.read_outputs(table.inputs) - table.targets).max() < 0.5


@pytest.mark.parametrize(("method", "epochs"), [("ng-mixed", 3000), ("auto", 100)])
def test_it_learns_iris(method, epochs):
    table = data.load("iris")
    with open_fpga((4, 4, 3)) as board:
        iris = data.Encoding.fit(table).dataset(table, board.spec)
        wp_hw.train(board, iris, method, epochs=epochs)
        assert np.mean(board.read_outputs(iris.inputs).argmax(axis=1) == iris.targets.argmax(axis=1)) >= 0.95


@pytest.mark.parametrize(
    ("faults", "counter"),
    [
        ({"damage": 0.002}, "retries"),
        ({"reboot_every": 3000, "boot_garbage": 50}, "reboots"),
        ({"unplug_every": 5000, "unplug_s": 0.2}, "reconnects"),
    ],
)
def test_a_faulty_cable_changes_no_weight(board, faults, counter):
    clean = wp_hw.train(board, XOR, "ng-mixed", epochs=1000)
    with open_fpga((2, 3, 1), **faults) as troubled:
        np.testing.assert_array_equal(wp_hw.train(troubled, XOR, "ng-mixed", epochs=1000).weights, clean.weights)
        np.testing.assert_array_equal(troubled.fetch_weights(), clean.weights)
        assert troubled.link_counters()[counter] > 0


def test_the_program_ends_with_its_input():
    assert subprocess.run([standard_board(Design((2, 3, 1))), "1"], input=b"", timeout=60).returncode == 0


def test_a_missing_compiler_gives_the_install_line(monkeypatch, tmp_path):
    monkeypatch.setenv("WP_HW_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(wp_hw.UsageError, match=r"apt-get install g\+\+"):
        build("fpga")
