"""The numbers and layouts of docs/protocol.md. No I/O."""

import struct
from dataclasses import astuple, dataclass
from enum import IntEnum, IntFlag
from typing import Any

VERSION = 1
REPLY = 0x80
MAX_DEPTH = 8
MAX_COUNT = 255
BETA_UNIT = 1 / 256
NO_BOARD_ID = bytes(8)
SET_UP_SESSION = 1  # of a tool that gives a board its layers and leaves; like 0, it is no host's

OP_HEADER = struct.Struct("<BBH")
PACKING = struct.Struct("<hHB")  # the base, step and width of a PACKED list

READING_BYTES = 3
SHIFT_BITS = 5
NO_READING_SHIFT = 31
_MANTISSA_LIMIT = 1 << 18


class Kind(IntEnum):
    HELLO = 1
    OPEN = 2
    RUN = 3
    REPEAT = 4


class Status(IntEnum):
    OK = 0
    DAMAGED = 1
    NO_SESSION = 2
    UNSEEN = 3
    BAD_REQUEST = 4
    UNSUPPORTED = 5
    DEVICE_FAULT = 6


class Op(IntEnum):
    STORE = 0x01
    ROWS = 0x02
    READ = 0x03
    FETCH = 0x04
    BETA = 0x05
    KEEP = 0x06
    SAFE = 0x07
    WRITE = 0x10
    PROBE = 0x20


class Form(IntEnum):
    """How WRITE and PROBE list their weights; added to the opcode."""

    WORDS = 0
    BYTES = 1
    STEPS = 2
    PACKED = 3


class Report(IntEnum):
    """What one measurement puts in the reply."""

    SUM = 0
    EACH = 1
    OUTPUTS = 2


class Ability(IntFlag):
    OUTPUTS = 1
    BETA = 2
    LAYERS = 4
    KEEP = 8


_DESCRIPTION = struct.Struct(f"<BB8s16s6HBB6h5f2I{MAX_DEPTH}H")
DESCRIPTION_BYTES = _DESCRIPTION.size


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a board says about itself. Fields are in the order in which they travel."""

    version: int = VERSION
    abilities: Ability
    board_id: bytes
    name: str
    max_request: int
    max_reply: int
    max_weights: int
    n_weights: int
    n_inputs: int
    n_outputs: int
    slots: int
    code_min: int
    code_max: int
    input_min: int
    input_max: int
    output_min: int
    output_max: int
    weight_unit: float
    weight_offset: float = 0.0
    input_unit: float
    output_unit: float
    error_unit: float
    presentation_ns: int
    write_ns: int
    layers: tuple[int, ...]

    def encode(self) -> bytes:
        values = astuple(self)
        padded = (*self.layers, *[0] * (MAX_DEPTH - len(self.layers)))
        name = self.name.encode("ascii")
        return _DESCRIPTION.pack(*values[:3], name, *values[4:11], len(self.layers), *values[11:-1], *padded)

    @classmethod
    def decode(cls, data: bytes) -> "Description":
        version, abilities, board_id, name, *rest = _DESCRIPTION.unpack_from(data)
        depth = rest.pop(7)
        text = name.rstrip(b"\0").decode("ascii", "replace")
        values: tuple[Any, ...] = (
            version,
            Ability(abilities),
            board_id,
            text,
            *rest[:-MAX_DEPTH],
            tuple(rest[-MAX_DEPTH:][:depth]),
        )
        return cls(**dict(zip(cls.__dataclass_fields__, values, strict=True)))


def pack_reading(value: int | None) -> bytes:
    """An error or a sum of errors, in error units, as a 19-bit mantissa and a shift. None is no reading."""
    if value is not None:
        shift = max(0, (~value if value < 0 else value).bit_length() - _MANTISSA_LIMIT.bit_length() + 1)
        if shift < NO_READING_SHIFT:
            return ((value >> shift) << SHIFT_BITS | shift).to_bytes(READING_BYTES, "little", signed=True)
    return NO_READING_SHIFT.to_bytes(READING_BYTES, "little")
