"""A UART: 8 data bits, no parity, 1 stop bit."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out


class Receiver(wiring.Component):
    """Each byte is valid for one cycle. A wire cannot be told to wait."""

    def __init__(self, cycles_per_bit: int) -> None:
        self._cycles_per_bit = cycles_per_bit
        super().__init__({"rx": In(1, init=1), "data": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Signal(init=1)
        m.submodules.synchronizer = cdc.FFSynchronizer(self.rx, line, init=1)
        wait = Signal(range(self._cycles_per_bit))
        bits_left = Signal(range(11))

        m.d.sync += self.data.valid.eq(0)
        with m.If(bits_left == 0), m.If(~line):
            m.d.sync += [bits_left.eq(10), wait.eq(self._cycles_per_bit // 2 - 1)]
        with m.Elif(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Else():
            m.d.sync += [bits_left.eq(bits_left - 1), wait.eq(self._cycles_per_bit - 1)]
            with m.If(bits_left == 1):
                m.d.sync += self.data.valid.eq(line)
            with m.Elif((bits_left == 10) & line):  # a glitch, not a start bit
                m.d.sync += bits_left.eq(0)
            with m.Else():
                m.d.sync += self.data.payload.eq(Cat(self.data.payload[1:], line))
        return m


class Transmitter(wiring.Component):
    """Bytes that are offered in time follow each other with no gap."""

    def __init__(self, cycles_per_bit: int) -> None:
        self._cycles_per_bit = cycles_per_bit
        super().__init__({"data": In(stream.Signature(8)), "tx": Out(1, init=1), "busy": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wait = Signal(range(self._cycles_per_bit))
        bits_left = Signal(range(10))
        shifter = Signal(8)

        m.d.comb += [self.busy.eq((bits_left != 0) | (wait != 0)), self.data.ready.eq(~self.busy)]
        with m.If(wait != 0):
            m.d.sync += wait.eq(wait - 1)
        with m.Elif(bits_left != 0):
            m.d.sync += Cat(self.tx, shifter).eq(Cat(shifter, 1))
            m.d.sync += [bits_left.eq(bits_left - 1), wait.eq(self._cycles_per_bit - 1)]
        with m.Elif(self.data.valid):
            m.d.sync += [self.tx.eq(0), shifter.eq(self.data.payload)]
            m.d.sync += [bits_left.eq(9), wait.eq(self._cycles_per_bit - 1)]
        return m
