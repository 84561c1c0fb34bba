"""Frames on the wire: SLIP escapes and the CRC."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from wp_link.framing import SHORTEST_FRAME

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
HEADER = data.StructLayout({"kind": 8, "id": 8, "session": 16})
HEADER_BYTES = CRC_BYTES = 4
_POLYNOMIAL, _CRC_START, _CRC_RESIDUE = 0xEDB88320, 0xFFFFFFFF, 0xDEBB20E3


class Crc(wiring.Component):
    """CRC-32, a bit a cycle: a byte takes 8 cycles here, and at least 40 on the wire."""

    def __init__(self) -> None:
        super().__init__({"data": In(stream.Signature(8)), "restart": In(1), "value": Out(32, init=_CRC_START)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits_left = Signal(range(9))
        m.d.comb += self.data.ready.eq(bits_left == 0)
        with m.If(self.restart):
            m.d.sync += [self.value.eq(_CRC_START), bits_left.eq(0)]
        with m.Elif(bits_left != 0):
            m.d.sync += [
                self.value.eq((self.value >> 1) ^ Mux(self.value[0], _POLYNOMIAL, 0)),
                bits_left.eq(bits_left - 1),
            ]
        with m.Elif(self.data.valid):
            m.d.sync += [self.value.eq(self.value ^ self.data.payload), bits_left.eq(8)]
        return m


class Deframer(wiring.Component):
    """Collects a frame and offers it as `request`. Bytes that arrive before that is taken are lost.

    While a request is offered, `body` gives a byte in any cycle, and is not valid once it has run out.
    """

    def __init__(self, buffer_bytes: int) -> None:
        self._buffer_bytes = buffer_bytes
        super().__init__(
            {
                "wire": In(stream.Signature(8, always_ready=True)),
                "request": Out(stream.Signature(data.StructLayout({"header": HEADER, "damaged": 1}))),
                "body": Out(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = Crc()
        m.submodules.buffer = buffer = Memory(shape=8, depth=self._buffer_bytes, init=[])
        read, write = buffer.read_port(), buffer.write_port()
        request, received = self.request, self.wire.payload
        length = Signal(range(self._buffer_bytes + 1))
        position = Signal.like(length, init=HEADER_BYTES)
        escaped, byte = Signal(), Signal(8)

        m.d.comb += [
            byte.eq(Mux(escaped, Mux(received == ESCAPED_END, END, ESCAPE), received)),
            write.addr.eq(length),
            write.data.eq(byte),
            crc.data.payload.eq(byte),
            crc.data.valid.eq(write.en),
            read.addr.eq(position + (self.body.valid & self.body.ready)),
            self.body.payload.eq(read.data),
            self.body.valid.eq(position + CRC_BYTES < length),
        ]

        def forget() -> None:
            m.d.comb += crc.restart.eq(1)
            m.d.sync += [length.eq(0), position.eq(HEADER_BYTES), request.valid.eq(0), request.payload.damaged.eq(0)]

        with m.If(request.valid):
            with m.If(request.ready):
                forget()
            with m.Elif(self.body.valid & self.body.ready):
                m.d.sync += position.eq(position + 1)
        with m.Elif(self.wire.valid):
            m.d.sync += escaped.eq(received == ESCAPE)
            with m.If(escaped & ~received.matches(ESCAPED_END, ESCAPED_ESCAPE)):
                m.d.sync += request.payload.damaged.eq(1)
            with m.If((received == END) & (length < SHORTEST_FRAME)):
                forget()
            with m.Elif(received == END):
                m.d.sync += request.valid.eq(1)
                with m.If(crc.value != _CRC_RESIDUE):
                    m.d.sync += request.payload.damaged.eq(1)
            with m.Elif(length == self._buffer_bytes):
                m.d.sync += request.payload.damaged.eq(1)
            with m.Elif(received != ESCAPE):
                m.d.comb += write.en.eq(1)
                m.d.sync += length.eq(length + 1)
                with m.If(length < HEADER_BYTES):
                    header = request.payload.header.as_value()
                    m.d.sync += header.eq(Cat(header[8:], byte))
        return m


class Framer(wiring.Component):
    """Sends a reply's bytes as they come, and after the `last` one its CRC."""

    def __init__(self) -> None:
        super().__init__(
            {
                "reply": In(stream.Signature(data.StructLayout({"byte": 8, "last": 1}))),
                "wire": Out(stream.Signature(8)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = Crc()
        reply, wire = self.reply, self.wire
        byte, closing, crc_bytes_sent = Signal(8), Signal(), Signal(range(CRC_BYTES + 1))
        special = byte.matches(END, ESCAPE)

        def send(value: Any, then: str) -> None:
            m.d.comb += [wire.payload.eq(value), wire.valid.eq(1)]
            with m.If(wire.ready):
                m.next = then

        with m.FSM() as fsm:
            with m.State("idle"), m.If(reply.valid):
                m.d.comb += crc.restart.eq(1)
                m.d.sync += [closing.eq(0), crc_bytes_sent.eq(0)]
                send(END, then="choose")
            with m.State("choose"), m.If(crc.data.ready):
                with m.If(crc_bytes_sent == CRC_BYTES):
                    send(END, then="idle")
                with m.Elif(closing):
                    m.d.sync += byte.eq(~crc.value.word_select(crc_bytes_sent[:2], 8))
                    m.d.sync += crc_bytes_sent.eq(crc_bytes_sent + 1)
                    m.next = "byte"
                with m.Elif(reply.valid):
                    m.d.comb += [reply.ready.eq(1), crc.data.valid.eq(1)]
                    m.d.sync += [byte.eq(reply.payload.byte), closing.eq(reply.payload.last)]
                    m.next = "byte"
            with m.State("byte"):
                with m.If(special):
                    send(ESCAPE, then="escaped byte")
                with m.Else():
                    send(byte, then="choose")
            with m.State("escaped byte"):
                send(Mux(byte == END, ESCAPED_END, ESCAPED_ESCAPE), then="choose")
        m.d.comb += [crc.data.payload.eq(reply.payload.byte), self.busy.eq(~fsm.ongoing("idle"))]
        return m
