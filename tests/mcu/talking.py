"""Requests for the C core, and the core itself built for the host with ASan and UBSan."""

import struct
import subprocess
from pathlib import Path

import pytest
import wp_mcu

from firmware_sim.builds import cached_build, require_tools, run_tool
from tests.rigs import CORNERS
from wp_hw.errors import UsageError
from wp_link.framing import Deframer, Frame
from wp_link.protocol import OP_HEADER, Kind, Op

A_SECOND, REBOOT = b"\xdbT\xc0", b"\xdbR\xc0"
VECTOR_SIZES = ("-DWP_MEMORY_WORDS=15", "-DWP_MAX_REQUEST=64", "-DWP_MAX_REPLY=48")
UNO_SIZES = ("-DWP_MEMORY_WORDS=288", "-DWP_MAX_REQUEST=128", "-DWP_MAX_REPLY=240")
_FLAGS = (
    *("-std=c99", "-O1", "-g", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"),
    *("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
)


def skip_without(require_toolchain):
    try:
        require_toolchain()
    except UsageError as missing:
        pytest.skip(str(missing))


def talk(device, wire, sizes=UNO_SIZES):
    """What a newly powered board sends in answer to `wire`, and the calls that it logs."""
    skip_without(lambda: require_tools("gcc", install="sudo apt-get install gcc libc6-dev"))
    files = [*wp_mcu.core_files(), Path(__file__).with_name("host_board.c")]
    command = ["gcc", *_FLAGS, *sizes, f"-I{wp_mcu.FOLDER / 'src'}", *(path for path in files if path.suffix == ".c")]
    folder = cached_build("host", [*files, *_FLAGS, *sizes], lambda folder: run_tool(command, folder))
    done = subprocess.run(
        [folder / "a.out", device], input=wire, capture_output=True, check=False, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert done.returncode == 0, done.stderr[-3000:].decode()
    return done.stdout, done.stderr.decode().strip()


def frames(wire):
    return Deframer(4096).feed(wire)


def hello():
    return Frame(Kind.HELLO, 0, 1).encode()


def opening(layers=(), offered=b"an ID..."):
    return Frame(Kind.OPEN, 0, 1, offered + struct.pack(f"<B{len(layers)}H", len(layers), *layers)).encode()


def runs(*bodies, first_id=1):
    return b"".join(Frame(Kind.RUN, k % 256, 1, body).encode() for k, body in enumerate(bodies, first_id))


def op(opcode, argument=0, words=()):
    return OP_HEADER.pack(opcode, len(words), argument) + struct.pack(f"<{len(words)}h", *words)


def rows(report, *runs):
    return OP_HEADER.pack(Op.ROWS, len(runs), report) + bytes(value for run in runs for value in run)


def reading(data):
    packed = int.from_bytes(data[:3], "little", signed=True)
    return None if packed & 31 == 31 else packed >> 5 << (packed & 31)


def truth_table(uno):
    """Whether the LED is lit, for each setting of the two switches."""
    lit = []
    for corner in CORNERS:
        for pin, value in zip((2, 3), corner, strict=True):
            uno.set_pin(pin, high=bool(value < 0))
        uno.run(0.01)
        lit.append(uno.led)
    return lit


def random_operation(rng, n_weights, n_words, n_slots, largest=2**15 - 1):
    """Mostly valid, with counts and indices that now and then go just past the end."""
    kind = rng.choice([Op.STORE, Op.ROWS, Op.READ, Op.FETCH, Op.BETA, Op.SAFE, Op.WRITE, Op.WRITE, Op.PROBE, Op.PROBE])
    count = rng.choice([1, 1, 2, 3, 4])
    if kind == Op.STORE:
        return op(kind, rng.randrange(n_words), [rng.randint(-largest, largest) for _ in range(count)])
    if kind == Op.ROWS:
        return rows(rng.randrange(3), *[(rng.randrange(n_slots), rng.choice([1, 1, 1, 2])) for _ in range(count % 3)])
    if kind in (Op.WRITE, Op.PROBE):
        form = rng.randrange(4)
        size = struct.pack("<h", rng.choice([rng.randint(-300, 300), 32767, -32768]))
        steps = bytes(rng.choice([0, 1, 2, 0x80, 0x81]) for _ in range(count))
        step, width = rng.choice([1, 7, 40_000]), rng.choice([0, 1, 3, 8, 11, 17])
        packed = size + struct.pack("<HB", step, width) + rng.randbytes((count * width + 7) // 8)
        entries = [rng.randbytes(2 * count), rng.randbytes(count), size + steps, packed][form]
        return OP_HEADER.pack(kind + form, count, rng.randrange(n_weights)) + entries
    if kind == Op.FETCH:
        return OP_HEADER.pack(kind, count, rng.randrange(n_weights))
    return op(kind, rng.choice([0, 0, 300]) * (kind == Op.BETA))
