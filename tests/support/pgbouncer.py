"""Debian's PgBouncer in transaction mode. It is unpacked into a cache if it is not installed."""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.waiting import until


@contextlib.contextmanager
def pgbouncer(dsn, pool_size):
    """Yields a DSN that reaches the same database through the pooler."""
    program, libraries = _find()
    target = conninfo_to_dict(dsn)
    user, database = target["user"], target["dbname"]
    with tempfile.TemporaryDirectory(prefix="queuety-test-", dir="/tmp") as name:
        folder = Path(name)
        (folder / "users").write_text(f'"{user}" ""\n')
        (folder / "pgbouncer.ini").write_text(
            "[databases]\n"
            f"{database} = host={target['host']} port={target['port']}\n"
            "[pgbouncer]\n"
            f"unix_socket_dir = {folder}\n"
            "listen_port = 6432\n"
            "auth_type = trust\n"
            f"auth_file = {folder}/users\n"
            "pool_mode = transaction\n"
            f"default_pool_size = {pool_size}\n"
            "server_round_robin = 1\n"
        )
        command = [program, folder / "pgbouncer.ini"]
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            command += ["--user", "nobody"]
        with subprocess.Popen(command, env={"LD_LIBRARY_PATH": libraries}) as process:
            try:
                until((folder / ".s.PGSQL.6432").exists, what="PgBouncer to listen")
                yield f"host={folder} port=6432 user={user} dbname={database}"
            finally:
                process.kill()


def _find():
    if installed := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"):
        return installed, ""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "queuety/pgbouncer")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if not (cache / "root").exists():
                _unpack(cache)
        except (OSError, subprocess.SubprocessError) as error:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            said = getattr(error, "stderr", None) or error
            give_up(f"PgBouncer is not installed, and apt could not fetch it: {said}")
    return cache / "root/usr/sbin/pgbouncer", ":".join(map(str, cache.glob("root/usr/lib/*-gnu*")))


def _unpack(cache):
    """With package lists of its own, so that it needs no root and changes nothing outside."""
    with tempfile.TemporaryDirectory(dir=cache) as name:
        work = Path(name)
        (work / "lists/partial").mkdir(parents=True)
        private = ("-o", f"Dir::State::Lists={work}/lists", "-o", f"Dir::Cache={work}")

        def run(*command):
            options = {"capture_output": True, "text": True, "check": True, "timeout": 90}
            return subprocess.run(command, cwd=work, **options).stdout

        run("apt-get", *private, "update")
        needs = run("apt-cache", *private, "depends", "pgbouncer")
        libraries = re.findall(r"Depends: (lib(?:c-?ares|event)\S*)", needs)
        run("apt-get", *private, "download", "pgbouncer", *libraries)
        for package in work.glob("*.deb"):
            run("dpkg-deb", "--extract", package, "root")
        (work / "root").rename(cache / "root")
