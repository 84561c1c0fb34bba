"""The shortest way to put (weight, code) pairs into WRITE and PROBE operations. No I/O."""

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple

from wp_link.framing import END, ESCAPE, wire_length
from wp_link.protocol import MAX_COUNT, OP_HEADER, PACKING, Form

_FIXED_BYTES = {Form.WORDS: 0, Form.BYTES: 0, Form.STEPS: 2, Form.PACKED: PACKING.size}
_LONGEST_STRIDE = 0x7F
_NEGATIVE = 0x80
_ESCAPED_DELTAS = struct.unpack("2b", END + ESCAPE)


class _Stretch(NamedTuple):
    """Entries that one operation can carry."""

    form: Form
    length: int
    entry_bits: int
    escapes: int = 0

    @property
    def size(self) -> int:
        return OP_HEADER.size + _FIXED_BYTES[self.form] + self.escapes + math.ceil(self.length * self.entry_bits / 8)


@dataclass(frozen=True)
class WeightList:
    """`deltas` are the moves from what the board holds, or None when that is unknown."""

    indices: list[int]
    codes: list[int]
    deltas: list[int] | None

    def __len__(self) -> int:
        return len(self.indices)

    def operation(self, opcode: int, start: int, most: int, room: int) -> tuple[bytes, int]:
        """One operation for at most `most` entries from `start`, in `room` wire bytes, and how many it took."""
        form, count, entry_bits, _ = self._cheapest(start, min(len(self), start + most, start + MAX_COUNT))
        while count > 0:
            encoded = self._encode(opcode, form, start, start + count)
            excess = wire_length(encoded) - room
            if excess <= 0:
                return encoded, count
            count -= max(1, 4 * excess // entry_bits) if entry_bits else count
        return b"", 0

    def size(self) -> int:
        """About how many bytes the whole list takes."""
        total = start = 0
        while start < len(self):
            stretch = self._cheapest(start, min(len(self), start + MAX_COUNT))
            total += stretch.size
            start += stretch.length
        return total

    def _cheapest(self, start: int, stop: int) -> _Stretch:
        """The form that costs least an entry, and how far it reaches."""
        indices, deltas = self.indices, self.deltas
        adjacent = start + 1
        while adjacent < stop and indices[adjacent] == indices[adjacent - 1] + 1:
            adjacent += 1
        stretches = [_Stretch(Form.WORDS, adjacent - start, 16)]
        if deltas is not None and (size := abs(deltas[start])) < 2**15:
            small = same = start
            while small < adjacent and -128 <= deltas[small] < 128:
                small += 1
            while same < adjacent and deltas[same] == deltas[start]:
                same += 1
            steps = start + 1
            while (
                steps < stop
                and abs(deltas[steps]) == size
                and 0 <= indices[steps] - indices[steps - 1] <= _LONGEST_STRIDE
            ):
                steps += 1
            stretches += [_Stretch(Form.STEPS, steps - start, 8), _Stretch(Form.PACKED, same - start, 0)]
            if small > start:
                escapes = sum(map(deltas[start:small].count, _ESCAPED_DELTAS))
                stretches.append(_Stretch(Form.BYTES, small - start, 8, escapes))
            if max(map(abs, deltas[start:adjacent])) < 2**15:
                stretches.append(_Stretch(Form.PACKED, adjacent - start, _packing(deltas[start:adjacent])[2]))
        # Each operation is also charged for the header of the one that has to follow it.
        return min(
            stretches, key=lambda each: (each.size + OP_HEADER.size * (start + each.length < stop)) / each.length
        )

    def _encode(self, opcode: int, form: Form, start: int, stop: int) -> bytes:
        header = OP_HEADER.pack(opcode + form, stop - start, self.indices[start])
        if form == Form.WORDS or self.deltas is None:
            return header + struct.pack(f"<{stop - start}h", *self.codes[start:stop])
        deltas, indices = self.deltas[start:stop], self.indices[start:stop]
        if form == Form.BYTES:
            return header + struct.pack(f"<{len(deltas)}b", *deltas)
        if form == Form.PACKED:
            return header + _packed(deltas)
        steps = zip(indices, [*indices[1:], indices[-1]], deltas, strict=True)
        entries = bytes(after - index | _NEGATIVE * (delta < 0) for index, after, delta in steps)
        return header + struct.pack("<h", abs(deltas[0])) + entries


def _packing(deltas: list[int]) -> tuple[int, int, int]:
    """The base, step and width that give every delta as `base + field * step`, with the fewest bits a field."""
    base = min(deltas)
    step = math.gcd(*(delta - base for delta in set(deltas))) or 1
    return base, step, ((max(deltas) - base) // step).bit_length()


def _packed(deltas: list[int]) -> bytes:
    base, step, width = _packing(deltas)
    fields, n_bits = 0, width * len(deltas)
    for delta in deltas:
        fields = fields << width | (delta - base) // step
    return PACKING.pack(base, step, width) + (fields << -n_bits % 8).to_bytes(math.ceil(n_bits / 8), "big")
