import numpy as np
import pytest

import wp_hw
from firmware_sim.backends import build
from firmware_sim.simulated_host import SimulatedHost
from tests.backends import conformance
from tests.boards import SumDevice, simulated
from tests.rigs import CORNERS, XOR


def virtual(layers=(4, 4, 3), wish=None, **options):
    return SimulatedHost({"COM3": build("virtual", layers, 1, **options)}).connect("COM3", wish)


@pytest.mark.parametrize("check", conformance.CHECKS)
@pytest.mark.parametrize(
    "options",
    [{"damage": 0.002}, {"max_request": 60, "max_reply": 6, "slots": 2, "noise": 0, "bits": 14}],
    ids=["noisy", "tiny"],
)
def test_conforms(check, options):
    check(lambda: virtual(**options), tolerance=2e-5)


def test_the_virtual_board_is_the_analog_chip():
    board, chip = virtual((2, 3, 1)), wp_hw.AnalogChip((2, 3, 1), seed=1)
    weights = chip.spec.grid.snap(np.linspace(-2, 2, 13))
    for device in board, chip:
        device.write_weights(weights)
        device.set_beta(1.5)
    np.testing.assert_allclose(*(each.read_errors(CORNERS, XOR.targets) for each in (board, chip)), atol=3e-3)
    np.testing.assert_allclose(*(each.read_outputs(CORNERS) for each in (board, chip)), atol=2e-4)


def test_training_leaves_the_board_holding_the_result():
    host = SimulatedHost({"COM3": build("virtual", (2, 3, 1))})
    result = wp_hw.train(host.connect("COM3"), XOR, "spsa", epochs=100)
    assert result.round_trips <= 101
    np.testing.assert_array_equal(host.connect("COM3").fetch_weights(), result.weights)


def test_layers_are_a_wish():
    assert virtual(wish=(2, 5, 1)).spec.layers == (2, 5, 1)
    assert virtual(wish=(2, 5, 1), fixed_layers=True).spec.layers == (4, 4, 3)
    with pytest.raises(wp_hw.DeviceError, match=r"cannot take layers 300-300-1.*65535"):
        virtual(wish=(300, 300, 1))


def test_kept_weights_outlive_a_power_cut_until_forgotten():
    host = SimulatedHost({"COM3": build("virtual", (2, 1))})
    board = host.connect("COM3")
    weights = board.spec.grid.snap(np.array([1.0, -2.0, 3.0]))
    board.write_weights(weights)
    for keep, expected in (True, weights), (False, np.zeros(3)):
        board.keep_weights(keep)
        host.cables["COM3"].reboot(host.time_s)
        board = host.connect("COM3")
        np.testing.assert_array_equal(board.fetch_weights(), expected)


def test_a_board_that_gives_errors_only():
    board = virtual(errors_only=True)
    assert not board.gives_outputs
    with pytest.raises(wp_hw.UsageError, match="errors only"):
        board.read_outputs(np.zeros((1, 4)))


def test_weights_with_an_offset_and_no_layers():
    device = SumDevice(layers=(), code_min=0, code_max=255, weight_unit=2 / 255, weight_offset=-1.0)
    board, _, _ = simulated(device)
    board.write_weights(board.spec.grid.snap(np.array([-1.0, 0.001, 5.0])))
    assert board.spec.layers is None
    assert device.weights == [0, 128, 255]


def test_no_reading_never_reaches_a_trainer():
    device = SumDevice()
    device.errors = lambda patterns, beta: [None] * len(patterns)
    with pytest.raises(wp_hw.DeviceError, match="NaN"):
        wp_hw.train(simulated(device)[0], XOR, "spsa", epochs=100)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.zeros((1, 3)), "shape"),
        (np.zeros(4), "shape"),
        (np.full((1, 4), 200), "Scale"),
        (np.full((1, 4), np.nan), "nan"),
    ],
)
def test_patterns_that_cannot_travel_are_refused(inputs, message):
    with pytest.raises(wp_hw.UsageError, match=message):
        virtual().read_error(inputs, np.zeros((1, 3)))


def test_a_closed_board_stays_closed():
    with virtual() as board:
        board.close()
    with pytest.raises(wp_hw.UsageError, match="closed"):
        board.fetch_weights()
