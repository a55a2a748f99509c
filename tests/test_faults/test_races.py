"""Two transactions meet on one job's row, in both orders. The first is held open meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import store
from tests.support.database import Database
from tests.support.waiting import until

WRITES = {
    "beat": lambda sidecar, job: sidecar.beat(job, {"n": 1}),
    "append": lambda sidecar, job: sidecar.append(job, 0, ["chunk"]),
    "complete": lambda sidecar, job: sidecar.complete(job),
    "fail": lambda sidecar, job: sidecar.fail(job),
}


@pytest.fixture
def rival(db):
    other = Database(db.dsn)
    yield other
    other.close()


@pytest.fixture
def overdue(db):
    """A sidecar, and its job that the next sweep will find stale."""
    store.insert(db)
    sidecar = store.Sidecar(db)
    (job,) = sidecar.claim(stale_timeout=60)
    store.age(db, 61)
    sidecar.report([job])
    return sidecar, job


@pytest.mark.parametrize("write", WRITES)
def test_a_write_that_gets_there_first_beats_the_sweep(db, rival, overdue, write):
    sidecar, job = overdue
    db.rows("BEGIN")
    assert WRITES[write](sidecar, job) is None
    assert store.sweep(rival)["requeued"] == []
    db.rows("COMMIT")
    assert store.sweep(rival)["requeued"] == []
    assert "stale" not in db.causes(job["id"])


@pytest.mark.parametrize("write", WRITES)
def test_a_sweep_that_gets_there_first_beats_the_write(db, rival, overdue, write):
    sidecar, job = overdue
    rival.rows("BEGIN")
    assert len(store.sweep(rival)["requeued"]) == 1
    assert WRITES[write](sidecar, job) == "held"
    rival.rows("COMMIT")
    assert WRITES[write](sidecar, job) == "stale"
    row = db.job(job["id"])
    assert (row.status, row.heartbeat_data, db.chunks(row.id)) == ("pending", None, [])
    assert db.causes(row.id) == ["stale"]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_between_the_sweeps_verdict_and_its_update_wins(db, rival, overdue, write):
    """The sweep has condemned two jobs, and is stopped as it requeues the first."""
    sidecar, _ = overdue
    store.insert(db)
    sidecar.claim(stale_timeout=60)
    store.age(db, 61)
    sidecar.report()
    db.rows("""
        CREATE FUNCTION wait_for_the_test() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER wait_for_the_test BEFORE INSERT ON queuety_job_events FOR EACH ROW
        WHEN (NEW.cause = 'stale') EXECUTE FUNCTION wait_for_the_test();
        SELECT pg_advisory_lock(1)
    """)
    with ThreadPoolExecutor() as threads:
        sweep = threads.submit(store.sweep, rival)
        await_blocked(db)
        (second,) = db.rows("SELECT id, lease::text FROM queuety_jobs FOR UPDATE SKIP LOCKED")
        assert WRITES[write](sidecar, second._asdict()) is None
        db.rows("SELECT pg_advisory_unlock(1)")
        assert len(sweep.result()["requeued"]) == 1
    assert "stale" not in db.causes(second.id)


def test_two_sweeps_at_once_charge_once(db, rival, overdue):
    db.rows("BEGIN")
    assert len(store.sweep(db)["requeued"]) == 1
    assert store.sweep(rival)["requeued"] == []
    db.rows("COMMIT")
    assert db.causes(overdue[1]["id"]) == ["stale"]


def test_a_cancel_that_waits_for_a_completion_changes_nothing(db, rival, overdue):
    sidecar, job = overdue
    db.rows("BEGIN")
    sidecar.complete(job)
    with ThreadPoolExecutor() as threads:
        cancel = threads.submit(store.call, rival, "cancel", job["id"])
        await_blocked(db)
        db.rows("COMMIT")
        assert cancel.result() is False
    assert db.job(job["id"]).status == "completed"


def test_a_cancel_that_waits_for_a_step_cancels_the_next_one(app, db, rival):
    flow = app.workflow("w").then("h").then("h").dispatch()
    sidecar = store.Sidecar(db)
    (job,) = sidecar.claim()
    db.rows("BEGIN")
    sidecar.complete(job)
    with ThreadPoolExecutor() as threads:
        cancel = threads.submit(store.call, rival, "cancel", flow)
        await_blocked(db)
        db.rows("COMMIT")
        assert cancel.result() is True
    assert db.column("SELECT status FROM queuety_jobs ORDER BY id") == ["completed", "cancelled"]
    assert app.workflow_run(flow).status == "cancelled"


def await_blocked(db):
    query = """
        SELECT count(*) FROM pg_locks
        WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
    """
    until(lambda: db.value(query), what="the rival to wait for our lock")
