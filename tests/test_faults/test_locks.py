"""Users' locks and old snapshots delay what they touch, and nothing else."""

import statistics
import time

from tests.support.waiting import throughout, until
from tests.test_faults.rig import await_count, await_slots, first_event, lines, seconds, untouched

# Longer than the 8 s for which a sweeper waits for a sidecar's complete report.
LONG = 10


def test_a_locked_job_keeps_its_lease_and_delays_no_other(app, db, worker, sweeper, cues, gate):
    worker(concurrency=4, stale_timeout=1)
    locked = [app.dispatch(name, cues) for name in ("steady", "trickle", "flusher")]
    until(lambda: all(db.job(job).heartbeat_data for job in locked))
    with db.connect() as user:
        user.execute("SELECT FROM queuety_jobs FOR UPDATE")
        db.reach(app.dispatch("echo"), "completed", 3)
        throughout(2, lambda: untouched(db))
        gate.touch()  # now a result waits too
        throughout(2, lambda: untouched(db))
    await_count(db, "completed", 4)
    assert untouched(db)


def test_a_result_waits_for_a_locked_workflow_without_going_stale(
    app, db, worker, sweeper, cues, gate, journal
):
    worker(concurrency=2, stale_timeout=1)
    flow = app.workflow("w").then("steady").then("step").dispatch(cues)
    until(lambda: lines(journal))
    with db.connect() as user:
        user.execute("SELECT FROM queuety_workflows FOR UPDATE")
        gate.touch()
        db.reach(app.dispatch("echo"), "completed", 3)
        throughout(LONG, lambda: untouched(db))
    assert app.wait(flow, 20).status == "completed"
    assert lines(journal) == ["start", "step 1"]


def test_a_locked_workflow_does_not_stop_the_sweep(app, db, worker, sweeper):
    flow = app.workflow("w").then("reads_a_silent_socket", max_attempts=1).dispatch()
    with db.connect() as user:
        user.execute("SELECT FROM queuety_workflows FOR UPDATE")
        worker(concurrency=2, stale_timeout=1)
        db.progress(app.workflow_run(flow).job_id, "pid")
        other = app.dispatch("reads_a_silent_socket", stale_timeout=2)
        assert first_event(db, other, 10).cause == "stale"
        assert not sweeper.errors
    assert app.wait(flow, 20).status == "failed"


def test_a_locked_table_counts_as_an_outage(app, db, worker, sweeper, cues, gate):
    """As under VACUUM FULL, or a migration."""
    running = worker(concurrency=2, stale_timeout=1)
    jobs = [app.dispatch(name, cues) for name in ("steady", "trickle")]
    until(lambda: all(db.job(job).heartbeat_data for job in jobs))
    with db.connect() as user:
        user.execute("LOCK queuety_jobs")
        throughout(LONG, lambda: running.popen.poll() is None)
    throughout(2, lambda: untouched(db))
    gate.touch()
    await_count(db, "completed", 2)


def test_writes_follow_the_flush_and_claims_stay_quick_under_an_old_snapshot(
    app, db, worker, gate, record_property
):
    db.rows("""
        CREATE SEQUENCE writes;
        CREATE FUNCTION count_write() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM nextval(''writes''); RETURN NULL; END';
        CREATE TRIGGER count_write AFTER UPDATE ON queuety_jobs FOR EACH ROW
        WHEN (NEW.handler = 'chatty') EXECUTE FUNCTION count_write()
    """)
    worker(concurrency=1000)
    worker(queues="probe")
    await_slots(db, 1001)
    with db.connect() as snapshot:
        snapshot.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        snapshot.execute("SELECT count(*) FROM queuety_jobs")
        started = time.monotonic()
        app.dispatch_many("chatty", [{"gate": str(gate)}] * 1000)
        waits = []
        while time.monotonic() < started + 6:
            probe = db.reach(app.dispatch("echo", queue="probe"), "completed")
            waits.append(seconds(probe.created_at, probe.started_at))
        gate.touch()
        await_count(db, "completed", 1000 + len(waits))
        elapsed = time.monotonic() - started

    calls = db.value("SELECT sum(result::int) FROM queuety_jobs WHERE handler = 'chatty'")
    writes = db.value("SELECT last_value FROM writes")
    record_property("calls, writes, seconds", (calls, writes, elapsed))
    record_property("median and longest claim", (statistics.median(waits), max(waits)))
    assert calls > 200_000
    assert writes < 1000 * (elapsed / 0.9 + 4)  # a claim, a last beat and a result besides
    assert statistics.median(waits) < 0.25
    assert max(waits) < 3
