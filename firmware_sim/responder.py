"""The board's end of docs/protocol.md, in Python: bytes in, bytes out, with a `Device` behind it."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from wp_link.framing import SHORTEST_FRAME, Deframer, Frame, Noise
from wp_link.protocol import (
    MAX_DEPTH,
    NO_BOARD_ID,
    OP_HEADER,
    PACKING,
    REPLY,
    Ability,
    Description,
    Form,
    Kind,
    Op,
    Report,
    Status,
    pack_reading,
)


class Device(Protocol):
    """What the protocol drives. Every number is a code, in the units of the description."""

    description: Description

    def set_layers(self, layers: tuple[int, ...]) -> bool:
        """Take these layers and update `description`, or return false."""

    def set_weight(self, index: int, code: int) -> None: ...

    def errors(self, patterns: Sequence[Sequence[int]], beta: int) -> Sequence[int | None]:
        """One error a pattern; a pattern is its inputs and then its targets."""

    def outputs(self, patterns: Sequence[Sequence[int]]) -> Sequence[int]:
        """Every pattern's outputs, one pattern after another."""

    def make_safe(self) -> None: ...


class _Refused(Exception):
    """Ends a request with the status in `args[0]`."""


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def take(self, layout: str) -> tuple[int, ...]:
        try:
            values = struct.unpack_from(layout, self.data, self.position)
        except struct.error:
            raise _Refused(Status.BAD_REQUEST) from None
        self.position += struct.calcsize(layout)
        return values


class Responder:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.stored_weights: list[int] | None = None
        self.reboot()

    def reboot(self) -> None:
        """Forget all that a power cut would take."""
        self._deframer = Deframer(self.device.description.max_request)
        self._session = self._beta = 0
        self._kept: Frame | None = None
        self._clear_memory()

    def receive(self, data: bytes) -> bytes:
        """The bytes that the board sends in answer to `data`."""
        replies = (self._answer(event) for event in self._deframer.feed(data))
        return b"".join(reply.encode() for reply in replies if reply is not None)

    def _clear_memory(self) -> None:
        about = self.device.description
        self._words = [0] * (about.slots * (about.n_inputs + about.n_outputs))
        self.weights = list(self.stored_weights or [self._clamped(0)] * about.n_weights)
        self._apply_weights()

    def _apply_weights(self) -> None:
        for index, code in enumerate(self.weights):
            self.device.set_weight(index, code)
        self._safe = False

    def _clamped(self, code: int) -> int:
        about = self.device.description
        return min(max(code, about.code_min), about.code_max)

    def _answer(self, request: Frame | Noise) -> Frame | None:
        if isinstance(request, Noise):
            return _reply(Frame(0, 0, 0), Status.DAMAGED) if len(request.data) >= SHORTEST_FRAME else None
        if request.kind & REPLY:
            return None
        if request.kind == Kind.HELLO:
            about = self.device.description.encode()
            return _reply(request, Status.OK, struct.pack("<H", self._session) + about + request.body)
        if request.kind == Kind.OPEN:
            return _reply(request, self._open(request))
        if request.kind not in (Kind.RUN, Kind.REPEAT):
            return _reply(request, Status.UNSUPPORTED)
        if not self._session or request.session != self._session:
            return _reply(request, Status.NO_SESSION)
        if self._kept is None or self._kept.request_id != request.request_id:
            if request.kind == Kind.REPEAT:
                return _reply(request, Status.UNSEEN)
            self._kept = self._run(request)
        return self._kept

    def _open(self, request: Frame) -> Status:
        body, device = request.body, self.device
        if not request.session or len(body) < 9 or body[8] > MAX_DEPTH or len(body) != 9 + 2 * body[8]:
            return Status.BAD_REQUEST
        layers = struct.unpack_from(f"<{body[8]}H", body, 9)
        if layers and layers != device.description.layers:
            if not device.set_layers(layers):
                return Status.UNSUPPORTED
            self.stored_weights = None
            self._clear_memory()
        if device.description.board_id == NO_BOARD_ID:
            device.description = replace(device.description, board_id=body[:8])
        self._session, self._beta, self._kept = request.session, 0, None
        return Status.OK

    def _run(self, request: Frame) -> Frame:
        if self._safe:
            self._apply_weights()
        reader = _Reader(request.body)
        self._data = bytearray()
        self._patterns: list[list[int]] = []
        try:
            while reader.position < len(request.body):
                self._operate(reader, *reader.take(OP_HEADER.format))
        except _Refused as refusal:
            return _reply(request, refusal.args[0], bytes(self._data))
        return _reply(request, Status.OK, bytes(self._data))

    def _operate(self, reader: _Reader, opcode: int, count: int, argument: int) -> None:
        if opcode & ~3 == Op.WRITE:
            for index, code in self._entries(reader, opcode & 3, count, argument):
                self.weights[index] = code
                self.device.set_weight(index, code)
        elif opcode & ~3 == Op.PROBE:
            for index, code in self._entries(reader, opcode & 3, count, argument):
                self.device.set_weight(index, code)
                try:
                    self._measure()
                finally:
                    self.device.set_weight(index, self.weights[index])
        elif opcode == Op.STORE:
            _require(argument + count <= len(self._words))
            self._words[argument : argument + count] = reader.take(f"<{count}h")
        elif opcode == Op.ROWS:
            self._select(reader.take(f"<{2 * count}B"), argument)
        elif opcode == Op.READ:
            self._measure()
        elif opcode == Op.FETCH:
            _require(argument + count <= len(self.weights))
            self._emit(struct.pack(f"<{count}h", *self.weights[argument : argument + count]))
        elif opcode == Op.BETA:
            self._require_ability(Ability.BETA)
            self._beta = argument
        elif opcode == Op.KEEP:
            self._require_ability(Ability.KEEP)
            self.stored_weights = list(self.weights) if argument else None
        elif opcode == Op.SAFE:
            self.device.make_safe()
            self._safe = True
        else:
            raise _Refused(Status.UNSUPPORTED)

    def _entries(self, reader: _Reader, form: int, count: int, index: int) -> Iterator[tuple[int, int]]:
        if form in (Form.WORDS, Form.BYTES):
            moves = [(value, 1) for value in reader.take(f"<{count}{'h' if form == Form.WORDS else 'b'}")]
        elif form == Form.STEPS:
            size, *entries = reader.take(f"<h{count}B")
            moves = [(-size if entry & 0x80 else size, entry & 0x7F) for entry in entries]
        else:
            base, step, width = reader.take(PACKING.format)
            bits = "".join(f"{byte:08b}" for byte in reader.take(f"<{(count * width + 7) // 8}B"))
            fields = (int(bits[k * width : (k + 1) * width] or "0", 2) for k in range(count))
            moves = [((base + field * step + 2**15) % 2**16 - 2**15, 1) for field in fields]
        for value, advance in moves:
            _require(index < len(self.weights))
            yield index, self._clamped(value if form == Form.WORDS else self.weights[index] + value)
            index += advance

    def _select(self, runs: Sequence[int], report: int) -> None:
        about = self.device.description
        _require(bool(runs) and report <= Report.OUTPUTS)
        if report == Report.OUTPUTS:
            self._require_ability(Ability.OUTPUTS)
        width = about.n_inputs + about.n_outputs
        self._report, self._patterns = report, []
        for first, length in zip(runs[::2], runs[1::2], strict=True):
            _require(0 < length <= about.slots - first)
            self._patterns += [self._words[slot * width : (slot + 1) * width] for slot in range(first, first + length)]

    def _measure(self) -> None:
        _require(bool(self._patterns))
        if self._report == Report.OUTPUTS:
            outputs = self.device.outputs(self._patterns)
            self._emit(struct.pack(f"<{len(outputs)}h", *outputs))
            return
        errors = self.device.errors(self._patterns, self._beta)
        if self._report == Report.SUM:
            errors = [None if None in errors else sum(filter(None, errors))]
        self._emit(b"".join(map(pack_reading, errors)))

    def _emit(self, data: bytes) -> None:
        _require(len(self._data) + len(data) <= self.device.description.max_reply)
        self._data += data

    def _require_ability(self, ability: Ability) -> None:
        if ability not in self.device.description.abilities:
            raise _Refused(Status.UNSUPPORTED)


def _require(condition: bool) -> None:
    if not condition:
        raise _Refused(Status.BAD_REQUEST)


def _reply(request: Frame, status: Status, data: bytes = b"") -> Frame:
    return Frame(request.kind | REPLY, request.request_id, request.session, data + bytes([status]))
