"""A PostgreSQL server that is a direct child of this process, on a private Unix socket."""

import contextlib
import os
import pwd
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from queuety.dev.programs import postgres_bin
from queuety.errors import ConfigurationError
from queuety.processes import die_with_parent

START_TIMEOUT = 60
USER = "postgres"


class Postgres:
    """`data` holds the cluster and `socket_dir` its socket. Both are made if missing."""

    def __init__(
        self,
        data: Path,
        socket_dir: Path,
        *,
        major: int | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.data = data.absolute()
        self.socket_dir = socket_dir
        self.settings = {"listen_addresses": "", "port": 5432, **(settings or {})}
        self.log = self.data.with_suffix(".log")
        version = self.data / "PG_VERSION"
        self.bin = postgres_bin(int(version.read_text()) if version.exists() else major)
        self.process: subprocess.Popen[bytes] | None = None

    def dsn(self, database: str = "postgres", user: str = USER) -> str:
        host = quote(str(self.socket_dir))
        return f"postgresql://{user}@/{database}?host={host}&port={self.settings['port']}"

    def start(self) -> None:
        for folder in (self.data, self.socket_dir):
            _make_private(folder)
        if not (self.data / "PG_VERSION").exists():
            flags = ("-U", USER, "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
            if self.spawn("initdb", *flags).wait():
                raise self._failure("initdb failed")
        settings = {"unix_socket_directories": self.socket_dir, **self.settings}
        self.process = self.spawn("postgres", *(f"--{k}={v}" for k, v in settings.items()))
        deadline = time.monotonic() + START_TIMEOUT
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise self._failure("PostgreSQL did not start")
            time.sleep(0.01)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """SIGINT is a fast shutdown, and SIGQUIT a crash."""
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def spawn(self, program: str, *arguments: str | Path) -> subprocess.Popen[bytes]:
        """Runs one of PostgreSQL's programs on this cluster's data."""
        with self.log.open("ab") as log, _reachable(self.data) as (data, descriptors):
            return subprocess.Popen(
                [self.bin / program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={"PATH": os.defpath, "LC_ALL": "C", "PGDATA": data},
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C must not reach it before the workers are done
                preexec_fn=partial(die_with_parent, os.getpid(), signal.SIGQUIT),
                **_identity(),
            )

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _ready(self) -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text().split("\n")
        except FileNotFoundError:
            return False
        ours = self.process is not None and lines[0] == str(self.process.pid)
        return ours and len(lines) > 7 and lines[7].strip() in ("ready", "standby")

    def _failure(self, what: str) -> ConfigurationError:
        last_lines = self.log.read_text(errors="replace").splitlines()[-5:]
        return ConfigurationError("\n".join([f"{what}:", *last_lines]))


def _identity() -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextlib.contextmanager
def _reachable(folder: Path) -> Iterator[tuple[str, list[int]]]:
    """A path by which `nobody` gets to a folder under root's home, with no parent opened up."""
    if not _identity() or sys.platform != "linux":
        yield str(folder), []
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}", [descriptor]
    finally:
        os.close(descriptor)


def _make_private(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    identity = _identity()
    if folder.is_symlink() or folder.stat().st_uid not in (os.geteuid(), identity.get("user")):
        raise ConfigurationError(f"{folder} belongs to another user")
    folder.chmod(0o700)  # the server trusts whoever reaches its socket
    if identity:
        os.chown(folder, identity["user"], identity["group"])
