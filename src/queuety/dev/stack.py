"""An embedded PostgreSQL with real workers and sidecars on top."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

from queuety.dev.postgres import Postgres
from queuety.processes import die_with_parent
from queuety.store import schema
from queuety.store.session import run


@contextlib.contextmanager
def database(data: Path, socket_dir: Path) -> Iterator[str]:
    """Yields the DSN of a migrated database."""
    with Postgres(data, socket_dir) as server:
        run(server.dsn(), schema.migrate)
        yield server.dsn()


@contextlib.contextmanager
def worker(
    app: str, dsn: str, settings: Mapping[str, str], output: IO[bytes] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """A `queuety work` with a sidecar of its own."""
    inherited = {name: value for name, value in os.environ.items() if name != "QUEUETY_SOCKET"}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "queuety", "work", app],
        env={**inherited, **settings, "QUEUETY_DATABASE_URL": dsn},
        stdout=output,
        stderr=output,
        start_new_session=True,
        preexec_fn=partial(die_with_parent, os.getpid()),
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
