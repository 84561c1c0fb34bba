"""The error of one output: `e**2 / 2 + beta * e**4 / 4`."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from wp_gateware.model import LARGEST
from wp_gateware.ports import criterion_port


class MixedNorm(wiring.Component):
    """Computes a term of `model.errors`. One multiplier is used once, or four times if beta is not 0."""

    def __init__(self) -> None:
        super().__init__({"port": In(criterion_port())})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pairs, errors, beta = self.port.pairs, self.port.errors, self.port.beta
        power, factor, square, product = Signal(30), Signal(16), Signal(30), Signal(46)
        m.d.comb += product.eq(power * factor)
        m.d.sync += errors.valid.eq(0)

        with m.FSM():
            with m.State("idle"):
                m.d.comb += pairs.ready.eq(1)
                unbounded = abs(pairs.payload.target - pairs.payload.output)
                size = Mux(unbounded > LARGEST, LARGEST, unbounded)
                with m.If(pairs.valid):
                    m.d.sync += [power.eq(size), factor.eq(size)]
                    m.next = "square"
            with m.State("square"):
                m.d.sync += [power.eq(product), square.eq(product)]
                with m.If(beta == 0):
                    m.d.sync += [errors.payload.value.eq(product), errors.valid.eq(1)]
                    m.next = "idle"
                with m.Else():
                    m.next = "cube"
            with m.State("cube"):
                m.d.sync += power.eq(product >> 15)
                m.next = "fourth power"
            with m.State("fourth power"):
                m.d.sync += [power.eq(product >> 15), factor.eq(beta)]
                m.next = "mix"
            with m.State("mix"):
                m.d.sync += [errors.payload.value.eq(square + (product >> 3)), errors.valid.eq(1)]
                m.next = "idle"
        return m
