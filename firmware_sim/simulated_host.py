"""A computer with simulated ports and a simulated clock: hours of faults take seconds, the same way every time.

host = SimulatedHost({"COM3": backends.build("virtual", (2, 3, 1), damage=0.002)})
board = host.connect("COM3")
"""

import random
from collections.abc import Sequence
from typing import Any

from firmware_sim.cable import Cable
from wp_hw.backends.board import Board, BoardSettings
from wp_link.errors import LinkError, PortLost
from wp_link.ports import POLL_S, Host, LinkSettings, Port, PortInfo

_CLONE_USB_ID = (0x1A86, 0x7523)


class SimulatedHost(Host):
    """`cables` are by port name, and may be changed at any time. Their boards must be computed in this process."""

    def __init__(self, cables: dict[str, Cable]) -> None:
        self.cables = cables
        self.time_s = 0.0
        self._rng = random.Random(0)
        self.opened: list[str] = []

    def connect(self, name: str, layers: Sequence[int] | None = None, **options: Any) -> Board:
        return Board(name, layers, BoardSettings(**options), self)

    def now(self) -> float:
        return self.time_s

    def sleep(self, seconds: float) -> None:
        self.time_s += seconds

    def random_bytes(self, count: int) -> bytes:
        return self._rng.randbytes(count)

    def ports(self) -> list[PortInfo]:
        return [PortInfo(name, "USB Serial", _CLONE_USB_ID) for name in self.cables if self.plugged(name)]

    def plugged(self, name: str) -> Cable | None:
        cable = self.cables.get(name)
        return cable if cable is not None and self.time_s >= cable.unplugged_until else None

    def open(self, address: str, settings: LinkSettings) -> Port:
        if (cable := self.plugged(address)) is None:
            raise LinkError(f"there is no port {address}")
        self.opened.append(address)
        return _SimulatedPort(self, address, cable)


class _SimulatedPort:
    def __init__(self, host: SimulatedHost, name: str, cable: Cable) -> None:
        self._host, self._name, self._cable = host, name, cable
        self._plugged_at = cable.unplugged_until

    def write(self, data: bytes) -> None:
        self._require_plugged()
        self._cable.send(data, self._host.time_s)

    def read(self) -> bytes:
        host, cable = self._host, self._cable
        until = host.time_s + POLL_S
        while True:
            self._require_plugged()
            if (data := cable.receive(host.time_s)) or host.time_s >= until:
                return data
            host.time_s = max(host.time_s, min(until, cable.next_event))

    def close(self) -> None:
        pass

    def _require_plugged(self) -> None:
        if self._host.cables.get(self._name) is not self._cable or self._cable.unplugged_until != self._plugged_at:
            raise PortLost("the device was disconnected")
