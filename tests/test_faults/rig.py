"""What the fault tests share."""

import asyncio
import contextlib
import re
import threading
from pathlib import Path

from queuety import Queuety
from queuety.errors import QueuetyError
from queuety.store.session import run
from queuety.store.sweep import sweep
from tests.support import database
from tests.support.processes import Site
from tests.support.waiting import until


def start_worker(site, app, dsn=None, **settings):
    pod = site.pod(started=False, database_url=dsn or site.dsn)
    worker = pod.worker(app, **settings)
    worker.pod = pod
    pod.start_sidecar()
    return worker


@contextlib.contextmanager
def own_server(**settings):
    """Yields a server that the test may stop, with a database, a client and a site on it."""
    with database.server(fsync="off", **settings) as server:
        dsn = server.dsn(database.TEMPLATE, database.ROLE)
        with (
            contextlib.closing(database.Database(dsn, database.TEMPLATE)) as db,
            contextlib.closing(Queuety(dsn)) as app,
            contextlib.closing(Site(dsn)) as site,
        ):
            yield server, db, app, site


class Sweeper:
    """The operator's detector with no evidence, run far more often, so that no gap goes unseen."""

    def __init__(self, dsn, interval=0.05):
        self.passes = []
        self.errors = []
        self._interval = interval
        self._stopped = False
        self._thread = threading.Thread(target=run, args=(dsn, self._run), daemon=True)
        self._thread.start()

    async def _run(self, session):
        while not self._stopped:
            try:
                self.passes.append(await sweep(session, "here"))
            except QueuetyError as error:
                self.errors.append(error)
            await asyncio.sleep(self._interval)

    def close(self):
        self._stopped = True
        self._thread.join()


def now(db):
    return db.value("SELECT clock_timestamp()")


def seconds(start, end):
    return (end - start).total_seconds()


def lines(journal):
    return journal.read_text().splitlines()


def first_event(db, job, timeout=20):
    return until(lambda: db.events(job), timeout, f"an attempt at job {job} to end")[0]


def untouched(db):
    """Whether no attempt at any job has ended, other than by completing."""
    events = db.rows("SELECT job_id, cause, detail FROM queuety_job_events")
    assert not events, events[:5]
    return True


def await_slots(db, count):
    """Waits until the sidecars have reported this many slots in all."""
    query = """
        SELECT sum((worker ->> 'slots')::int)
        FROM queuety_sidecars, jsonb_array_elements(workers) AS worker
    """
    until(lambda: db.value(query) == count, 30, f"{count} slots")


def await_count(db, status, count, timeout=30):
    until(lambda: db.count(status) == count, timeout, f"{count} {status} jobs")


def peak_mib(process):
    """The most memory that a process has ever had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
