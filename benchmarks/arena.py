"""One trial's surroundings: a fresh database, its processes, and a way to hear from handlers."""

import contextlib
import io
import json
import socket
import sys
import time

import psutil

from tests.support import database
from tests.support.processes import Site
from tests.support.proxy import Proxy

PATIENCE = 120
SERVER_SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "512MB",
    "min_wal_size": "2GB",  # reuses WAL files from trial to trial, as a long-running server does
    "max_wal_size": "4GB",
    "max_connections": 200,
    "track_commit_timestamp": "on",  # tells when work was committed, with no eager polling
}


class Arena:
    def __init__(self, postgres, db, site, inbox):
        self.db = db  # the harness's own connection, never delayed
        self.site = site
        self.dsn = site.dsn  # the contestant's
        self._postmaster = psutil.Process(postgres.process.pid)
        self._inbox = inbox

    def worker_settings(self, handlers):
        """What `benchmarks.workers.work` reads."""
        return {"bench_inbox": self._inbox.getsockname(), "bench_handlers": ",".join(handlers)}

    def spawn(self, module, handlers, *arguments):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return self.site.spawn("worker", command, **self.worker_settings(handlers))

    def hear(self):
        """The next thing that a handler tells."""
        return json.loads(self._inbox.recv(65536))

    def processes(self):
        """All of the contestant's, sidecars and supervisors included."""
        return [member for process in self.site.processes for member in process.family()]

    def cpu_seconds(self):
        return cpu_seconds(self.processes())

    def postgres_cpu_seconds(self):
        return cpu_seconds([self._postmaster, *self._postmaster.children()])

    def settle(self):
        """Waits until the processes have finished starting."""
        deadline, used = time.monotonic() + PATIENCE, -1.0
        while (now := self.cpu_seconds()) - used > 0.015:
            if time.monotonic() > deadline:
                raise TimeoutError("the workers never fell idle")
            used = now
            time.sleep(0.2)


def cpu_seconds(processes):
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # with the children that it has reaped
    return total


def megabytes(processes, kind):
    """The `rss` or the `pss` of each."""
    return [getattr(process.memory_full_info(), kind) / 1e6 for process in processes]


@contextlib.contextmanager
def arena(postgres, template, latency):
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(database.database(postgres, template))
        dsn = db.dsn
        if latency:
            proxy = stack.enter_context(Proxy.to_database(dsn))
            proxy.latency = latency / 2
            dsn = proxy.dsn
        site = stack.enter_context(_site(dsn))
        inbox = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        inbox.bind(str(site.folder / "inbox"))
        inbox.settimeout(PATIENCE)
        yield Arena(postgres, db, site, inbox)


@contextlib.contextmanager
def _site(dsn):
    """Closing a site prints its processes' output, which matters only after a failure."""
    site, output = Site(dsn), sys.stderr
    try:
        yield site
        output = io.StringIO()
    finally:
        with contextlib.redirect_stdout(output):
            site.close()
