"""An Arduino Uno in simavr, run in this process and cycle by cycle."""

import ctypes
import re
from ctypes import POINTER, c_bool, c_char_p, c_int, c_uint8, c_uint32, c_uint64
from functools import cache
from typing import Protocol

from firmware_sim.uno.build import compile_harness
from wp_hw.errors import DeviceError

CYCLES_A_SECOND = 16_000_000
RAM_BYTES = 2048
EEPROM_BYTES = 1024

_UART_BYTE, _SPI_BYTE, _PORT_B, _CONVERSION = range(4)
_MAX_EVENTS = 4096
_UNUSED_RAM = re.compile(b"\xa5+")
_LED_BIT = 1 << 5


class Wiring(Protocol):
    """What is connected to the SPI bus, to pins 8 to 13 (port B) and to A0."""

    def clock_in(self, byte: int) -> None: ...

    def set_port_b(self, levels: int) -> None: ...

    def millivolts(self) -> int: ...


class _State(ctypes.Structure):
    """The first fields of harness.c's `uno_t`."""

    _fields_ = (
        ("cycle", c_uint64),
        ("last_sent_cycle", c_uint64),
        ("n_events", c_uint32),
        ("idle", c_bool),
        ("crashed", c_bool),
        ("events", c_uint8 * (2 * _MAX_EVENTS)),
        ("ram", POINTER(c_uint8)),
        ("eeprom", POINTER(c_uint8)),
    )


@cache
def _harness() -> ctypes.CDLL:
    library, uno = ctypes.CDLL(str(compile_harness())), POINTER(_State)
    library.uno_open.restype = uno
    library.uno_open.argtypes = c_char_p, c_uint32
    library.uno_send.argtypes = uno, c_char_p, c_uint32
    library.uno_run.argtypes = uno, c_uint64, c_bool
    library.uno_set_pin_d.argtypes = uno, c_int, c_int
    library.uno_set_a0.argtypes = uno, c_uint32
    return library


class Uno:
    """Time passes only inside `run`, `exchange` and `power_up`."""

    def __init__(self, program: bytes, eeprom: bytes = b"", wiring: Wiring | None = None) -> None:
        self._library, self.wiring = _harness(), wiring
        self._uno = self._library.uno_open(program, len(program))
        self.state = self._uno.contents
        self._port_b = 0
        ctypes.memmove(self.state.eeprom, eeprom.ljust(EEPROM_BYTES, b"\xff"), EEPROM_BYTES)
        self.power_up()

    def power_up(self) -> None:
        """Lose all but the EEPROM, and run until the sketch is ready."""
        self._library.uno_power_up(self._uno)
        self._set_port_b(0)
        self.run(1.0, stop_when_idle=True)

    def send(self, data: bytes) -> None:
        self._library.uno_send(self._uno, data, len(data))

    def run(self, seconds: float, stop_when_idle: bool = False) -> bytes:
        """What the UART sends in that much emulated time."""
        state, sent = self.state, bytearray()
        until = state.cycle + round(seconds * CYCLES_A_SECOND)
        while state.cycle < until and not (stop_when_idle and state.idle):
            self._library.uno_run(self._uno, until, stop_when_idle)
            if state.crashed:
                raise DeviceError("the sketch crashed in simavr")
            events = ctypes.string_at(state.events, 2 * state.n_events)
            for kind, value in zip(events[::2], events[1::2], strict=True):
                if kind == _UART_BYTE:
                    sent.append(value)
                elif kind == _PORT_B:
                    self._set_port_b(value)
                elif self.wiring and kind == _SPI_BYTE:
                    self.wiring.clock_in(value)
                elif self.wiring and kind == _CONVERSION:
                    self._library.uno_set_a0(self._uno, self.wiring.millivolts())
        return bytes(sent)

    def exchange(self, request: bytes) -> bytes:
        self.send(request)
        return self.run(60.0, stop_when_idle=True)

    def set_pin(self, pin: int, high: bool) -> None:
        """Drive one of the pins 2 to 7."""
        self._library.uno_set_pin_d(self._uno, pin, high)

    @property
    def led(self) -> bool:
        return bool(self._port_b & _LED_BIT)

    @property
    def eeprom(self) -> bytes:
        return ctypes.string_at(self.state.eeprom, EEPROM_BYTES)

    @property
    def free_ram(self) -> int:
        """Bytes between the variables and the deepest that the stack has been since power-up."""
        return max(map(len, _UNUSED_RAM.findall(ctypes.string_at(self.state.ram, RAM_BYTES))), default=0)

    def close(self) -> None:
        if self._uno is not None:
            self._library.uno_close(self._uno)
            self._uno = None
            del self.state

    def _set_port_b(self, levels: int) -> None:
        self._port_b = levels
        if self.wiring:
            self.wiring.set_port_b(levels)
