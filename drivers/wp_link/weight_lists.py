"""The shortest way to put (weight, code) pairs into WRITE and PROBE operations. No I/O."""

import struct
from dataclasses import dataclass

from wp_link.framing import END, ESCAPE, wire_length
from wp_link.protocol import MAX_COUNT, OP_HEADER, Form

_FIXED_BYTES = {Form.WORDS: 4, Form.BYTES: 4, Form.STEPS: 6, Form.SAME: 6}
_ENTRY_BYTES = {Form.WORDS: 2, Form.BYTES: 1, Form.STEPS: 1, Form.SAME: 0}
_LONGEST_STRIDE = 0x7F
_NEGATIVE = 0x80
_ESCAPED_DELTAS = struct.unpack("2b", END + ESCAPE)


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
        form, count = self._cheapest(start, min(len(self), start + most, start + MAX_COUNT))
        while count > 0:
            encoded = self._encode(opcode, form, start, start + count)
            excess = wire_length(encoded) - room
            if excess <= 0:
                return encoded, count
            if form == Form.SAME:
                break
            count -= max(1, excess // (2 * _ENTRY_BYTES[form]))
        return b"", 0

    def size(self) -> int:
        """About how many bytes the whole list takes."""
        total = start = 0
        while start < len(self):
            form, count = self._cheapest(start, min(len(self), start + MAX_COUNT))
            total += _FIXED_BYTES[form] + count * _ENTRY_BYTES[form]
            start += count
        return total

    def _cheapest(self, start: int, stop: int) -> tuple[Form, int]:
        """The form that costs least an entry, and how far it reaches."""
        indices, deltas = self.indices, self.deltas
        adjacent = start + 1
        while adjacent < stop and indices[adjacent] == indices[adjacent - 1] + 1:
            adjacent += 1
        ends, escapes = {Form.WORDS: adjacent}, {}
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
            ends |= {Form.BYTES: small, Form.STEPS: steps, Form.SAME: same}
            escapes[Form.BYTES] = sum(map(deltas[start:small].count, _ESCAPED_DELTAS))
        # Each operation is also charged for the header of the one that has to follow it.
        fixed = {
            form: _FIXED_BYTES[form] + escapes.get(form, 0) + OP_HEADER.size * (end < stop)
            for form, end in ends.items()
        }
        costs = (
            (fixed[form] / (end - start) + _ENTRY_BYTES[form], form, end) for form, end in ends.items() if end > start
        )
        _, form, end = min(costs)
        return form, end - start

    def _encode(self, opcode: int, form: Form, start: int, stop: int) -> bytes:
        header = OP_HEADER.pack(opcode + form, stop - start, self.indices[start])
        if form == Form.WORDS or self.deltas is None:
            return header + struct.pack(f"<{stop - start}h", *self.codes[start:stop])
        deltas, indices = self.deltas[start:stop], self.indices[start:stop]
        if form == Form.BYTES:
            return header + struct.pack(f"<{len(deltas)}b", *deltas)
        if form == Form.SAME:
            return header + struct.pack("<h", deltas[0])
        steps = zip(indices, [*indices[1:], indices[-1]], deltas, strict=True)
        entries = bytes(after - index | _NEGATIVE * (delta < 0) for index, after, delta in steps)
        return header + struct.pack("<h", abs(deltas[0])) + entries
