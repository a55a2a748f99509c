"""`queuety dev`."""

import contextlib
import fcntl
import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from queuety.dev import stack
from queuety.errors import ConfigurationError
from queuety.processes import die_with_parent


def serve(app: str, data: Path, dashboard_port: int | None, settings: Mapping[str, Any]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    environment = {
        f"QUEUETY_{name.upper()}": ",".join(value) if isinstance(value, list) else str(value)
        for name, value in settings.items()
        if value is not None
    }
    with contextlib.ExitStack() as running:
        socket_dir = running.enter_context(_occupy(data))
        dsn = running.enter_context(stack.database(data / "postgres", socket_dir))
        worker = running.enter_context(stack.worker(app, dsn, environment))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: worker.send_signal(received))
        print(f"export QUEUETY_DATABASE_URL={shlex.quote(dsn)}", flush=True)
        if dashboard_port is not None:
            running.enter_context(_dashboard(dsn, dashboard_port))
        return worker.wait()


@contextlib.contextmanager
def _occupy(data: Path) -> Iterator[Path]:
    """Takes the data folder for this process alone, and yields a folder for the socket."""
    try:
        if not data.exists():
            data.mkdir(parents=True, exist_ok=True)
            (data / ".gitignore").write_text("*\n")
        lock = (data / "dev.lock").open("w")
    except OSError as error:
        raise ConfigurationError(f"cannot keep the database in {data}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigurationError(
                f"another `queuety dev` is using {data}; stop it, or give this one its own --data"
            ) from None
        # Short enough for a socket, and the same at every run, so that the DSN stays valid.
        digest = hashlib.sha256(os.fsencode(data.resolve())).hexdigest()[:12]
        socket_dir = Path(f"/tmp/queuety-dev-{os.geteuid()}-{digest}")
        yield socket_dir
        shutil.rmtree(socket_dir)


@contextlib.contextmanager
def _dashboard(dsn: str, port: int) -> Iterator[None]:
    """It prints its own link. In a session of its own, it outlasts Ctrl-C and shows the drain."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "queuety", "dashboard", "--host=127.0.0.1", f"--port={port}"],
        env=os.environ | {"QUEUETY_DATABASE_URL": dsn},
        start_new_session=True,
        preexec_fn=partial(die_with_parent, os.getpid()),
    ) as process:
        try:
            yield
        finally:
            process.terminate()
