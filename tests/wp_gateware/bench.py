"""Gateware under test: the test vectors' device, and a UART for Amaranth's simulator."""

from amaranth import Array, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from tests import vectors
from wp_gateware.ports import criterion_port, network_port
from wp_gateware.top import Core, Top

BOARD_ID = int.from_bytes(vectors.DESCRIPTION.board_id, "little")


class VectorNetwork(wiring.Component):
    """`w0 * x0 + w1 * x1 + w2`. It is slow to take anything, as a chip might be, and fails if x0 is 12345."""

    port: In(network_port())
    output: Out(signed(32))

    def elaborate(self, platform):
        m = Module()
        port = self.port
        weights = Array(Signal(signed(16), name=f"w{k}", init=77) for k in range(3))
        taken, total, phase, failed = Signal(2), Signal(signed(32)), Signal(range(5)), Signal()
        m.d.sync += phase.eq((phase + 1) % 5)
        m.d.comb += [
            port.weights.ready.eq(phase == 0),
            port.inputs.ready.eq((phase == 2) & (taken < 2)),
            port.outputs.valid.eq(taken == 2),
            self.output.eq(total + weights[2]),
            port.outputs.payload.value.eq(self.output),
            port.outputs.payload.failed.eq(failed),
        ]
        with m.If(port.weights.valid & port.weights.ready):
            m.d.sync += weights[port.weights.payload.index].eq(port.weights.payload.code)
        with m.If(port.inputs.valid & port.inputs.ready):
            m.d.sync += [total.eq(total + weights[taken] * port.inputs.payload), taken.eq(taken + 1)]
            m.d.sync += failed.eq(failed | (port.inputs.payload == 12345))
        with m.If(port.outputs.valid & port.outputs.ready):
            m.d.sync += [total.eq(0), taken.eq(0), failed.eq(0)]
        return m


class VectorCriterion(wiring.Component):
    """Takes the output from the network itself, since in one vector it is wider than 16 bits."""

    port: In(criterion_port())

    def __init__(self, network):
        self.network = network
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        pairs, errors = self.port.pairs, self.port.errors
        m.d.comb += pairs.ready.eq(1)
        m.d.sync += [
            errors.valid.eq(pairs.valid),
            errors.payload.value.eq(1001 * (pairs.payload.target - self.network.output) + self.port.beta),
            errors.payload.failed.eq(pairs.payload.target == -32768),
        ]
        return m


def vector_top(timing):
    network = VectorNetwork()
    return Top(Core(vectors.DESCRIPTION, timing, VectorCriterion(network)), network)


class Line:
    """The host's UART. Bytes go out back to back, `bit_cycles` long, which need not be whole."""

    def __init__(self, context, top, bit_cycles):
        self.context, self.top, self.bit_cycles = context, top, bit_cycles
        self.levels, self.watched, self.watched_levels = [], top.busy, []

    async def wait(self, cycles):
        for _ in range(cycles):
            await self.context.tick()
            self.levels.append(self.context.get(self.top.tx))
            self.watched_levels.append(self.context.get(self.watched))

    async def exchange(self, request):
        self.levels, self.watched_levels = [], []
        bits = [level for byte in request for level in (0, *((byte >> k) & 1 for k in range(8)), 1)]
        for k, level in enumerate([*bits, 1], 1):
            self.context.set(self.top.rx, level)
            await self.wait(round(k * self.bit_cycles) - len(self.levels))
        while self.context.get(self.top.busy):
            await self.wait(1)
        return self._decode()

    def _decode(self):
        received, levels, at = bytearray(), self.levels, 0
        while at < len(levels):
            if levels[at]:
                at += 1
            else:
                received.append(sum(levels[at + int((k + 1.5) * self.bit_cycles)] << k for k in range(8)))
                at += int(9.5 * self.bit_cycles)
        return bytes(received)


def simulate(top, bit_cycles, script):
    """Run `await script(line)` against the design."""

    async def testbench(context):
        context.set(top.board_id, BOARD_ID)
        await script(Line(context, top, bit_cycles))

    simulator = Simulator(top)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench)
    simulator.run()
