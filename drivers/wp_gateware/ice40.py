"""A bitstream for an iCE40 board of amaranth-boards."""

import importlib
import json
import math
import pkgutil
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import amaranth_boards
from amaranth import ClockDomain, DomainRenamer, Elaboratable, Module, ResetSignal, Signal
from amaranth.build import Attrs, Pins, Resource, Subsignal
from amaranth.lib import cdc, io, wiring
from amaranth.vendor import SiliconBluePlatform

from wp_gateware.errors import GatewareError
from wp_gateware.toolchain import run_yowasp

_FASTEST_CLOCK_HZ = 16e6


def find_board(name: str) -> SiliconBluePlatform:
    """The iCE40 board of that module name in amaranth-boards."""
    names = [module.name for module in pkgutil.iter_modules(amaranth_boards.__path__) if not module.ispkg]
    if name in names and (board := _ice40_board(name)):
        return board()
    raise GatewareError(
        f"amaranth-boards has no iCE40 board {name!r}. It has: {', '.join(filter(_ice40_board, names))}. "
        "For any other FPGA, write Verilog."
    )


def _ice40_board(name: str) -> type[SiliconBluePlatform] | None:
    module = importlib.import_module(f"amaranth_boards.{name}")
    platforms = (getattr(module, exported, None) for exported in getattr(module, "__all__", ()))
    return next((kind for kind in platforms if isinstance(kind, type) and issubclass(kind, SiliconBluePlatform)), None)


def clock_hz(board: SiliconBluePlatform) -> float:
    """The board's clock, halved until the design can keep up with it."""
    return board.default_clk_frequency / 2 ** _halvings(board)


def _halvings(board: SiliconBluePlatform) -> int:
    return max(0, math.ceil(math.log2(board.default_clk_frequency / _FASTEST_CLOCK_HZ)))


def _request_uart(board: SiliconBluePlatform, pins: Sequence[str] | None) -> Any:
    if pins is None:
        if ("uart", 0) not in board.resources:
            raise GatewareError(
                "this board has no serial port of its own. Name two pins for a USB adapter: --pins RX,TX"
            )
        return board.request("uart", 0, dir="-")
    if len(set(pins)) != 2 or len(pins) != 2 or not all(re.fullmatch(r"[A-Z]?[0-9]+", pin) for pin in pins):
        raise GatewareError(f"pins are two of the package's pin numbers, such as 6,9 or B10,B12, not {','.join(pins)}")
    clock = board.resources.get((board.default_clk, 0))
    if clock is not None and clock.ios[0].names[0] in pins:
        raise GatewareError(f"pin {clock.ios[0].names[0]} is the board's clock")
    rx, tx = Subsignal("rx", Pins(pins[0], dir="i"), Attrs(PULLUP=1)), Subsignal("tx", Pins(pins[1], dir="o"))
    board.add_resources([Resource("host_uart", 0, rx, tx)])
    return board.request("host_uart", 0, dir="-")


class _OnBoard(Elaboratable):
    def __init__(self, top: wiring.Component, uart: Any, board_id: int) -> None:
        self._top, self._uart, self._board_id = top, uart, board_id

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        top = self._top
        if halvings := _halvings(platform):
            divider = Signal(halvings, reset_less=True)
            m.domains.slow = slow = ClockDomain(local=True)
            m.d.sync += divider.eq(divider + 1)
            m.d.comb += slow.clk.eq(divider[-1])
            platform.add_clock_constraint(slow.clk, clock_hz(platform))
            m.submodules.reset = cdc.ResetSynchronizer(ResetSignal(), domain="slow")
        m.submodules.top = DomainRenamer("slow")(top) if halvings else top
        m.submodules.rx = rx = io.Buffer("i", self._uart.rx)
        m.submodules.tx = tx = io.Buffer("o", self._uart.tx)
        m.d.comb += [top.rx.eq(rx.i), tx.o.eq(top.tx), top.board_id.eq(self._board_id)]
        return m


@dataclass(frozen=True)
class Bitstream:
    """cells: (used, available) for each kind of cell, by nextpnr's names."""

    content: bytes
    top_frequency_hz: float
    cells: dict[str, tuple[int, int]]


def bitstream(
    top: wiring.Component, board: SiliconBluePlatform, board_id: int, pins: Sequence[str] | None = None
) -> Bitstream:
    """Place and route for `clock_hz(board)`. `pins` are the FPGA's receive and transmit pins, for another UART."""
    uart = _request_uart(board, pins)
    has_multipliers = board.device.startswith(("iCE40UP", "iCE5LP"))
    plan = board.prepare(_OnBoard(top, uart, board_id), "top", synth_opts="-dsp" if has_multipliers else "")
    package = board.package.lower() + board._nextpnr_package_options.get(board.device, "")

    with tempfile.TemporaryDirectory(prefix="wp_hw_") as scratch:
        folder = Path(scratch)
        plan.extract(folder)
        run_yowasp("yosys", "-q", "top.ys", folder=folder)
        device = (board._nextpnr_device_options[board.device], "--package", package)
        files = ("--json", "top.json", "--pcf", "top.pcf", "--asc", "top.asc", "--report", "report.json")
        try:
            run_yowasp("nextpnr-ice40", "--quiet", *device, *files, folder=folder)
        except GatewareError as failure:
            if "ICESTORM_" in str(failure):  # it ran out of some kind of cell
                raise GatewareError(f"the design does not fit the {board.device}: {failure}") from None
            raise
        run_yowasp("icepack", "top.asc", "top.bin", folder=folder)
        report = json.loads((folder / "report.json").read_text(encoding="utf-8"))
        return Bitstream(
            content=(folder / "top.bin").read_bytes(),
            top_frequency_hz=1e6 * min(clock["achieved"] for clock in report["fmax"].values()),
            cells={kind: (count["used"], count["available"]) for kind, count in report["utilization"].items()},
        )
