"""Byte streams to boards, through pyserial or pyvisa, and the list of this machine's serial ports."""

import errno
import re
import select
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import serial
from serial.tools import list_ports

from wp_link.errors import LinkError, PortBusy, PortLost, SettingError
from wp_link.framing import END

POLL_S = 0.005
_WRITE_TIMEOUT_S = 2.0
_BOOTLOADER_BAUD = 1200

_PORT_FAILURES: tuple[type[Exception], ...] = (OSError,)
if sys.platform != "win32":
    import termios

    _PORT_FAILURES += (termios.error,)


@dataclass(frozen=True, kw_only=True)
class LinkSettings:
    """docs/boards.md describes each."""

    baud: int = 115200
    # A Pico is silent without DTR, and an ESP32 is held in reset by RTS without DTR: both on suits all.
    dtr: bool = True
    rts: bool = True
    timeout_s: float = 5.0
    reconnect_s: float = 15.0
    visa_library: str = ""

    def __post_init__(self) -> None:
        if self.baud == _BOOTLOADER_BAUD:
            raise SettingError("opening at 1200 baud sends many boards into their bootloader: use another rate")
        if not (self.baud > 0 and self.timeout_s > 0 and self.reconnect_s >= 0):
            raise SettingError("baud and timeout_s must be positive, and reconnect_s 0 or more")

    def wire_s(self, n_bytes: float) -> float:
        return n_bytes * 10 / self.baud


@dataclass(frozen=True)
class PortInfo:
    name: str
    description: str = ""
    usb_id: tuple[int, int] | None = None
    serial_number: str | None = None


class Port(Protocol):
    """Both methods raise `PortLost`."""

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Whatever has arrived; nothing if the line stayed quiet for `POLL_S`."""

    def close(self) -> None: ...


class Host:
    """This machine's ports and clock. A simulation puts its own in their place."""

    now = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)

    def ports(self) -> list[PortInfo]:
        """The serial ports, from the system's records: none is opened."""
        return [
            PortInfo(
                port.device, port.description, None if port.vid is None else (port.vid, port.pid), port.serial_number
            )
            for port in sorted(list_ports.comports())
        ]

    def open(self, address: str, settings: LinkSettings) -> Port:
        if "::" in address and not re.match(r"[a-z0-9]+://", address):
            return VisaPort(address, settings)
        return SocketPort(address, settings) if address.startswith("socket://") else SerialPort(address, settings)


class SerialPort:
    """Every setting is made before opening: on Windows a later one corrupts bytes that are on their way out."""

    _read_timeout_s = POLL_S

    def __init__(self, address: str, settings: LinkSettings) -> None:
        try:
            self._serial = port = serial.serial_for_url(
                address,
                do_not_open=True,
                baudrate=settings.baud,
                timeout=self._read_timeout_s,
                write_timeout=None if address.startswith("rfc2217://") else _WRITE_TIMEOUT_S,
                exclusive=True,
            )
            port.dtr, port.rts = settings.dtr, settings.rts
            port.open()
        except ValueError as error:
            raise SettingError(f"cannot open {address}: {error}") from None
        except _PORT_FAILURES as error:
            raise _explained(address, error) from None
        # Cuts an FTDI bridge's 16 ms to 1 ms. Only Linux has it, and only for some drivers.
        with suppress(AttributeError, NotImplementedError, ValueError):
            port.set_low_latency_mode(True)

    def write(self, data: bytes) -> None:
        try:
            self._serial.write(data)
        except _PORT_FAILURES as error:
            raise PortLost(str(error)) from None

    def read(self) -> bytes:
        try:
            return self._read()
        except _PORT_FAILURES as error:
            raise PortLost(str(error)) from None

    def _read(self) -> bytes:
        first = self._serial.read(1)
        return first and first + self._serial.read(self._serial.in_waiting)

    def close(self) -> None:
        # Closing waits for unsent bytes, which a hung board never takes.
        with suppress(*_PORT_FAILURES):
            self._serial.reset_output_buffer()
        with suppress(*_PORT_FAILURES):
            self._serial.close()


class SocketPort(SerialPort):
    """pyserial's socket:// leaves Nagle's delay on, and cannot say how many bytes are waiting."""

    _read_timeout_s = 0

    def __init__(self, address: str, settings: LinkSettings) -> None:
        super().__init__(address, settings)
        borrowed = socket.socket(fileno=self._serial.fileno())
        borrowed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        borrowed.detach()

    def _read(self) -> bytes:
        select.select([self._serial], [], [], POLL_S)
        return self._serial.read(4096)


class VisaPort:
    def __init__(self, address: str, settings: LinkSettings) -> None:
        import pyvisa
        from pyvisa.constants import SerialTermination

        if not (settings.dtr and settings.rts):
            raise SettingError("dtr and rts cannot be set through VISA: give the serial port's own name instead")
        self._failures = (pyvisa.Error, *_PORT_FAILURES)
        self._timed_out = pyvisa.constants.StatusCode.error_timeout
        attributes: dict[str, Any] = {"timeout": 1000 * POLL_S, "open_timeout": int(1000 * settings.timeout_s)}
        if address.upper().startswith("ASRL"):
            attributes |= {"baud_rate": settings.baud, "end_input": SerialTermination.none}
        try:
            # The manager is shared by the whole process: closing it would close other people's instruments.
            self._resource: Any = pyvisa.ResourceManager(settings.visa_library).open_resource(address, **attributes)
        except Exception as error:  # noqa: BLE001 (pyvisa-py raises a plain Exception when it cannot connect)
            raise _explained(address, error) from None

    def write(self, data: bytes) -> None:
        try:
            self._resource.write_raw(data)
        except self._failures as error:
            raise PortLost(str(error)) from None

    def read(self) -> bytes:
        # Byte by byte, because a longer read that times out throws away what it had got.
        data = b""
        try:
            while len(data) < 64 and not data[1:].endswith(END):
                data += self._resource.read_bytes(1)
        except self._failures as error:
            if getattr(error, "error_code", None) != self._timed_out:
                raise PortLost(str(error)) from None
        return data

    def close(self) -> None:
        with suppress(*self._failures):
            self._resource.close()


def _explained(address: str, error: Exception) -> LinkError:
    # On Windows pyserial gives no error number, only the text of the first exception.
    number, text = getattr(error, "errno", None), str(error)
    if number in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in text or "VI_ERROR_RSRC_BUSY" in text:
        return PortBusy(
            f"{address} is in use by another program. Close the Arduino IDE's Serial Monitor, any terminal and any "
            "other wp-hw. On Linux, ModemManager also holds a port for some seconds after it is plugged in."
        )
    if number in (errno.EACCES, errno.EPERM):
        return LinkError(
            f"no permission to open {address}. On Linux run 'sudo usermod -aG dialout $USER' (the group is uucp on "
            "Arch), then log in again."
        )
    if number in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in text:
        return LinkError(f"there is no port {address}. Check the cable; 'wp-hw ports' lists the ports that there are.")
    return LinkError(f"cannot open {address}: {text}")
