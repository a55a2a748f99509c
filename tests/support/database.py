"""Real PostgreSQL servers, and databases that an ordinary role owns."""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import psycopg
from psycopg.rows import namedtuple_row

from queuety.dev.postgres import Postgres
from queuety.store import schema
from queuety.store.session import run
from tests.support.waiting import until

ROLE = "app"
TEMPLATE = "migrated"
_numbers = itertools.count()


@contextlib.contextmanager
def server(**settings):
    """QUEUETY_TEST_POSTGRES names a major version; without it, any installed one serves."""
    major = int(os.environ.get("QUEUETY_TEST_POSTGRES") or 0) or None
    with tempfile.TemporaryDirectory(prefix="queuety-test-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o711)
        with Postgres(folder / "data", folder / "socket", major=major, settings=settings) as pg:
            administer(pg, f"CREATE ROLE {ROLE} LOGIN")
            administer(pg, f"CREATE DATABASE {TEMPLATE} OWNER {ROLE}")
            run(pg.dsn(TEMPLATE, ROLE), schema.migrate)
            yield pg


def administer(pg, statement):
    with psycopg.connect(pg.dsn(), autocommit=True) as conn:
        conn.execute(statement)


@contextlib.contextmanager
def database(pg, template=TEMPLATE):
    name = f"test_{next(_numbers)}"
    administer(pg, f"CREATE DATABASE {name} TEMPLATE {template} OWNER {ROLE}")
    db = Database(pg.dsn(name, ROLE), name)
    try:
        yield db
    finally:
        db.close()
        if pg.process is not None:
            administer(pg, f"DROP DATABASE {name} WITH (FORCE)")


class Database:
    """Reads and writes as a user would: by SQL, with none of the product's code."""

    def __init__(self, dsn, name=None):
        self.dsn = dsn
        self.name = name
        self._conn = None

    def connect(self, **options):
        return psycopg.connect(self.dsn, row_factory=namedtuple_row, **options)

    def rows(self, query, *params):
        if self._conn is None or self._conn.closed:
            self._conn = self.connect(autocommit=True)
        cursor = self._conn.execute(query, params or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query, *params):
        rows = self.rows(query, *params)
        return rows[0][0] if rows else None

    def column(self, query, *params):
        return [row[0] for row in self.rows(query, *params)]

    def job(self, job_id):
        return self.rows("SELECT * FROM queuety_jobs WHERE id = %s", job_id)[0]

    def events(self, job_id):
        return self.rows("SELECT * FROM queuety_job_events WHERE job_id = %s ORDER BY id", job_id)

    def causes(self, job_id):
        return [event.cause for event in self.events(job_id)]

    def chunks(self, job_id):
        return self.column(
            "SELECT content FROM queuety_chunks WHERE job_id = %s ORDER BY chunk_index", job_id
        )

    def count(self, status):
        return self.value("SELECT count(*) FROM queuety_jobs WHERE status = %s", status)

    def reach(self, job_id, status, timeout=20):
        """Waits for a status, and returns the job's row."""
        return until(
            lambda: (job := self.job(job_id)).status == status and job,
            timeout,
            f"job {job_id} to be {status}",
        )

    def progress(self, job_id, key, timeout=20):
        """Waits until the stored progress has a truthy `key`, and returns its value."""
        return until(
            lambda: (self.job(job_id).heartbeat_data or {}).get(key),
            timeout,
            f"{key!r} in the progress of job {job_id}",
        )

    def close(self):
        if self._conn is not None:
            self._conn.close()
