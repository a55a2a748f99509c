"""Jobs as a user sees them: through the public columns of the tables."""

import contextlib
import json
import os
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import psycopg
from psycopg.rows import dict_row

from queuety import Queuety
from tests.cluster.fixtures import Database, eventually

Row = dict[str, Any]

# Polling would miss a state that lasts milliseconds, and could not say when it began.
RECORD_HISTORY = """
CREATE TABLE history (job_id bigint, status text, progress jsonb,
                      reserved_at float8, available_at float8, at float8);
CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO history VALUES (NEW.id, NEW.status, NEW.heartbeat_data,
        extract(epoch FROM NEW.reserved_at), extract(epoch FROM NEW.available_at),
        extract(epoch FROM clock_timestamp()));
    RETURN NULL;
END $$;
CREATE TRIGGER record AFTER UPDATE ON queuety_jobs FOR EACH ROW EXECUTE FUNCTION record();
"""


class Jobs:
    def __init__(self, database: Database) -> None:
        self.app = Queuety(database.dsn)
        self._conn = psycopg.connect(database.dsn, autocommit=True, row_factory=dict_row)

    def query(self, sql: str, *params: object) -> list[Row]:
        return self._conn.execute(sql, params or None).fetchall()

    def close(self) -> None:
        self.app.close()
        self._conn.close()

    def record_history(self) -> None:
        eventually(
            lambda: self.query("SELECT to_regclass('queuety_jobs') AS found")[0]["found"],
            "the operator to migrate the database",
        )
        self._conn.execute(RECORD_HISTORY)

    @contextlib.contextmanager
    def refusing_others(self) -> Iterator[None]:
        """Shuts everyone but this object out of the database."""
        name, own = self._conn.info.dbname, self._conn.info.backend_pid
        with psycopg.connect(os.environ["QUEUETY_TEST_CLUSTER_DSN"], autocommit=True) as server:
            server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            server.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = %s AND pid <> %s",
                (name, own),
            )
            yield
            server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    def insert(self, handler: str, payload: Row) -> int:
        sql = "INSERT INTO queuety_jobs (handler, payload) VALUES (%s, %s) RETURNING id"
        return self.query(sql, handler, json.dumps(payload))[0]["id"]

    def row(self, job: int) -> Row:
        return self.query("SELECT * FROM queuety_jobs WHERE id = %s", job)[0]

    def progress(self, job: int) -> Row:
        return self.row(job)["heartbeat_data"] or {}

    def events(self, job: int) -> list[Row]:
        return self.query(
            "SELECT * FROM queuety_job_events WHERE job_id = %s ORDER BY ended_at", job
        )

    def causes(self, job: int) -> list[str]:
        return [event["cause"] for event in self.events(job)]

    def history(self, job: int) -> list[Row]:
        return self.query("SELECT * FROM history WHERE job_id = %s ORDER BY at", job)

    def requeue(self, job: int) -> tuple[Row, Row]:
        """Waits for the job's first requeue. Returns its row just before and just after."""
        eventually(lambda: self.events(job), f"job {job} to be requeued")
        return next(
            (before, after)
            for before, after in pairwise(self.history(job))
            if (before["status"], after["status"]) == ("processing", "pending")
        )

    def wait(self, job: int, status: str = "completed", timeout: float = 60) -> Row:
        eventually(lambda: self.row(job)["status"] == status, f"job {job} to be {status}", timeout)
        return self.row(job)

    def running(self, job: int, start: int = 1, timeout: float = 60) -> Row:
        """Waits until a `count` job has started that often. Returns where it did."""
        eventually(
            lambda: len(self.progress(job).get("starts", [])) >= start,
            f"start {start} of job {job}",
            timeout,
        )
        return self.progress(job)["starts"][start - 1]

    def advances(self, job: int, seconds: float) -> None:
        """Waits until a `count` job has stored that much more work."""
        goal = self.progress(job)["n"] + seconds * 10
        eventually(lambda: self.progress(job)["n"] >= goal, f"job {job} to advance", seconds + 60)

    def assert_resumed(self, job: int, *causes: str, charged: int) -> None:
        """Each new attempt of a `count` job began exactly where the one before was last seen."""
        self.running(job, len(causes) + 1)
        row, events = self.row(job), self.events(job)
        assert [event["cause"] for event in events] == list(causes)
        assert row["attempts"] == 1 + charged
        starts = row["heartbeat_data"]["starts"]
        assert [event["pod"] for event in events] == [s["pod"] for s in starts[:-1]]
        assert [event["heartbeat_data"]["n"] for event in events] == [s["n"] for s in starts[1:]]
        counts = [row["progress"]["n"] for row in self.history(job) if row["progress"]]
        assert counts == sorted(counts)

    def assert_ran_once(self, job: int) -> Row:
        """Waits for the job to complete, and returns its result."""
        row = self.wait(job)
        assert self.events(job) == []
        assert row["attempts"] == 1
        return row["result"]
