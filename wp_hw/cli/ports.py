"""`wp-hw ports`: list serial ports, from the system's records."""

import json
from dataclasses import asdict

from wp_hw.cli.shared import Json


def command(as_json: Json = False) -> None:
    """List this computer's serial ports. None is opened, so no board is reset."""
    from wp_link.ports import Host

    ports = sorted(Host().ports(), key=lambda port: port.usb_id is None)
    if as_json:
        print(json.dumps({"ports": [asdict(port) for port in ports]}))
        return
    width = max((len(port.name) for port in ports), default=0)
    for port in ports:
        usb = "not USB" if port.usb_id is None else "USB {:04x}:{:04x}".format(*port.usb_id)
        serial_number = f"serial number {port.serial_number}" if port.serial_number else ""
        print(f"{port.name:{width}}  {usb:13}  {port.description}  {serial_number}".rstrip())
    if ports and ports[0].usb_id is not None:
        print(f"To test a board: wp-hw check {ports[0].name}")
    else:
        print("No USB serial port found. Some cables carry only power, and a CH340 or CP210x board may need a driver.")
