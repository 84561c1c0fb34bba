"""A fixed-point tanh network with one multiplier, which takes one weight a cycle."""

from itertools import accumulate, pairwise
from typing import Any

from amaranth import Array, Const, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from wp_gateware.model import KNOT_BITS, KNOT_SHIFT, LARGEST, ONE, SEGMENT_BITS, TANH_KNOTS, FixedPointModel
from wp_gateware.ports import WORD, network_port


class Tanh(wiring.Component):
    """`model.tanh`, as a pipeline."""

    def __init__(self, sum_bits: int) -> None:
        super().__init__(
            {
                "sums": In(stream.Signature(signed(sum_bits), always_ready=True)),
                "values": Out(stream.Signature(WORD, always_ready=True)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.segments = segments = Memory(
            shape=data.StructLayout({"start": KNOT_BITS, "end": KNOT_BITS}),
            depth=len(TANH_KNOTS) - 1,
            init=[{"start": start, "end": end} for start, end in pairwise(TANH_KNOTS.tolist())],
        )
        segment = segments.read_port()
        size, along, negative = Signal(15), Signal(SEGMENT_BITS), Signal()

        unbounded = abs(self.sums.payload)
        m.d.comb += [size.eq(Mux(unbounded > LARGEST, LARGEST, unbounded)), segment.addr.eq(size >> SEGMENT_BITS)]
        m.d.sync += [along.eq(size), negative.eq(self.sums.payload < 0), self.values.valid.eq(self.sums.valid)]
        rise = (segment.data.end - segment.data.start)[: SEGMENT_BITS + KNOT_SHIFT + 1]  # the slope is 1 at most
        fine = segment.data.start + (rise * along >> SEGMENT_BITS)
        value = (fine + (1 << KNOT_SHIFT - 1)) >> KNOT_SHIFT
        m.d.comb += self.values.payload.eq(Mux(negative, -value, value))
        return m


class Network(wiring.Component):
    """Computes `model.outputs`. One memory holds the inputs and then every neuron's value."""

    def __init__(self, model: FixedPointModel) -> None:
        self._model = model
        super().__init__({"port": In(network_port())})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        model, port = self._model, self.port
        starts = [0, *accumulate(model.layers)]
        m.submodules.weights = weights = Memory(shape=signed(model.weight_bits), depth=model.n_weights, init=[])
        m.submodules.signals = signals = Memory(shape=WORD, depth=starts[-1], init=[])
        weight, weight_store = weights.read_port(), weights.write_port()
        signal, signal_store = signals.read_port(), signals.write_port()

        m.d.comb += [
            port.weights.ready.eq(1),
            weight_store.en.eq(port.weights.valid),
            weight_store.addr.eq(port.weights.payload.index),
            weight_store.data.eq(port.weights.payload.code),
        ]

        layer = Signal(range(len(model.layers)))
        layer_start, layer_end = (Array(Const(start) for start in starts[k:])[layer] for k in (0, 1))
        next_weight = Signal(range(model.n_weights + 1))
        source, neuron, stored = (Signal(range(starts[-1] + 1), name=name) for name in ("source", "neuron", "stored"))
        reading, at_bias = Signal(), Signal()
        values = self._neuron_pipeline(m, weight.data, signal.data, reading, at_bias)

        m.d.comb += [
            weight.addr.eq(next_weight),
            signal.addr.eq(source),
            signal_store.addr.eq(stored),
            signal_store.data.eq(Mux(values.valid, values.payload, port.inputs.payload)),
            signal_store.en.eq(values.valid | (port.inputs.valid & port.inputs.ready)),
            port.outputs.payload.value.eq(signal.data),
        ]
        with m.If(signal_store.en):
            m.d.sync += stored.eq(stored + 1)

        with m.FSM():
            with m.State("inputs"):
                m.d.comb += port.inputs.ready.eq(1)
                with m.If(port.inputs.valid & (stored == model.layers[0] - 1)):
                    m.d.sync += [layer.eq(0), source.eq(0), next_weight.eq(0), neuron.eq(model.layers[0])]
                    m.next = "multiply"
            with m.State("multiply"):
                m.d.comb += [reading.eq(1), at_bias.eq(source == layer_end)]
                m.d.sync += [next_weight.eq(next_weight + 1), source.eq(source + 1)]
                with m.If(at_bias):
                    m.d.sync += [source.eq(layer_start), neuron.eq(neuron + 1)]
                    with m.If((neuron + 1).matches(*starts)):
                        m.d.sync += [source.eq(layer_end), layer.eq(layer + 1)]
                        m.next = "drain"
            with m.State("drain"), m.If(stored == neuron):
                with m.If(stored == starts[-1]):
                    m.next = "outputs"
                with m.Else():
                    m.next = "multiply"
            with m.State("outputs"):
                m.d.comb += port.outputs.valid.eq(1)
                with m.If(port.outputs.ready):
                    m.d.comb += signal.addr.eq(source + 1)
                    m.d.sync += source.eq(source + 1)
                    with m.If(source == starts[-1] - 1):
                        m.d.sync += stored.eq(0)
                        m.next = "inputs"
        return m

    def _neuron_pipeline(self, m: Module, weight: Any, signal: Any, reading: Signal, at_bias: Signal) -> Any:
        """The stream of neurons' values. `weight` and `signal` come from memory a cycle after `reading`."""
        model = self._model
        product = Signal(signed(model.weight_bits + 16))
        total = Signal(signed(len(product) + max(model.layers[:-1]).bit_length()))  # too wide to overflow
        # Bit k of these tells what stage k of the pipeline holds.
        live, closes_sum = Signal(2), Signal(3)
        m.d.sync += [live.eq(live << 1 | reading), closes_sum.eq(closes_sum << 1 | at_bias)]

        m.d.sync += product.eq(weight * Mux(closes_sum[0], Const(ONE, WORD), signal))
        m.d.sync += total.eq(Mux(live[1], Mux(closes_sum[2], 0, total) + product, 0))

        m.submodules.tanh = tanh = Tanh(len(total) + 1)
        m.d.comb += [
            tanh.sums.valid.eq(closes_sum[2]),
            tanh.sums.payload.eq((total + model.rounding) >> model.weight_fraction_bits),
        ]
        return tanh.values
