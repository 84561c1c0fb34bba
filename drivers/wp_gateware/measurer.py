"""One measurement: presents the selected patterns, and reports their errors or outputs."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from wp_gateware.ports import ERROR, WORD, criterion_port, network_port
from wp_link.protocol import MAX_COUNT, NO_READING_SHIFT, READING_BYTES, SHIFT_BITS, Description, Report

_MANTISSA_BITS = 8 * READING_BYTES - SHIFT_BITS


def measure_port() -> wiring.Signature:
    """Seen from the interpreter. `start` is a pulse, and `busy` rises in the next cycle."""
    return wiring.Signature(
        {
            "store": Out(stream.Signature(data.StructLayout({"word": WORD, "address": 16}), always_ready=True)),
            "deselect": Out(1),
            "select": Out(stream.Signature(8, always_ready=True)),
            "n_selected": In(8),
            "report": Out(2),
            "beta": Out(16),
            "start": Out(1),
            "busy": In(1),
            "data": In(stream.Signature(8, always_ready=True)),
            "output_failed": In(1),
        }
    )


class Measurer(wiring.Component):
    """Holds the pattern memory and the list of selected slots."""

    def __init__(self, description: Description) -> None:
        self._about = description
        network = network_port().members
        super().__init__(
            {
                "control": In(measure_port()),
                "inputs": network["inputs"],
                "outputs": network["outputs"],
                "criterion": Out(criterion_port()),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        about, control, outputs, criterion = self._about, self.control, self.outputs, self.criterion
        width = about.n_inputs + about.n_outputs
        word, slot = self._memories(m, about.slots * width)

        row, column, address = Signal(8), Signal(range(width + 1)), Signal.like(word.addr)
        total = Signal(signed(ERROR.width + (MAX_COUNT * about.n_outputs).bit_length()))
        shift, failed = Signal(SHIFT_BITS), Signal()
        # What is left to report, low byte first.
        report, report_bytes = Signal(8 * READING_BYTES), Signal(range(READING_BYTES + 1))

        m.d.comb += [
            slot.addr.eq(row),
            word.addr.eq(address),
            self.inputs.payload.eq(word.data),
            criterion.pairs.payload.target.eq(word.data),
            criterion.pairs.payload.output.eq(outputs.payload.value),
            criterion.beta.eq(control.beta),
            control.data.payload.eq(report),
            control.data.valid.eq(report_bytes != 0),
        ]
        m.d.sync += address.eq(word.addr)
        with m.If(report_bytes != 0):
            m.d.sync += [report.eq(report >> 8), report_bytes.eq(report_bytes - 1)]

        def next_word() -> None:
            m.d.comb += word.addr.eq(address + 1)
            m.d.sync += column.eq(column + 1)

        def next_pattern() -> None:
            with m.If(row == control.n_selected):
                m.d.sync += row.eq(0)
                m.next = "finish"
            with m.Else():
                m.next = "pattern"

        with m.FSM() as fsm:
            with m.State("idle"), m.If(control.start):
                m.d.sync += control.output_failed.eq(0)
                m.next = "pattern"
            with m.State("pattern"):
                m.d.comb += word.addr.eq(slot.data * width)
                m.d.sync += [row.eq(row + 1), column.eq(0)]
                m.next = "inputs"
            with m.State("inputs"):
                m.d.comb += self.inputs.valid.eq(1)
                with m.If(self.inputs.ready):
                    next_word()
                    with m.If(column == about.n_inputs - 1):
                        with m.If(control.report == Report.OUTPUTS):
                            m.next = "report outputs"
                        with m.Else():
                            m.next = "output"

            with m.State("report outputs"), m.If(report_bytes == 0):
                m.d.comb += outputs.ready.eq(1)
                with m.If(outputs.valid):
                    next_word()
                    m.d.sync += [report.eq(outputs.payload.value), report_bytes.eq(2)]
                    m.d.sync += control.output_failed.eq(control.output_failed | outputs.payload.failed)
                    with m.If(column == width - 1):
                        next_pattern()

            with m.State("output"):
                m.d.comb += [criterion.pairs.valid.eq(outputs.valid), outputs.ready.eq(criterion.pairs.ready)]
                with m.If(outputs.valid & outputs.ready):
                    next_word()
                    m.d.sync += failed.eq(failed | outputs.payload.failed)
                    m.next = "error"
            with m.State("error"), m.If(criterion.errors.valid):
                error = criterion.errors.payload
                m.d.sync += [total.eq(total + error.value), failed.eq(failed | error.failed)]
                with m.If(column != width):
                    m.next = "output"
                with m.Elif((control.report == Report.EACH) | (row == control.n_selected)):
                    m.next = "report error"
                with m.Else():
                    m.next = "pattern"
            with m.State("report error"):
                top = total[_MANTISSA_BITS - 1 :]
                no_reading = failed | (shift == NO_READING_SHIFT)
                with m.If(no_reading | top.all() | ~top.any()):
                    m.d.sync += report.eq(Mux(no_reading, NO_READING_SHIFT, Cat(shift, total)))
                    m.d.sync += [report_bytes.eq(READING_BYTES), total.eq(0), shift.eq(0), failed.eq(0)]
                    next_pattern()
                with m.Else():
                    m.d.sync += [total.eq(total >> 1), shift.eq(shift + 1)]
            with m.State("finish"), m.If(report_bytes == 0):
                m.next = "idle"
        m.d.comb += control.busy.eq(~fsm.ongoing("idle"))
        return m

    def _memories(self, m: Module, n_words: int) -> tuple[Any, Any]:
        """Read ports on the patterns' words and on the selected slots, which `control` fills."""
        control = self.control
        m.submodules.words = words = Memory(shape=WORD, depth=n_words, init=[])
        m.submodules.slots = slots = Memory(shape=8, depth=MAX_COUNT + 1, init=[])
        word_store, slot_store = words.write_port(), slots.write_port()
        m.d.comb += [
            word_store.en.eq(control.store.valid),
            word_store.addr.eq(control.store.payload.address),
            word_store.data.eq(control.store.payload.word),
            slot_store.en.eq(control.select.valid),
            slot_store.addr.eq(control.n_selected),
            slot_store.data.eq(control.select.payload),
        ]
        m.d.sync += control.n_selected.eq(Mux(control.deselect, 0, control.n_selected + control.select.valid))
        return words.read_port(), slots.read_port()
