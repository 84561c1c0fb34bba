import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

import wp_hw
from firmware_sim import backends
from firmware_sim.cable import Cable, Faults
from firmware_sim.endpoints import ChildBoard, LocalBoard
from firmware_sim.simulated_host import SimulatedHost
from tests.rigs import CORNERS


def test_the_process_is_the_same_board_each_time_and_serves_one_client_after_another():
    def outputs(board):
        with board:
            board.write_weights(np.ones(9))
            return board.device_identity(), board.read_outputs(CORNERS).tolist()

    twin = SimulatedHost({"COM3": backends.build("virtual", (2, 2, 1), 7, bits=5)})
    with ExitStack() as cleanup:
        address = backends.launch(cleanup, "virtual", (2, 2, 1), 7, bits=5)
        for _ in range(2):
            assert outputs(wp_hw.connect(address)) == outputs(twin.connect("COM3"))


def test_closing_the_backend_stops_its_process():
    with backends.open_virtual((2, 2, 1), 0, socket=True, latency_ms=1) as board:
        assert board.link.address.startswith("socket://127.0.0.1:")
    with pytest.raises(wp_hw.DeviceError, match="cannot open"):
        wp_hw.connect(board.link.address)


def test_a_mistake_in_the_process_is_reported_in_its_words():
    with pytest.raises(wp_hw.UsageError, match=r"^there is no simulated board 'due'"), ExitStack() as cleanup:
        backends.launch(cleanup, "due")


def test_an_unknown_option_lists_the_known():
    with pytest.raises(wp_hw.UsageError, match=r"slots.*noise.*damage"):
        backends.build("virtual", colour=1)


@pytest.mark.skipif(sys.platform == "win32", reason="emulators are served on POSIX only")
def test_a_child_board_restarts_and_its_death_is_reported():
    board = ChildBoard(["head", "-c", "2"])
    first = board.process.pid
    board.reboot()
    assert board.process.pid != first
    heard = board.feed(b"hi")
    with pytest.raises(wp_hw.DeviceError, match="stopped"):
        while True:
            heard += board.feed(b"")
            time.sleep(0.01)
    board.close()
    assert heard == b"hi"


def echoing(**faults):
    return Cable(LocalBoard(bytes, list), Faults(**faults), seed=3)


def test_the_cable_paces_bytes_and_holds_a_part_of_a_packet():
    cable = echoing(baud=10_000, latency_ms=16)
    cable.send(bytes(70), 0.0)
    assert [len(cable.receive(ms / 1000)) for ms in (70 + 61, 70 + 63, 70 + 62 + 15, 70 + 62 + 17)] == [0, 62, 0, 8]


def test_damage_has_its_rate_and_follows_the_seed_however_bytes_are_grouped():
    whole, pieces = echoing(damage=0.002), echoing(damage=0.002)
    whole.send(bytes(200_000), 0.0)
    for _ in range(2000):
        pieces.send(bytes(100), 0.0)
    assert whole.receive(0.0) == pieces.receive(0.0) != bytes(200_000)
    assert [whole.out.n_damaged, whole.back.n_damaged] == pytest.approx([400, 400], abs=70)
