"""The sidecar's socket, and the identity that it keeps beside it across restarts."""

import fcntl
import os
import socket
import uuid
from pathlib import Path

from queuety.errors import ConfigurationError
from queuety.store.exchange import Place


def place() -> Place:
    given = {
        field: os.environ.get(f"QUEUETY_{field.upper()}") or None
        for field in ("cluster", "namespace", "pod_uid", "node", "revision")
    }
    return Place(pod=os.environ.get("QUEUETY_POD") or socket.gethostname(), **given)


def move_in(path: str, *, in_pod: bool) -> tuple[str, socket.socket]:
    """Returns the sidecar's id and its listening socket."""
    try:
        Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        sidecar_id = _claim_identity(path)
        if Path(path).is_socket():
            Path(path).unlink()
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        # Only a pod's containers see its volume, whatever their users. Elsewhere others might.
        Path(path).chmod(0o666 if in_pod else 0o600)
    except BlockingIOError:
        raise ConfigurationError(f"another sidecar already serves {path}") from None
    except OSError as error:
        raise ConfigurationError(f"cannot listen on {path}: {error.strerror or error}") from None
    return sidecar_id, listener


def _claim_identity(path: str) -> str:
    descriptor = os.open(f"{path}.id", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process ends
    stored = os.read(descriptor, 16)
    if len(stored) < 16:
        stored = uuid.uuid4().bytes
        os.pwrite(descriptor, stored, 0)
    return str(uuid.UUID(bytes=stored))
