"""Frames on the wire: a header, a body and a CRC-32, between SLIP delimiters. No I/O."""

import struct
import zlib
from dataclasses import dataclass

END = b"\xc0"
ESCAPE = b"\xdb"
_ESCAPED_END = b"\xdb\xdc"
_ESCAPED_ESCAPE = b"\xdb\xdd"

_HEADER = struct.Struct("<BBH")
_CRC_BYTES = 4
_CRC_RESIDUE = 0x2144DF1C
SHORTEST_FRAME = _HEADER.size + _CRC_BYTES
# Two delimiters and the kind; every other byte of the header and the CRC may need an escape.
WORST_OVERHEAD = 3 + 2 * (SHORTEST_FRAME - 1)


@dataclass(frozen=True, slots=True)
class Frame:
    kind: int
    request_id: int
    session: int
    body: bytes = b""

    def encode(self) -> bytes:
        plain = _HEADER.pack(self.kind, self.request_id, self.session) + self.body
        plain += zlib.crc32(plain).to_bytes(_CRC_BYTES, "little")
        return END + plain.replace(ESCAPE, _ESCAPED_ESCAPE).replace(END, _ESCAPED_END) + END

    def __str__(self) -> str:
        return f"kind {self.kind:02x} id {self.request_id:02x} session {self.session:04x}: {self.body.hex(' ')}"


@dataclass(frozen=True, slots=True)
class Noise:
    """Bytes before a delimiter that are no frame, unescaped. Only the start of a long run is kept."""

    data: bytes

    def __str__(self) -> str:
        return f"noise: {self.data.hex(' ')}"


def wire_length(data: bytes) -> int:
    """How many bytes `data` takes inside a frame."""
    return len(data) + data.count(END) + data.count(ESCAPE)


class Deframer:
    """Bytes in, frames and noise out, in bounded memory."""

    def __init__(self, longest_frame: int) -> None:
        self.longest_frame = longest_frame
        self.unfinished = b""

    def feed(self, data: bytes) -> list[Frame | Noise]:
        *finished, unfinished = (self.unfinished + data).split(END)
        # Escapes at most double a frame, so what is cut here is still too long to pass for one.
        self.unfinished = unfinished[: 2 * self.longest_frame + 2]
        return [self._decode(escaped[: 2 * self.longest_frame + 2]) for escaped in finished if escaped]

    def _decode(self, escaped: bytes) -> Frame | Noise:
        plain = escaped.replace(_ESCAPED_END, END).replace(_ESCAPED_ESCAPE, ESCAPE)
        if not SHORTEST_FRAME <= len(plain) <= self.longest_frame or zlib.crc32(plain) != _CRC_RESIDUE:
            return Noise(plain)
        kind, request_id, session = _HEADER.unpack_from(plain)
        return Frame(kind, request_id, session, plain[_HEADER.size : -_CRC_BYTES])
