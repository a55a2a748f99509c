"""The pod's only database client. `server.py` wires its parts together."""

import os
import sys
from typing import NoReturn

import msgspec

from queuety_sidecar import supervisor
from queuety_sidecar.settings import VARIABLE, Settings


def become(settings: Settings) -> NoReturn:
    """Replaces this process with the sidecar's supervisor."""
    command = [sys.executable, "-I", "-S", supervisor.__file__, *["--private"] * settings.private]
    environment = os.environ | {VARIABLE: msgspec.json.encode(settings).decode()}
    os.execve(sys.executable, command, environment)
