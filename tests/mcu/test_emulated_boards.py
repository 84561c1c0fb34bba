"""The firmware binaries behind real ports, driven by the unmodified driver."""

import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import wp_hw
from firmware_sim import cortex_m
from firmware_sim.backends import build, launch, open_cortex_m, open_uno
from firmware_sim.cable import Cable, Faults
from firmware_sim.serving import Server
from firmware_sim.uno import build as uno_build
from tests.backends import conformance
from tests.backends.loopback_bench import wait_until
from tests.cli import running
from tests.mcu.talking import skip_without, truth_table
from tests.rigs import AND, XOR
from wp_hw.errors import UsageError

pytestmark = pytest.mark.toolchain

OPENERS = {"uno": open_uno, "cortex-m": open_cortex_m, "chip": partial(open_uno, sketch="analog")}
BARE = ["uno", "cortex-m"]


@pytest.fixture(autouse=True)
def toolchains():
    skip_without(uno_build.require_toolchain)
    skip_without(cortex_m.require_toolchain)


def accuracy(board, data):
    outputs = board.read_outputs(data.inputs)
    if outputs.shape[1] == 1:
        return (np.sign(outputs) == np.sign(data.targets)).mean()
    return (outputs.argmax(axis=1) == data.targets.argmax(axis=1)).mean()


def iris():
    from sklearn.datasets import load_iris

    features, classes = load_iris(return_X_y=True)
    return wp_hw.Dataset(
        2 * (features - features.min(0)) / np.ptp(features, axis=0) - 1, 1.8 * np.eye(3)[classes] - 0.9
    )


@pytest.mark.parametrize("name", BARE)
def test_conforms(name):
    conformance.check_all(lambda: OPENERS[name]((4, 5, 3)), tolerance=1e-4, rows=40)


@pytest.mark.parametrize("name", OPENERS)
def test_learns_and_and_xor(name):
    with OPENERS[name]((2, 3, 1)) as board:
        for method in ("ng-mixed", "auto"):
            for data in (AND, XOR):
                wp_hw.train(board, data, method, epochs=1500, callback=lambda progress: progress.error < 0.02)
                assert accuracy(board, data) == 1, method


@pytest.mark.parametrize("address", ["{}", "ASRL{}::INSTR"])
def test_the_uno_learns_iris_through_pyserial_and_pyvisa(address):
    data = iris()
    with ExitStack() as cleanup, wp_hw.connect(address.format(launch(cleanup, "uno", (4, 4, 3)))) as board:
        wp_hw.train(board, data, epochs=60)
        assert accuracy(board, data) >= 0.95


@pytest.mark.parametrize("name", BARE)
def test_a_damaging_cable_and_reboots_do_not_change_a_run(name):
    results, counters = [], []
    for faults in ({}, {"damage": 1 / 500, "boot_garbage": 40, "reboot_every": 2500}):
        with OPENERS[name]((2, 4, 1), **faults) as board:
            results.append(wp_hw.train(board, XOR, "ng-mixed", epochs=1200))
            counters.append(board.link_counters())
    np.testing.assert_array_equal(results[0].weights, results[1].weights)
    assert counters[1]["damaged_frames"] > 3
    assert counters[1]["reboots"] > 0


@pytest.mark.parametrize("name", BARE)
def test_wp_hw_check_passes(name):
    outcome = running.wp_hw("check", name)
    assert outcome.status == 0, outcome.out + outcome.err


@pytest.mark.parametrize("name", BARE)
def test_a_seed_is_a_board(name):
    identities = []
    for seed in (1, 1, 2):
        with OPENERS[name](None, seed) as board:
            identities.append(board.description.board_id)
    assert identities[0] == identities[1] != identities[2]


@pytest.mark.parametrize("name", BARE)
def test_layers_that_do_not_fit_are_refused(name):
    with pytest.raises(UsageError, match="no room for layers 100-100-1"):
        build(name, (100, 100, 1))


@pytest.mark.parametrize(("name", "package"), [("uno", "gcc-avr"), ("cortex-m", "qemu-system-arm")])
def test_a_missing_toolchain_gives_the_install_line(name, package, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match=f"sudo apt-get install .*{package}"):
        build(name)


def test_qemu_does_not_outlive_a_killed_parent():
    script = (
        "from firmware_sim.cortex_m import start; board = start(None, 0); print(board.process.pid, flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        command_line = Path(f"/proc/{int(parent.stdout.readline())}/cmdline")
        assert b"qemu" in command_line.read_bytes()
        parent.kill()

    def is_gone():
        try:
            return not command_line.read_bytes()
        except OSError:
            return True

    wait_until(is_gone)


def test_from_the_command_line_to_a_board_that_runs_alone(tmp_path):
    with closing(build("uno").board) as board:
        server = Server(Cable(board, Faults()))
        serving = threading.Thread(target=server.serve)
        serving.start()
        try:
            assert running.wp_hw("train", "xor", "--backend", server.address, "--out", tmp_path / "xor").status == 0
            assert "is no board" in running.refused("keep", tmp_path / "xor", "--backend", "simulator")
            assert running.wp_hw("keep", tmp_path / "xor").status == 0
        finally:
            server.stopping.set()
            serving.join()
        board.reboot()
        assert truth_table(board.uno) == [False, True, True, False]
