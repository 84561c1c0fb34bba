"""Compiles gateware into a program that has its UART on stdin and stdout."""

import os
import sys
from pathlib import Path

import wp_gateware
from firmware_sim.builds import cached_build, require_tools, run_tool
from wp_gateware.settings import Design, Timing
from wp_link import protocol

# The fastest line that the design takes, so that few cycles go on waiting for the wire.
TIMING = Timing(clock_hz=12e6, baud=3_000_000)

_HARNESS = Path(__file__).with_name("harness.cpp")
_PROGRAM = "board.exe" if os.name == "nt" else "board"


def compile_board(model: str, folder: Path) -> Path:
    """Build the program from the CXXRTL model of a `wp_gateware.top.Top` that was made with `TIMING`."""
    from wp_gateware.toolchain import cxxrtl_headers

    (folder / "design.h").write_text(model, encoding="utf-8")
    includes = ("-I", folder, "-I", cxxrtl_headers())
    defines = (f"-DCYCLES_PER_BIT={TIMING.cycles_per_bit}", "-DNDEBUG", "-DCXXRTL_NDEBUG")
    run_tool(["g++", "-std=c++14", "-O2", *defines, *includes, _HARNESS, "-o", _PROGRAM], folder)
    return folder / _PROGRAM


def standard_board(design: Design) -> Path:
    """The program for the fixed-point network, from the cache if it is there."""

    def build(folder: Path) -> None:
        require_tools("g++", install="sudo apt-get install g++")
        from wp_gateware.toolchain import cxxrtl
        from wp_gateware.top import standard_top

        print(f"Compiling the gateware for layers {'-'.join(map(str, design.layers))}, once...", file=sys.stderr)
        compile_board(cxxrtl(standard_top(design, TIMING), "top"), folder)

    gateware = sorted(Path(wp_gateware.__path__[0]).glob("*.py"))
    return (
        cached_build("fpga", [repr(design), *gateware, Path(protocol.__file__), Path(__file__), _HARNESS], build)
        / _PROGRAM
    )
