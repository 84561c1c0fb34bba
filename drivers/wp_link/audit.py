"""Holds a live board to docs/protocol.md. It overwrites the board's weights and patterns, within their limits."""

import struct
from collections.abc import Callable
from dataclasses import replace

from wp_link.errors import LinkError, NoAnswer
from wp_link.framing import WORST_OVERHEAD, Frame
from wp_link.line import LONGEST_REPLY
from wp_link.link import Link
from wp_link.protocol import OP_HEADER, READING_BYTES, Form, Kind, Op, Report, Status

# A bad cable can spoil any one try, but cannot make a wrong board look right.
_TRIES = 5


def audit(link: Link) -> dict[str, bool]:
    """Each rule, and whether the board keeps it."""
    board = _Audit(link)
    rules: dict[str, Callable[[], bool]] = {
        "every byte value passes": board.echoes_every_byte,
        "all four forms of WRITE work": board.writes_every_form,
        "codes are clamped to their limits": board.clamps,
        "a probe puts its weight back": board.probes_leave_weights,
        "a repeated request is answered but not run": board.keeps_its_reply,
        "a damaged request is not run": board.drops_damage,
        "another session's request is not run": board.guards_its_session,
        "a request that never came is UNSEEN": board.reports_unseen,
        "bad operations are refused": board.refuses_bad_operations,
        "requests up to max_request fit": board.takes_long_requests,
        "replies up to max_reply fit": board.gives_long_replies,
    }
    return {rule: any(_holds(link, check) for _ in range(_TRIES)) for rule, check in rules.items()}


def _holds(link: Link, check: Callable[[], bool]) -> bool:
    try:
        return check()
    except LinkError:
        link.reset()
        return False


def _op(opcode: int, count: int = 0, argument: int = 0, layout: str = "", *values: int) -> bytes:
    return OP_HEADER.pack(opcode, count, argument) + struct.pack(f"<{layout}", *values)


_FETCH = _op(Op.FETCH, 1)
_RAISE = _op(Op.WRITE + Form.BYTES, 1, 0, "b", 1)
_FIRST_SLOT = _op(Op.ROWS, 1, Report.SUM, "2B", 0, 1)


class _Audit:
    """Every check works on weight 0, starting from a code near the middle of its range."""

    def __init__(self, link: Link) -> None:
        self.link, self.about = link, link.description
        self.middle = (self.about.code_min + self.about.code_max) // 2
        self.centre = _op(Op.WRITE + Form.WORDS, 1, 0, "h", self.middle)

    def echoes_every_byte(self) -> bool:
        hellos = [Frame(Kind.HELLO, first, 1, bytes(range(first, first + 16))) for first in range(0, 256, 16)]
        replies = [self.link.line.exchange(hello, self.link.settings.timeout_s) for hello in hellos]
        return all(reply.body[:-1].endswith(hello.body) for hello, reply in zip(hellos, replies, strict=True))

    def writes_every_form(self) -> bool:
        down = _op(Op.WRITE + Form.STEPS, 1, 0, "hB", 1, 0x80)
        up = _op(Op.WRITE + Form.PACKED, 1, 0, "hHBB", -11, 2, 3, 0b110_00000)  # -11 + 6 * 2
        codes = [self._code(write) - self.middle for write in (self.centre, _RAISE, down, up)]
        return codes == [0, 1, 0, 1]

    def clamps(self) -> bool:
        low, high = (_op(Op.WRITE + Form.WORDS, 1, 0, "h", code) for code in (self.about.code_min, self.about.code_max))
        below = _op(Op.WRITE + Form.BYTES, 1, 0, "b", -1)
        return (self._code(low + below), self._code(high + _RAISE)) == (self.about.code_min, self.about.code_max)

    def probes_leave_weights(self) -> bool:
        self._blank_pattern()
        data = self._measure(self.centre + _FIRST_SLOT + _op(Op.PROBE + Form.BYTES, 1, 0, "b", 1), 1)
        return len(data) == READING_BYTES and self._code() == self.middle

    def keeps_its_reply(self) -> bool:
        self._code(self.centre)
        request = self.link.next_request(_RAISE + _FETCH)
        frames = request, request, replace(request, kind=Kind.REPEAT, body=b"")
        replies = [self._ask(frame.encode()) for frame in frames]
        return replies[0] == replies[1] == replies[2] and self._code() == self.middle + 1

    def drops_damage(self) -> bool:
        self._code(self.centre)
        wire = self.link.next_request(_RAISE).encode().replace(_RAISE, _RAISE[:-1] + b"\x02")
        return self._ask(wire).body[-1] == Status.DAMAGED and self._code() == self.middle

    def guards_its_session(self) -> bool:
        self._code(self.centre)
        request = self.link.next_request(_RAISE)
        status = self._ask(replace(request, session=request.session ^ 0x100).encode()).body[-1]
        return status == Status.NO_SESSION and self._code() == self.middle

    def reports_unseen(self) -> bool:
        return self._ask(replace(self.link.next_request(b""), kind=Kind.REPEAT).encode()).body[-1] == Status.UNSEEN

    def refuses_bad_operations(self) -> bool:
        refusals = {
            _op(0x7F): Status.UNSUPPORTED,
            _op(Op.READ): Status.BAD_REQUEST,
            _op(Op.WRITE + Form.BYTES, 1, self.about.n_weights, "b", 0): Status.BAD_REQUEST,
            _op(Op.ROWS, 1, Report.SUM, "2B", self.about.slots, 1) + _op(Op.READ): Status.BAD_REQUEST,
            _RAISE[:-1]: Status.BAD_REQUEST,
        }
        return all(self._ask(self.link.next_request(body).encode()).body[-1] == due for body, due in refusals.items())

    def takes_long_requests(self) -> bool:
        filler = _op(Op.WRITE + Form.BYTES, 1, 0, "b", 0)
        room = min(self.about.max_request, LONGEST_REPLY) - WORST_OVERHEAD - len(_RAISE + _FETCH)
        self._code(self.centre)
        return self._code(filler * (room // len(filler)) + _RAISE) == self.middle + 1

    def gives_long_replies(self) -> bool:
        """As many readings as fit, or as a slow board takes in a second."""
        most = min(self.about.max_reply, LONGEST_REPLY) // READING_BYTES
        most = min(most, max(1, 10**9 // (self.about.presentation_ns + 2 * self.about.write_ns + 1)))
        repeats = min(most, 8)
        count = min(most // repeats, self.about.max_request - WORST_OVERHEAD - 2 * repeats - 12, 255)
        rows = _op(Op.ROWS, repeats, Report.EACH, f"{2 * repeats}B", *[0, 1] * repeats)
        self._blank_pattern()
        data = self._measure(rows + _op(Op.PROBE + Form.STEPS, count, 0, f"h{count}x", 0), count * repeats)
        return len(data) == count * repeats * READING_BYTES

    def _blank_pattern(self) -> None:
        about = self.about
        words = [(about.input_min + about.input_max) // 2] * about.n_inputs + [about.output_max] * about.n_outputs
        for first in range(0, len(words), 8):
            part = words[first : first + 8]
            self.link.run(_op(Op.STORE, len(part), first, f"{len(part)}h", *part))

    def _measure(self, body: bytes, n_presentations: int) -> bytes:
        return self.link.run(body, n_presentations * (self.about.presentation_ns + 2 * self.about.write_ns) / 1e9)

    def _code(self, writes: bytes = b"") -> int:
        return int.from_bytes(self.link.run(writes + _FETCH), "little", signed=True)

    def _ask(self, wire: bytes) -> Frame:
        reply = self.link.line.ask_once(wire, self.link.settings.timeout_s / _TRIES)
        if reply is None:
            raise NoAnswer
        return reply
