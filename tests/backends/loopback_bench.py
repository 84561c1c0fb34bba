"""Two sources and a meter on loopback sockets, wired to a 2-2-1 network, with faults on request."""

import contextlib
import re
import socket
import threading
import time
from collections import defaultdict, deque

import numpy as np

from tests.rigs import forward

RIG_FILE = """
kind = "scpi"
layers = [2, 2, 1]
visa_library = "@py"

[instruments.dac]
resource = "{dac}"
identity = "DAC"
startup = ["OUTP ON"]
safe = ["OUTP OFF"]

[instruments.smu]
resource = "{smu}"
startup = ["OUTP ON"]
safe = ["OUTP OFF"]

[instruments.dmm]
resource = "{dmm}"

[[weights]]
instrument = "dac"
channels = [1, 2, 3, 4, 5, 6, 7, 8, 9]
set = "SOUR{{channel}}:VOLT {{value}}"
unit = "V"
limits = [-4, 4]

[[inputs]]
instrument = "smu"
channels = [1, 2]
set = "SOUR{{channel}}:VOLT {{value}}"
unit = "V"
limits = [-1, 1]

[[outputs]]
instrument = "dmm"
query = "READ?"
unit = "V"
"""


class LoopbackInstrument:
    """`scripted[query]` queues stand-ins for the next replies: bytes, or a function of the connection."""

    def __init__(self, model, queries=None):
        self.model = model
        self.queries = queries or {}
        self.scripted = defaultdict(deque)
        self.heard, self.history, self.packets = [], defaultdict(list), []
        self.volts, self.errors = defaultdict(float), deque()
        self.output_on, self.status = False, 128
        self._connections = []
        self._server = socket.create_server(("127.0.0.1", 0))
        self.resource = f"TCPIP::127.0.0.1::{self._server.getsockname()[1]}::SOCKET"
        threading.Thread(target=self._accept, daemon=True).start()

    def hang_up(self):
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def restart(self):
        self.hang_up()
        self.volts.clear()
        self.output_on, self.status = False, 128

    def stop(self):
        with contextlib.suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.hang_up()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._server.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._connections.append(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        pending = b""
        with connection, contextlib.suppress(OSError):
            while packet := connection.recv(65536):
                self.packets.append(packet)
                *lines, pending = (pending + packet).split(b"\n")
                for line in map(bytes.decode, lines):
                    self.heard.append(line)
                    if self.scripted[line]:
                        reply = self.scripted[line].popleft()
                        reply(connection) if callable(reply) else connection.sendall(reply)
                    elif (reply := self.obey(line)) is not None:
                        connection.sendall(f"{reply}\n".encode())

    def obey(self, line):
        if setting := re.fullmatch(r"SOUR(\d+):VOLT (\S+)", line):
            self.volts[int(setting[1])] = float(setting[2])
            self.history[int(setting[1])].append(float(setting[2]))
        elif setting := re.fullmatch(r"SOUR(\d+):VOLT\?", line):
            return self.volts[int(setting[1])]
        elif line in ("OUTP ON", "OUTP OFF"):
            self.output_on = line == "OUTP ON"
        elif line == "*CLS":
            self.status = 0
            self.errors.clear()
        elif line == "*ESR?":
            status, self.status = self.status, 0
            return status
        elif line == "SYST:ERR?":
            return self.errors.popleft() if self.errors else '+0,"No error"'
        elif line in self.queries:
            return self.queries[line]()
        elif (reply := {"*IDN?": f"Loopback,{self.model},1,1.0", "*OPC?": 1, "TRIP?": 0}.get(line)) is not None:
            return reply
        else:
            self.errors.append('-113,"Undefined header"')
        return None

    def levels(self, count):
        return np.array([self.volts[channel + 1] * self.output_on for channel in range(count)])


class Bench(contextlib.AbstractContextManager):
    def __init__(self):
        self.dac, self.smu = LoopbackInstrument("DAC"), LoopbackInstrument("SMU")
        self.dmm = LoopbackInstrument("DMM", {"READ?": self.output, "ERR?": self.error})
        self.rig_file = RIG_FILE.format(dac=self.dac.resource, smu=self.smu.resource, dmm=self.dmm.resource)

    def output(self):
        return float(forward((2, 2, 1), self.dac.levels(9), self.smu.levels(2))[0])

    def error(self):
        return 0.5 * (self.smu.volts[3] - self.output()) ** 2

    def __exit__(self, *exception):
        for instrument in (self.dac, self.smu, self.dmm):
            instrument.stop()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
