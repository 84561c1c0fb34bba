"""Packs operations into as few requests as a board's buffers allow, and sends each when it is full."""

from wp_link.errors import LinkError
from wp_link.framing import WORST_OVERHEAD, wire_length
from wp_link.line import LONGEST_REPLY
from wp_link.link import Link
from wp_link.protocol import MAX_COUNT, OP_HEADER, READING_BYTES, Op, Report
from wp_link.weight_lists import WeightList

# Longer frames seldom cross a bad cable whole, and a longer wait keeps Ctrl-C from making the board safe.
_LONGEST_REQUEST = 512
_USUAL_REPLY = 768
_LONGEST_WORK_NS = 10**9
_LARGEST_SINGLE_PROBE = 15  # with every escape that it can need


class Program:
    """A bad cable gets shorter requests and replies. That never changes what is presented, or in which order."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._about = about = link.description
        self._capacity = min(about.max_request, _LONGEST_REQUEST) - WORST_OVERHEAD
        self._reply_capacity = min(about.max_reply, max(_USUAL_REPLY, 2 * about.n_outputs), LONGEST_REPLY)
        self._data = bytearray()
        self._runs: list[list[int]] = []
        self._selection, self._report = b"", Report.SUM
        self._measurement_bytes = self._measurement_ns = 0
        self._begin_request()

    @property
    def most_runs(self) -> int:
        """How many runs of slots fit beside a probe, even if every byte needs an escape."""
        return (self._capacity - _LARGEST_SINGLE_PROBE - OP_HEADER.size - 1) // 4

    def most_rows(self, report: Report) -> int:
        """How many patterns one measurement may cover."""
        by_reply = MAX_COUNT if report == Report.SUM else self._reply_capacity // self._bytes_for(report, 1)
        return max(1, min(self._about.slots, by_reply, _LONGEST_WORK_NS // max(1, self._about.presentation_ns)))

    def command(self, opcode: Op, argument: int = 0, work_ns: int = 0) -> None:
        self._add(OP_HEADER.pack(opcode, 0, argument), 0, work_ns)

    def fetch(self, n_weights: int) -> None:
        most = min(MAX_COUNT, self._reply_aim // 2)
        for first in range(0, n_weights, most):
            count = min(most, n_weights - first)
            self._add(OP_HEADER.pack(Op.FETCH, count, first), 2 * count, 0)

    def store(self, address: int, words: bytes) -> None:
        stored = 0
        while 2 * stored < len(words):
            count = min(MAX_COUNT, len(words) // 2 - stored, (self._room - OP_HEADER.size) // 2)
            while count > 0:
                encoded = OP_HEADER.pack(Op.STORE, count, address + stored) + words[2 * stored : 2 * (stored + count)]
                if (excess := wire_length(encoded) - self._room) <= 0:
                    self._add(encoded, 0, 0)
                    stored += count
                    break
                count -= max(1, excess // 4)
            else:
                self._send()

    def write(self, weights: WeightList) -> None:
        self._add_list(Op.WRITE, weights, 0, self._about.write_ns)

    def select(self, runs: list[list[int]], report: Report) -> None:
        """Choose the slots, as (first, length), for the measurements that follow."""
        n_rows = sum(length for _, length in runs)
        self._selection = OP_HEADER.pack(Op.ROWS, len(runs), report) + bytes(value for run in runs for value in run)
        self._runs, self._report, self._selected = runs, report, False
        if not self._body:
            self._begin_request()  # with room for this selection
        self._measurement_bytes = self._bytes_for(report, n_rows)
        self._measurement_ns = n_rows * self._about.presentation_ns

    def read(self) -> None:
        """One measurement; in parts, if it is pattern by pattern and too long for the cable."""
        runs, report = self._runs, self._report
        if report == Report.SUM or self._measurement_bytes <= self._reply_aim:
            self._read()
            return
        slots = [slot for first, length in runs for slot in range(first, first + length)]
        most = max(1, self._reply_aim // self._bytes_for(report, 1))
        for start in range(0, len(slots), most):
            self.select(runs_of(slots[start : start + most]), report)
            self._read()
        self.select(runs, report)

    def probe(self, weights: WeightList) -> None:
        self._add_list(Op.PROBE, weights, self._measurement_bytes, self._measurement_ns + 2 * self._about.write_ns)

    def finish(self) -> bytes:
        """All the data that the operations produced."""
        if self._body:
            self._send()
        return bytes(self._data)

    def _read(self) -> None:
        if not self._fits(self._preface() + bytes(OP_HEADER.size), self._measurement_bytes, self._measurement_ns):
            self._send()
        self._add(self._preface() + OP_HEADER.pack(Op.READ, 0, 0), self._measurement_bytes, self._measurement_ns)
        self._selected = True

    def _bytes_for(self, report: Report, n_rows: int) -> int:
        if report == Report.OUTPUTS:
            return 2 * self._about.n_outputs * n_rows
        return READING_BYTES * (n_rows if report == Report.EACH else 1)

    def _preface(self) -> bytes:
        return b"" if self._selected else self._selection

    def _add_list(self, opcode: Op, weights: WeightList, entry_bytes: int, entry_ns: int) -> None:
        start = 0
        while start < len(weights):
            preface = self._preface() if opcode == Op.PROBE else b""
            most = max(not self._work_ns, (_LONGEST_WORK_NS - self._work_ns) // max(1, entry_ns))
            if entry_bytes:
                most = min(most, max(not self._reply_bytes, (self._reply_aim - self._reply_bytes) // entry_bytes))
            room = self._room - wire_length(preface)
            encoded, count = weights.operation(opcode, start, most, room) if most else (b"", 0)
            if not count:
                self._send()
                continue
            self._add(preface + encoded, count * entry_bytes, count * entry_ns)
            self._selected |= opcode == Op.PROBE
            start += count

    def _fits(self, encoded: bytes, reply_bytes: int, work_ns: int) -> bool:
        in_time = not self._work_ns or not work_ns or self._work_ns + work_ns <= _LONGEST_WORK_NS
        in_reply = not self._reply_bytes or not reply_bytes or self._reply_bytes + reply_bytes <= self._reply_aim
        return in_time and in_reply and wire_length(encoded) <= self._room

    def _add(self, encoded: bytes, reply_bytes: int, work_ns: int) -> None:
        if not self._fits(encoded, reply_bytes, work_ns):
            self._send()
        self._body += encoded
        self._room -= wire_length(encoded)
        self._reply_bytes += reply_bytes
        self._work_ns += work_ns

    def _begin_request(self) -> None:
        best = self._link.line.best_frame_bytes
        self._body, self._reply_aim = b"", min(self._reply_capacity, best)
        self._room = min(self._capacity, max(best, wire_length(self._selection) + _LARGEST_SINGLE_PROBE))
        self._reply_bytes = self._work_ns = 0
        self._selected = False

    def _send(self) -> None:
        wire_s = self._link.settings.wire_s(len(self._body) + self._reply_bytes + 2 * WORST_OVERHEAD)
        data = self._link.run(self._body, wire_s + self._work_ns / 1e9)
        if len(data) != self._reply_bytes:
            raise LinkError(
                f"the board on {self._link.address} sent {len(data)} bytes of data where {self._reply_bytes} were "
                "due: its firmware breaks the protocol"
            )
        self._data += data
        self._begin_request()


def runs_of(slots: list[int]) -> list[list[int]]:
    """The slots in their order, as (first, length)."""
    runs: list[list[int]] = []
    for slot in slots:
        if runs and slot == runs[-1][0] + runs[-1][1]:
            runs[-1][1] += 1
        else:
            runs.append([slot, 1])
    return runs
