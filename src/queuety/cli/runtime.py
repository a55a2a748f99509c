"""The long-running processes."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from queuety import logs, options, protocol
from queuety.cli.settings import job_settings, setting, variable, worker_settings
from queuety.errors import ConfigurationError, Unavailable
from queuety.pod import guest


@click.command()
@click.argument("app", metavar="MODULE:app")
@worker_settings
def work(app: str, **settings: Any) -> None:
    """Run an app's handlers. SIGTERM drains.

    It uses the sidecar at QUEUETY_SOCKET. With only QUEUETY_DATABASE_URL set, it starts its own.
    """
    from queuety.worker.settings import Settings
    from queuety.worker.supervisor import Supervisor

    logs.configure()
    with _sidecar_socket() as (socket, sidecar_pid):
        Supervisor(Settings(app=app, socket=socket, **settings)).run(sidecar_pid)


@click.command()
@job_settings
@setting("health-port", type=click.IntRange(1, 65535), help="Serve /healthz and /readyz here.")
@click.option("--private", is_flag=True, hidden=True)
def sidecar(stale_timeout: float | None, **settings: Any) -> None:
    """Serve QUEUETY_SOCKET, and forward to PostgreSQL.

    The database is QUEUETY_DATABASE_URL, or the Secret that is mounted at QUEUETY_DATABASE_DIR.
    """
    from queuety_sidecar import become
    from queuety_sidecar.settings import Settings

    url, directory = variable("QUEUETY_DATABASE_URL"), variable("QUEUETY_DATABASE_DIR")
    if not (url or directory):
        raise ConfigurationError("neither QUEUETY_DATABASE_URL nor QUEUETY_DATABASE_DIR is set")
    become(
        Settings(
            socket=guest.socket_path(),
            database_url=url,
            database_dir=directory,
            stale_timeout=stale_timeout or options.DEFAULT_STALE_TIMEOUT,
            **settings,
        )
    )


@click.command()
def operator() -> None:
    """Reconcile QueuetyWorker resources, and detect dead jobs across the cluster."""
    try:
        import queuety_operator

        queuety_operator.main()
    except ModuleNotFoundError as error:
        raise ConfigurationError(
            f"{error.name} is missing; install Queuety with its `operator` extra"
        ) from None


@click.command()
def drain() -> None:
    """Tell the sidecar at QUEUETY_SOCKET that its pod is ending.

    It claims nothing more, and hands off the running jobs at its drain timeout.
    """
    link = guest.shared_link(guest.socket_path())
    link.wait_until_connected(guest.CONNECT_TIMEOUT)
    try:
        link.ask(protocol.Drain, guest.CONNECT_TIMEOUT)
    except TimeoutError:
        raise Unavailable(f"the sidecar at {link.path} does not answer") from None


@contextlib.contextmanager
def _sidecar_socket() -> Iterator[tuple[str, int | None]]:
    """The socket, and the pid of the sidecar if it is our own."""
    if socket := variable("QUEUETY_SOCKET"):
        yield socket, None
        return
    if not (variable("QUEUETY_DATABASE_URL") or variable("QUEUETY_DATABASE_DIR")):
        raise ConfigurationError(
            "set QUEUETY_DATABASE_URL, or QUEUETY_SOCKET to use a running `queuety sidecar`; "
            "a DSN that is given to Queuety() serves only its client calls"
        )
    # Not under TMPDIR, which may be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="queuety-", dir="/tmp") as folder:
        socket = str(Path(folder, "sidecar.sock"))
        # In a session of its own it outlives Ctrl-C, and even our SIGKILL, long enough to
        # release our jobs. It ends when its standard input closes.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "queuety", "sidecar", "--private"],
            env=os.environ | {"QUEUETY_SOCKET": socket},
            stdin=subprocess.PIPE,
            start_new_session=True,
        ) as private:
            yield socket, private.pid
