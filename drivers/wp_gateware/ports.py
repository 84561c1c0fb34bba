"""What a network of your own connects to."""

from amaranth import signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

WORD = signed(16)
ERROR = signed(44)


def network_port() -> wiring.Signature:
    """Seen from the protocol's side. A stream moves one payload in each cycle that has `valid` and `ready`.

    weights: set one weight. Never offered during a presentation.
    inputs: one pattern's inputs, in order. The last one starts the presentation.
    outputs: its outputs, in order, after any delay. `failed` makes the presentation no reading.
    safe: high from power-up, and when the host has closed or fallen silent. All weights are set after it falls.
    """
    return wiring.Signature(
        {
            "weights": Out(stream.Signature(data.StructLayout({"code": WORD, "index": 16}))),
            "inputs": Out(stream.Signature(WORD)),
            "outputs": In(stream.Signature(data.StructLayout({"value": WORD, "failed": 1}))),
            "safe": Out(1, init=1),
        }
    )


def criterion_port() -> wiring.Signature:
    """Seen from the protocol's side: each (output, target) pair is answered by its share of the error."""
    return wiring.Signature(
        {
            "pairs": Out(stream.Signature(data.StructLayout({"output": WORD, "target": WORD}))),
            "errors": In(stream.Signature(data.StructLayout({"value": ERROR, "failed": 1}), always_ready=True)),
            "beta": Out(16),
        }
    )
