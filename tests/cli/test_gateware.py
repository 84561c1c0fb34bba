import re

import pytest

from wp_hw.cli import main


@pytest.fixture
def gateware(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder: (exit status, all that it printed)."""
    pytest.importorskip("amaranth", reason='pip install "wp_hw[fpga]"')
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["gateware", *arguments])
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.toolchain
def test_4_4_3_meets_timing_on_the_icebreakers_up5k(gateware, tmp_path):
    status, printed = gateware("new folder/iris.bin", "--layers", "4,4,3")
    assert status == 0, printed
    assert "iCE40UP5K" in printed
    assert float(re.search(r"top frequency: (\S+) MHz; the clock is 12 MHz", printed)[1]) > 12
    bitstream = (tmp_path / "new folder" / "iris.bin").read_bytes()
    assert b"\x7e\xaa\x99\x7e" in bitstream[:100]  # the iCE40's synchronisation word
    assert len(bitstream) > 100_000


@pytest.mark.toolchain
@pytest.mark.parametrize(("options", "module"), [([], "wp_top"), (["--core-only"], "wp_core")])
def test_verilog_has_the_documented_ports(gateware, tmp_path, options, module):
    assert gateware("out.v", "--clock-mhz", "50", *options)[0] == 0
    ports = re.search(rf"module {module}\((.*?)\);", (tmp_path / "out.v").read_text(encoding="utf-8"), re.DOTALL)[1]
    ports = {port.strip() for port in ports.split(",")}
    assert {"clk", "rst", "rx", "tx", "busy", "board_id"} <= ports
    assert ({"network__weights__payload", "network__outputs__valid", "network__safe"} <= ports) == bool(options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out"], "ends in .v for Verilog or .bin"),
        (["out.v", "--layers", "2,x"], "--layers takes sizes"),
        (["out.v", "--bits", "20"], "3 to 16 bits"),
        (["out.v", "--clock-mhz", "0.1"], "cannot make 115200 baud"),
        (["out.bin", "--core-only"], "are for Verilog"),
        (["out.bin", "--board", "arty_a7"], "It has: blackice, .*icebreaker"),
        (["out.bin", "--board", "tinyfpga_bx"], "no serial port of its own"),
        (["out.bin", "--pins", "6"], "two of the package's pin numbers"),
        (["out.bin", "--pins", "6,35"], "pin 35 is the board's clock"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(gateware, tmp_path, arguments, message):
    status, printed = gateware(*arguments)
    assert status == 1
    assert re.search(message, printed)
    assert not list(tmp_path.iterdir())


def test_a_file_is_not_replaced_unasked(gateware, tmp_path):
    (tmp_path / "top.v").write_bytes(b"mine")
    assert "--force" in gateware("top.v")[1]
    assert (tmp_path / "top.v").read_bytes() == b"mine"
