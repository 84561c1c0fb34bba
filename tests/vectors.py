"""The protocol's test vectors, and the device that they are recorded against (see docs/protocol.md)."""

from pathlib import Path

from wp_link.protocol import Ability, Description

PATH = Path(__file__).parents[1] / "docs" / "protocol_vectors.txt"

DESCRIPTION = Description(
    abilities=Ability.OUTPUTS | Ability.BETA,
    board_id=bytes(range(1, 9)),
    name="vectors",
    max_request=64,
    max_reply=48,
    max_weights=3,
    n_weights=3,
    n_inputs=2,
    n_outputs=1,
    slots=4,
    code_min=-1000,
    code_max=1000,
    input_min=-16,
    input_max=16,
    output_min=-4096,
    output_max=4096,
    weight_unit=1 / 256,
    input_unit=1 / 16,
    output_unit=1 / 4096,
    error_unit=2**-24,
    presentation_ns=1000,
    write_ns=0,
    layers=(2, 1),
)


def exchanges():
    """(title, bytes to the board, all that the board then sends), in order from power-up."""
    found = []
    for block in PATH.read_text(encoding="ascii").split("\n\n")[1:]:
        title, request, reply = block.strip().split("\n")
        found.append((title[2:], bytes.fromhex(request[1:]), bytes.fromhex(reply[1:])))
    return found


class VectorDevice:
    def __init__(self, description=DESCRIPTION):
        self.description = description
        self.weights = [0] * description.n_weights
        self.presentations = self.times_made_safe = 0

    def set_layers(self, layers):
        return False

    def set_weight(self, index, code):
        self.weights[index] = code

    def outputs(self, patterns):
        self.presentations += len(patterns)
        *weights, bias = self.weights
        return [sum(w * x for w, x in zip(weights, pattern, strict=False)) + bias for pattern in patterns]

    def errors(self, patterns, beta):
        pairs = zip(patterns, self.outputs(patterns), strict=True)
        return [None if pattern[-1] == -32768 else 1001 * (pattern[-1] - output) + beta for pattern, output in pairs]

    def make_safe(self):
        self.times_made_safe += 1
