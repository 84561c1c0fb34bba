"""Answers requests: sessions, the description, and the kept reply."""

import struct
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from wp_gateware.framing import HEADER, HEADER_BYTES
from wp_link.protocol import MAX_DEPTH, NO_BOARD_ID, REPLY, Description, Kind, Status

_ID_BYTES = len(NO_BOARD_ID)
_SESSION_BYTES = 2
_ID_OFFSET = _SESSION_BYTES + 2  # in a HELLO reply's data


def run_port() -> wiring.Signature:
    """Seen from the dispatcher. `start` is a pulse, and `status` holds once `busy` has fallen."""
    return wiring.Signature(
        {
            "start": Out(1),
            "opened": Out(1),
            "body": Out(stream.Signature(8)),
            "data": In(stream.Signature(8, always_ready=True)),
            "overflowed": Out(1),
            "busy": In(1),
            "status": In(3),
        }
    )


class Dispatcher(wiring.Component):
    """A RUN's data goes into the kept reply, and is sent from there while the run goes on."""

    def __init__(self, description: Description) -> None:
        self._about = description
        super().__init__(
            {
                "request": In(stream.Signature(data.StructLayout({"header": HEADER, "damaged": 1}))),
                "body": In(stream.Signature(8)),
                "reply": Out(stream.Signature(data.StructLayout({"byte": 8, "last": 1}))),
                "run": Out(run_port()),
                "board_id": In(8 * _ID_BYTES),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        about, run, body, reply = self._about, self.run, self.body, self.reply
        header = self.request.payload.header
        session, has_kept, kept_id = Signal(16), Signal(), Signal(8)
        status, reply_kind = Signal(3), Signal(7)

        hello = bytes(_SESSION_BYTES) + about.encode()
        # Bytes of the present part that have gone by. A memory's byte follows it a cycle late, and the
        # framer never takes two bytes in a row.
        count = Signal(range(max(about.max_reply, about.max_request, len(hello)) + 1))
        m.submodules.hello = hello_rom = Memory(shape=8, depth=len(hello), init=hello)
        hello_byte = hello_rom.read_port()
        kept_byte, kept_length = self._keep_data(m)
        m.d.comb += [hello_byte.addr.eq(count), kept_byte.addr.eq(count)]
        readable = Signal.like(kept_length)  # as late as the memory is
        m.d.sync += readable.eq(kept_length)

        m.d.comb += [run.body.payload.eq(body.payload), run.body.valid.eq(body.valid), body.ready.eq(run.body.ready)]

        def go(state: str) -> None:
            m.d.sync += count.eq(0)
            m.next = state

        def answer(result: Any) -> None:
            m.d.sync += status.eq(result)
            go("header")

        def send(byte: Any) -> None:
            m.d.comb += [reply.payload.byte.eq(byte), reply.valid.eq(1)]
            with m.If(reply.ready):
                m.d.sync += count.eq(count + 1)

        same_layers = struct.pack(f"<B{len(about.layers)}H", len(about.layers), *about.layers)
        depth, layers_differ = Signal(8), Signal()
        damaged = self.request.payload.damaged

        with m.FSM():
            with m.State("idle"), m.If(self.request.valid):
                m.d.sync += reply_kind.eq(header.kind)
                with m.If(damaged):
                    answer(Status.DAMAGED)
                with m.Elif(header.kind >= REPLY):
                    m.d.comb += self.request.ready.eq(1)
                with m.Elif(header.kind == Kind.HELLO):
                    answer(Status.OK)
                with m.Elif(header.kind == Kind.OPEN):
                    m.d.sync += [depth.eq(0), layers_differ.eq(0)]
                    go("open")
                with m.Elif(~header.kind.matches(Kind.RUN, Kind.REPEAT)):
                    answer(Status.UNSUPPORTED)
                with m.Elif((session == 0) | (session != header.session)):
                    answer(Status.NO_SESSION)
                with m.Elif(has_kept & (kept_id == header.id)):
                    m.d.sync += reply_kind.eq(Kind.RUN)
                    answer(Status.OK)
                with m.Elif(header.kind == Kind.REPEAT):
                    answer(Status.UNSEEN)
                with m.Else():
                    m.d.comb += run.start.eq(1)
                    m.d.sync += [has_kept.eq(1), kept_id.eq(header.id)]
                    answer(Status.OK)

            with m.State("open"):
                with m.If(body.valid):
                    m.d.comb += body.ready.eq(1)
                    m.d.sync += count.eq(count + 1)
                    with m.If(count == _ID_BYTES):
                        m.d.sync += depth.eq(body.payload)
                    expected = Array(Const(byte, 8) for byte in bytes(_ID_BYTES) + same_layers)[count]
                    with m.If((count >= _ID_BYTES) & (body.payload != expected)):
                        m.d.sync += layers_differ.eq(1)
                with m.Elif((header.session == 0) | (depth > MAX_DEPTH) | (count != _ID_BYTES + 1 + (depth << 1))):
                    answer(Status.BAD_REQUEST)
                with m.Elif((depth != 0) & layers_differ):
                    answer(Status.UNSUPPORTED)
                with m.Else():
                    m.d.comb += run.opened.eq(1)
                    m.d.sync += [session.eq(header.session), has_kept.eq(0)]
                    answer(Status.OK)

            with m.State("header"):
                sent = Mux(damaged, 0, Cat(reply_kind, Const(0, 1), header.id, header.session)) | REPLY
                send(sent.word_select(count[:2], 8))
                with m.If(reply.ready & (count == HEADER_BYTES - 1)):
                    with m.If((status != Status.OK) | (reply_kind == Kind.OPEN)):
                        go("status")
                    with m.Elif(reply_kind == Kind.HELLO):
                        go("description")
                    with m.Else():
                        go("data")

            with m.State("description"):
                with m.If(count == len(hello)):
                    go("echo")
                with m.Elif(count < _SESSION_BYTES):
                    send(session.word_select(count[0], 8))
                with m.Elif((count >= _ID_OFFSET) & (count < _ID_OFFSET + _ID_BYTES)):
                    send(self.board_id.word_select((count - _ID_OFFSET)[:3], 8))
                with m.Else():
                    send(hello_byte.data)

            with m.State("echo"):
                with m.If(body.valid):
                    send(body.payload)
                    m.d.comb += body.ready.eq(reply.ready)
                with m.Else():
                    go("status")

            with m.State("data"):
                with m.If(count < readable):
                    send(kept_byte.data)
                with m.Elif(~run.busy & (count == kept_length)):
                    m.d.sync += status.eq(run.status)
                    go("status")

            with m.State("status"):
                send(status)
                m.d.comb += [reply.payload.last.eq(1), self.request.ready.eq(reply.ready)]
                with m.If(reply.ready):
                    go("idle")
        return m

    def _keep_data(self, m: Module) -> tuple[Any, Signal]:
        """A read port on the last run's data, and its length so far."""
        run = self.run
        m.submodules.kept = kept = Memory(shape=8, depth=self._about.max_reply, init=[])
        write = kept.write_port()
        length = Signal(range(kept.depth + 1))
        m.d.comb += [write.addr.eq(length), write.data.eq(run.data.payload)]
        with m.If(run.start):
            m.d.sync += [length.eq(0), run.overflowed.eq(0)]
        with m.Elif(run.data.valid & (length == kept.depth)):
            m.d.sync += run.overflowed.eq(1)
        with m.Elif(run.data.valid):
            m.d.comb += write.en.eq(1)
            m.d.sync += length.eq(length + 1)
        return kept.read_port(), length
