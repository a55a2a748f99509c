"""A file beside the socket that a process keeps locked for as long as it lives.

The lock is proof of life that a fork cannot inherit and that a restarted sidecar can still read.
The content lists the process's keepalives, which the sidecar must learn of even when the process
cannot run a line of Python.
"""

import contextlib
import fcntl
import os
from pathlib import Path

import msgspec

_MAX_BYTES = 1 << 20


def path_for(socket_path: str, name: str) -> Path:
    return Path(f"{socket_path}.{name}.lock")


def names(socket_path: str) -> list[str]:
    """The processes, alive or dead, that have a ledger beside this socket."""
    socket = Path(socket_path)
    return [
        file.stem.removeprefix(f"{socket.name}.")
        for file in socket.parent.glob("*.lock")
        if file.name.startswith(f"{socket.name}.")
    ]


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = 0
        # Locked first and named second, so that nobody sees it unlocked.
        draft = path.with_suffix(".draft")
        self._fd = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644)
        os.fchmod(self._fd, 0o644)
        fcntl.lockf(self._fd, fcntl.LOCK_EX)
        draft.rename(path)

    def write(self, keepalives: dict[str, float]) -> None:
        """Records until when, on the monotonic clock, the sidecar beats for each lease."""
        # A handler that reads a whole folder may have closed this file too, which unlocks it.
        fcntl.lockf(self._fd, fcntl.LOCK_EX)
        content = msgspec.json.encode(keepalives).ljust(self._size)
        self._size = os.pwrite(self._fd, content, 0)

    def close(self) -> None:
        remove(self._path)
        os.close(self._fd)


def read(path: Path) -> dict[str, float] | None:
    """Another process's keepalives, or None if it is dead or has no ledger."""
    try:
        with path.open("rb") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return msgspec.json.decode(file.read(_MAX_BYTES), type=dict[str, float])
            return None
    except FileNotFoundError:
        return None
    except (OSError, ValueError):  # empty or half written; and doubt is not death
        return {}


def remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # it may belong to another user
        path.unlink()
