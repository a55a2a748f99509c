"""Notifications only save time: without them, or through a pooler, the outcomes are the same."""

import contextlib
import os
import signal

from queuety import Chunk, Queuety
from tests.support import database
from tests.support.pgbouncer import pgbouncer
from tests.support.processes import queuety
from tests.support.waiting import until
from tests.test_faults.rig import await_slots, seconds


def test_everything_works_through_pgbouncer_in_transaction_mode(postgres, worker, cues, gate):
    with (
        database.database(postgres, template="template0") as db,
        pgbouncer(db.dsn, pool_size=2) as dsn,
        contextlib.closing(Queuety(dsn)) as app,
    ):
        assert queuety("migrate", database_url=dsn).returncode == 0
        workers = [worker(dsn, concurrency=4), worker(dsn, concurrency=4)]
        await_slots(db, 8)

        killed = app.dispatch("gated", cues)
        os.kill(db.progress(killed, "pid"), signal.SIGKILL)
        until(lambda: db.events(killed))
        cancelled = app.dispatch("steady", cues)
        db.progress(cancelled, "n")
        assert app.cancel(cancelled)
        hung = app.dispatch("reads_a_silent_socket", stale_timeout=1)
        quick = [app.dispatch("echo", {"n": n}) for n in range(100)]
        flow = app.workflow("w").then("step").then("step").dispatch()
        stream = app.dispatch("tagged", {"chunks": ["a", "b", "c"]})

        assert [x.content for x in app.follow(stream) if isinstance(x, Chunk)] == ["a", "b", "c"]
        assert [app.wait(job, 20).result["n"] for job in quick] == list(range(100))
        assert app.wait(flow, 20).state["done"] == 2
        gate.touch()
        assert [app.wait(job, 20).status for job in (killed, hung)] == ["completed"] * 2
        assert db.rows("SELECT job_id, cause FROM queuety_job_events ORDER BY 1") == [
            (killed, "crashed"),
            (cancelled, "cancelled"),
            (hung, "stale"),
        ]
        assert not any("Traceback" in one.pod.sidecar.output for one in workers)


def test_polling_takes_over_from_a_listening_connection_that_fell_silent(
    app, db, worker, proxy, cues, journal, record_property
):
    worker(proxy.dsn)
    await_slots(db, 1)
    until(lambda: proxy.silence_existing(b"LISTEN"))
    job = app.dispatch("gated", cues)
    db.progress(job, "pid")
    waited = seconds(db.job(job).created_at, db.job(job).started_at)
    record_property("seconds", waited)
    assert waited < 2
    app.cancel(job)
    until(lambda: "cancelled" in journal.read_text(), 3)


def test_a_listening_connection_that_is_cut_comes_back(app, db, worker, proxy):
    worker(proxy.dsn)
    await_slots(db, 1)
    until(lambda: proxy.cut(b"LISTEN"))
    db.reach(app.dispatch("echo"), "completed", 3)
    until(lambda: proxy.cut(b"LISTEN"), 5)
