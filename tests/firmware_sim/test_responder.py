import pytest

from firmware_sim.responder import Responder
from tests.vectors import VectorDevice, exchanges


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_vectors(piece):
    board = Responder(VectorDevice())
    for title, request, reply in exchanges():
        pieces = [request[k : k + piece] for k in range(0, len(request), piece)]
        assert b"".join(map(board.receive, pieces)) == reply, title
