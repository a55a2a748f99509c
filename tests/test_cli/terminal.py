"""Runs a command on a real pseudo-terminal."""

import contextlib
import os
import pty
import re
import subprocess
import sys
import termios

from tests.support.processes import ROOT, environment


def on_terminal(*arguments, typed="", columns=80, on_output=None, **settings):
    """Returns the exit code and all that the terminal received, which `on_output` sees grow."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    env = environment(**settings) | {"TERM": "xterm", "COLUMNS": "", "LINES": "", "NO_COLOR": ""}
    with subprocess.Popen(
        [sys.executable, "-m", "queuety", *map(str, arguments)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=env,
        cwd=ROOT,
    ) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        received = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while data := os.read(ours, 65536):
                received += data
                if on_output:
                    on_output(received.decode(errors="ignore"))
    os.close(ours)
    return process.returncode, received.decode()


def without_styles(received):
    return re.sub(r"\x1b\[[\d;]*m", "", received).replace("\r\n", "\n")
