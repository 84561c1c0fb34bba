"""As near to Windows as this system comes: its modules, its code page and its way of starting processes."""

import os
from pathlib import Path

from tests.cli.running import finish, start, write_blobs

# Python runs this at start-up, in the virtual board's process too.
SITECUSTOMIZE = """
import multiprocessing, os, signal, subprocess, sys
import serial  # it picks its own implementation by os.name

multiprocessing.set_start_method("spawn", force=True)
for name in ("fcntl", "termios", "tty", "pty", "resource", "pwd", "grp", "readline", "curses", "syslog"):
    sys.modules[name] = None
for name in ("fork", "openpty", "forkpty", "killpg", "setsid", "getuid", "geteuid", "sched_getaffinity", "mkfifo"):
    vars(os).pop(name, None)
for name in ("SIGHUP", "SIGALRM", "SIGPIPE", "SIGUSR1", "alarm", "setitimer", "pthread_kill", "pause"):
    vars(signal).pop(name, None)
"""


def test_demo_train_and_resume_need_nothing_that_windows_lacks():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(SITECUSTOMIZE, encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve()), "PYTHONIOENCODING": "cp1252:strict"}
    # Without UTF-8 as the default, a file that is opened with no encoding fails on these labels.
    environment |= {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "LC_ALL": "C"}

    def printed_by(*arguments):
        outcome = finish(start(*arguments, env=environment, encoding="cp1252"))
        assert outcome.status == 0, outcome.err
        return outcome.out

    assert printed_by("demo").count("XOR learned") == 3
    trained = printed_by(
        "train", write_blobs(labels=("café", "日本")), "--method", "spsa", "--epochs", 5, "--out", "run"
    )
    assert "café" in trained
    assert "\\u65e5" in trained
    assert "20.0 epochs" in printed_by("resume", "run", "--epochs", 20)
