"""Puts a simulated board, behind its cable, on a pty or a loopback socket."""

import os
import select
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from firmware_sim.cable import Cable

_IDLE_S = 0.05


class _Pty:
    """A pty's number changes when it is plugged in again, so one that will be is reached through a link."""

    def __init__(self, linked: bool) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="wp_hw-") if linked else None
        self.plug()

    def plug(self) -> None:
        import tty

        # Holding the host's end open too lets clients come and go without hanging the line up.
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.address = os.ttyname(self._slave)
        if self._folder is not None:
            link = Path(self._folder.name, "port")
            link.symlink_to(self.address)
            self.address = str(link)
        self.waitables = [self._master]

    def unplug(self) -> None:
        if self.waitables:
            self.waitables = []
            if self._folder is not None:
                Path(self.address).unlink()
            os.close(self._master)
            os.close(self._slave)

    def read(self, ready: list[int]) -> bytes:
        with suppress(BlockingIOError):  # a client may discard what it wrote
            return os.read(self._master, 4096) if self._master in ready else b""
        return b""

    def write(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # as on a real line, what nobody reads is lost
            os.write(self._master, data)

    def close(self) -> None:
        self.unplug()
        if self._folder is not None:
            self._folder.cleanup()


class _Socket:
    """Serves one client at a time; the next waits its turn."""

    def __init__(self) -> None:
        self._number = 0
        self._client: socket.socket | None = None
        self._listener: socket.socket | None = None
        self.plug()
        self.address = f"socket://127.0.0.1:{self._number}"

    @property
    def waitables(self) -> list[int]:
        return [end.fileno() for end in [self._client or self._listener] if end is not None]

    def plug(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", self._number))
        self._number = self._listener.getsockname()[1]

    def unplug(self) -> None:
        for end in self._client, self._listener:
            if end is not None:
                end.close()
        self._client = self._listener = None

    close = unplug

    def read(self, ready: list[int]) -> bytes:
        if self._listener is None or self.waitables[0] not in ready:
            return b""
        if self._client is None:
            self._client = self._listener.accept()[0]
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._client.setblocking(False)
            return b""
        with suppress(ConnectionError):
            if data := self._client.recv(4096):
                return data
        self._client.close()
        self._client = None
        return b""

    def write(self, data: bytes) -> None:
        if self._client is not None:
            with suppress(BlockingIOError, ConnectionError):
                self._client.send(data)


class Server:
    """`serve` runs until `stopping` is set. Where there are no ptys, it is always a socket."""

    def __init__(self, cable: Cable, use_socket: bool = False) -> None:
        self.cable = cable
        self.stopping = threading.Event()
        try:
            self._plug = _Socket() if use_socket else _Pty(cable.faults.unplug_every > 0)
        except (ImportError, AttributeError):  # Windows has no termios and no os.openpty
            self._plug = _Socket()
        self.address = self._plug.address

    def serve(self) -> None:
        try:
            while not self.stopping.is_set():
                self._turn()
        finally:
            self._plug.close()

    def _turn(self) -> None:
        cable, plug = self.cable, self._plug
        if time.monotonic() < cable.unplugged_until:
            plug.unplug()
            self.stopping.wait(_IDLE_S)
            return
        if not plug.waitables:
            plug.plug()
        board = cable.board.fileno()
        wait_s = min(_IDLE_S, max(0.0, cable.next_event - time.monotonic()))
        ready = select.select(plug.waitables + ([] if board is None else [board]), [], [], wait_s)[0]
        if data := plug.read(ready):
            cable.send(data, time.monotonic())
        if data := cable.receive(time.monotonic()):
            plug.write(data)


@contextmanager
def served(cable: Cable, use_socket: bool = False) -> Iterator[str]:
    """Serve from a thread of this process, and give the port."""
    server = Server(cable, use_socket)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        yield server.address
    finally:
        server.stopping.set()
        thread.join()
