from contextlib import ExitStack

from firmware_sim.backends import launch
from tests.cli.running import refused, wp_hw, write_rig


def test_the_demo_learns_on_all_three_backends():
    outcome = wp_hw("demo")
    assert outcome.status == 0
    assert outcome.out.count("AND learned") == outcome.out.count("XOR learned") == 3
    assert outcome.out.count("1 1 |  1   0") == 3
    assert outcome.out.count("round trips") == 2


def test_the_demo_fails_when_a_table_is_not_learned():
    assert "XOR on simulator" in refused("demo", "--backend", "simulator", "--hidden", 0, "--epochs", 50)


def test_the_demo_runs_on_a_rig_that_gives_only_errors():
    assert wp_hw("demo", "--backend", write_rig()).status == 0


def test_a_board_keeps_layers_that_fit_and_is_followed_to_a_new_port():
    with ExitStack() as cleanup:
        port = launch(cleanup, "virtual", (2, 4, 1))
        first = wp_hw("train", "xor", "--backend", port, "--method", "spsa", "--epochs", 10, "--out", "run", "--json")
        assert first.json["layers"] == [2, 4, 1]
        assert wp_hw("train", "parity4", "--backend", port, "--epochs", 2, "--json").json["layers"] == [4, 6, 1]

        new_port = launch(cleanup, "virtual", (2, 4, 1))
        more = wp_hw("resume", "run", "--backend", new_port, "--epochs", 20, "--json").json
        assert more["epochs"] == 20
        assert more["bytes"] > 1.5 * first.json["bytes"]
        assert wp_hw("predict", "run", "xor").status == 0
