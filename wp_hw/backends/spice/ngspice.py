"""One ngspice process, driven through its pipe mode."""

import contextlib
import queue
import re
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, cast

from wp_hw.errors import DeviceError, UsageError

_END_OF_REPLY = "wp_hw_end_of_reply"
# Asked after an error in a parameter. It would swallow our commands as answers.
_QUESTION = "Run Spice anyway?"
# ngspice has no status codes: a failed command prints, and the next one runs.
_FAILURE = re.compile(r"^\s*error\b(?!: \(external\))|simulation\(s\) aborted", re.IGNORECASE | re.MULTILINE)
# When all else has failed, ngspice passes off the end of a short transient as an operating point.
_LAST_RESORT = "Transient op started"
_CHATTER = re.compile(
    r"Note:|Circuit:|Doing analysis|Warning: Further gmin|Warning from checkvalid|ERROR: \(external\)"
    r"|please check if X-server|or ngspice is compiled|-+( +-+)*$"
)
_PROGRESS = re.compile(r"Trying gmin = +\S+|Supplies reduced to +\S+")
_VALUE = re.compile(r'^"[^"]+" = (-?\d[\d.]*e[+-]\d+)$', re.MULTILINE)
_LISTED_VECTOR = re.compile(r"^\s+(?:V\((\S+)\)|(\S+))\s*: \w+, real", re.MULTILINE)
_MAX_QUOTED_LINES = 24

Replies = queue.SimpleQueue[tuple[str, bool]]
"""What ngspice printed, and whether it got to the end."""


def find_ngspice() -> str:
    # On Windows, ngspice.exe opens a window of its own; ngspice_con.exe is the console program.
    program = shutil.which("ngspice_con") or shutil.which("ngspice")
    if program is None:
        raise UsageError(
            "ngspice is not on the PATH. Install it: `sudo apt-get install ngspice`, `brew install ngspice`, "
            "or on Windows from https://ngspice.sourceforge.io"
        )
    return program


def prepare_netlist(netlist: bytes, seed: int) -> bytes:
    """The circuit without its own script, and with a random seed. Every line keeps its number."""
    lines = netlist.splitlines() or [b""]
    in_script = False
    for number, line in enumerate(lines[1:], 1):
        word = (line.lower().split() or [b""])[0]
        if word == b".end":
            del lines[number:]
            break
        if word in (b".control", b".endc"):
            in_script = word == b".control"
        elif in_script and not word.startswith(b"pre_"):  # pre_osdi loads a model
            lines[number] = b"*"
    if not any(re.match(rb"\s*\.opt\w*\s.*\bseed\s*=", line, re.IGNORECASE) for line in lines):
        lines.append(b".option seed=%d" % (seed % (2**31 - 1) + 1))  # ngspice takes 1 to 2**31 - 1
    return b"\n".join([*lines, b".end", b""])


class Ngspice:
    """Starts with the netlist loaded. After any failure it is closed, since its state is then unknown."""

    def __init__(self, netlist: bytes, folder: Path, timeout_s: float) -> None:
        self.commands_run = 0
        self._timeout_s = timeout_s
        self._applied: dict[str, float] = {}
        self._replies: Replies = queue.SimpleQueue()
        with tempfile.TemporaryDirectory(prefix="wp_hw_") as scratch:
            deck = Path(scratch, "netlist.cir")
            deck.write_bytes(netlist)
            self.process = subprocess.Popen(
                [find_ngspice(), "-p", str(deck)],
                cwd=folder,  # where the netlist's includes and its .spiceinit are
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # Ctrl-C is ours to handle; ngspice ends when its input does
            )
            self._commands = cast(IO[str], self.process.stdin)
            self._stop = weakref.finalize(self, _stop, self.process, self._commands)
            threading.Thread(target=_read_replies, args=(self.process.stdout, self._replies), daemon=True).start()
            self._run(["set num_threads=1", "set numdgt=16", "set nomoremode"])

    @property
    def closed(self) -> bool:
        return self._commands.closed

    def list_vectors(self, sources: Mapping[str, float]) -> list[str]:
        """The name of every node voltage and branch current."""
        listing = self._run(["save all", *self._alter(sources), "op", "display", "destroy all"])
        return [numbered or named for numbered, named in _LISTED_VECTOR.findall(listing)]

    def solve(self, sources: Mapping[str, float], vectors: Sequence[str]) -> list[float]:
        """The vectors at the operating point with these DC values. They are the same vectors in every call."""
        names = " ".join(f'"{name}"' for name in vectors)
        first = [] if self._applied else [f"save {names}"]
        reply = self._run([*first, *self._alter(sources), "op", f"print {names}", "destroy all"])
        self._applied = dict(sources)
        reading = [float(value) for value in _VALUE.findall(reply)]
        if len(reading) != len(vectors):
            self.close()
            raise DeviceError(f"ngspice gave no usable output:\n{_quote(reply)}")
        return reading

    def _alter(self, sources: Mapping[str, float]) -> list[str]:
        return [f"alter {name} dc={value!r}" for name, value in sources.items() if value != self._applied.get(name)]

    def _run(self, commands: Sequence[str]) -> str:
        """What the commands print, or a `DeviceError` in ngspice's words."""
        self.commands_run += len(commands)
        try:
            with contextlib.suppress(OSError):  # it has exited, and the reply says why
                self._commands.write("\n".join([*commands, f"echo {_END_OF_REPLY}\n"]))
                self._commands.flush()
            try:
                reply, complete = self._replies.get(timeout=self._timeout_s)
            except queue.Empty:
                raise DeviceError(f"ngspice gave no answer in {self._timeout_s:g} s (timeout_s)") from None
            if _LAST_RESORT in reply:
                raise DeviceError(f"ngspice found no operating point:\n{_quote(reply.partition(_LAST_RESORT)[0])}")
            if not complete or _FAILURE.search(reply):
                raise DeviceError(f"ngspice {'says' if complete else 'stopped'}:\n{_quote(reply)}")
        except BaseException:
            self.close()
            raise
        return reply

    def close(self) -> None:
        self._stop()


def _read_replies(output: IO[str], replies: Replies) -> None:
    lines: list[str] = []
    with output:
        for line in output:
            if _QUESTION in line:
                break
            if line.rstrip() == _END_OF_REPLY:
                replies.put(("".join(lines), True))
                lines = []
            else:
                lines.append(line)
    replies.put(("".join(lines), False))


def _stop(process: subprocess.Popen[str], commands: IO[str]) -> None:
    process.kill()
    process.wait()
    with contextlib.suppress(OSError):
        commands.close()


def _quote(reply: str) -> str:
    """The lines of a reply that tell what went wrong, each once."""
    stripped = (_PROGRESS.sub("", line).strip() for line in reply.splitlines())
    lines = list(dict.fromkeys(line for line in stripped if line and not _CHATTER.match(line)))
    if len(lines) > _MAX_QUOTED_LINES:
        lines[_MAX_QUOTED_LINES - 6 : -5] = ["..."]
    return "\n".join(f"  {line}" for line in lines)
