"""Simulated boards, as the far end of a byte stream."""

import hashlib
import os
import subprocess
from collections.abc import Callable, Sequence
from typing import Protocol

from wp_hw.errors import DeviceError
from wp_link.protocol import NO_BOARD_ID


def board_id(name: str, seed: int) -> bytes:
    """One seed is one board, also to a host that looks for it again."""
    return hashlib.sha256(f"{name} {seed}".encode()).digest()[: len(NO_BOARD_ID)]


class Endpoint(Protocol):
    def feed(self, data: bytes) -> bytes:
        """Give the board `data`, which may be empty, and take what it has sent so far, without waiting."""

    def fileno(self) -> int | None:
        """What becomes readable when the board sends by itself; None if it only ever sends from `feed`."""

    def reboot(self) -> None: ...

    def close(self) -> None: ...


class LocalBoard:
    """A board that is computed in this process, by a function from bytes to bytes."""

    def __init__(self, feed: Callable[[bytes], bytes], reboot: Callable[[], object]) -> None:
        self._feed, self._reboot = feed, reboot

    def feed(self, data: bytes) -> bytes:
        return self._feed(data) if data else b""

    def fileno(self) -> None:
        return None

    def reboot(self) -> None:
        self._reboot()

    def close(self) -> None:
        pass


class ChildBoard:
    """An emulator that has the board's UART on its stdin and stdout. A reboot starts it again. POSIX only."""

    def __init__(self, command: Sequence[str | os.PathLike[str]]) -> None:
        self.command = command
        self._start()

    def feed(self, data: bytes) -> bytes:
        try:
            if data:
                os.write(self._to_child, data)
            if sent := os.read(self._from_child, 65536):
                return sent
        except BlockingIOError:  # nothing sent yet, or a board so far behind that it loses bytes
            return b""
        except BrokenPipeError:
            pass
        raise DeviceError(f"the emulator {self.command[0]} stopped, with status {self.process.wait()}")

    def fileno(self) -> int:
        return self._from_child

    def reboot(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        os.close(self._to_child)
        try:
            self.process.wait(0.2)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        os.close(self._from_child)

    def _start(self) -> None:
        (child_in, self._to_child), (self._from_child, child_out) = os.pipe(), os.pipe()
        self.process = subprocess.Popen(self.command, stdin=child_in, stdout=child_out)
        for theirs, ours in (child_in, self._to_child), (child_out, self._from_child):
            os.close(theirs)
            os.set_blocking(ours, False)
