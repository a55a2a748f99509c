"""No write of a superseded attempt is accepted, and a final status never changes."""

import contextlib
import signal
import time
from collections import Counter

import pytest

from queuety import Connection
from tests.support import store
from tests.support.waiting import throughout, until
from tests.test_faults.rig import Sweeper, await_count, lines


@pytest.mark.parametrize("frozen", ["the worker", "the whole pod"])
def test_a_thawed_zombie_is_refused_and_interrupted(
    app, db, worker, cues, gate, journal, tmp_path, frozen
):
    finish = tmp_path / "finish"
    payload = cues | {"finish": str(finish)}
    zombie = worker(concurrency=4, stale_timeout=1)
    jobs = [app.dispatch("zombie", payload | {"then": x}) for x in ("beats", "returns", "raises")]
    stream = app.dispatch("zombie_stream", payload)
    until(lambda: all(db.job(job).heartbeat_data for job in [*jobs, stream]))
    (process,) = zombie.children()
    zombie.signal_all(signal.SIGSTOP)
    if frozen == "the whole pod":
        zombie.pod.sidecar.signal_all(signal.SIGSTOP)
    worker(concurrency=4)

    def successors_hold_all():
        progress = [db.job(job).heartbeat_data["by"] for job in jobs]
        return progress == ["successor"] * 3 and db.chunks(stream) == ["first", "successor"]

    until(successors_hold_all, 40)
    gate.touch()
    process.resume()  # but not its supervisor, which would kill it before it could write
    if frozen == "the whole pod":
        until(lambda: {"returns", "raises"} <= set(lines(journal)))
        zombie.pod.sidecar.signal_all(signal.SIGCONT)
    expected = Counter(["beats", "returns", "raises", "yields", "lease_lost", "lease_lost"])
    until(lambda: Counter(lines(journal)) == expected)
    throughout(1.5, lambda: successors_hold_all() and db.count("processing") == 4)

    finish.touch()
    for job in [*jobs, stream]:
        assert db.reach(job, "completed").result == {"by": "successor"}
        assert db.causes(job) == ["stale"]


def test_an_outcome_that_waited_out_a_partition_is_refused(
    app, db, worker, sweeper, proxy, gate, tmp_path
):
    """With no beat ahead of it, only its own lease can tell that it is late."""
    finish = tmp_path / "finish"
    payload = {"gate": str(gate), "finish": str(finish), "silent": True}
    cut_off = worker(proxy.dsn, concurrency=2, stale_timeout=6)
    jobs = app.dispatch_many("zombie", [payload | {"then": x} for x in ("returns", "raises")])
    for job in jobs:
        db.progress(job, "by")
    proxy.refuse()
    gate.touch()
    worker(concurrency=2)
    until(lambda: all(db.progress(job, "by") == "successor" for job in jobs), 40)
    proxy.restore()
    cut_off.pod.sidecar.says("PostgreSQL answers again")
    finish.touch()
    for job in jobs:
        assert db.reach(job, "completed").result == {"by": "successor"}
        assert db.causes(job) == ["stale"]


def test_jobs_that_finish_right_at_the_timeout_have_one_outcome(app, db, worker, record_property):
    db.rows("""
        CREATE TABLE outcomes (id bigint, status text);
        CREATE FUNCTION record_outcome() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN INSERT INTO outcomes VALUES (NEW.id, NEW.status); RETURN NULL; END';
        CREATE TRIGGER record_outcome AFTER UPDATE ON queuety_jobs FOR EACH ROW
        WHEN (NEW.status <> OLD.status AND coalesce(OLD.finished_at, NEW.finished_at) IS NOT NULL)
        EXECUTE FUNCTION record_outcome()
    """)
    worker(concurrency=250)
    # The sleeps straddle the timeout, so that completions and sweeps each win some.
    payloads = [{"seconds": 0.3 + n % 100 * 0.01} for n in range(1000)]
    with contextlib.closing(Sweeper(db.dsn, 0.005)), contextlib.closing(Sweeper(db.dsn, 0.005)):
        app.dispatch_many("nap", payloads, stale_timeout=0.5, max_attempts=1)
        until(lambda: db.count("completed") + db.count("buried") == 1000, 60)
    record_property("completed", db.count("completed"))
    assert db.count("completed") and db.count("buried")
    assert db.rows("SELECT id, status FROM outcomes ORDER BY id") == db.rows(
        "SELECT id, status FROM queuety_jobs ORDER BY id"
    )
    assert db.column("SELECT job_id FROM queuety_job_events WHERE charged ORDER BY 1") == db.column(
        "SELECT id FROM queuety_jobs WHERE status = 'buried' AND result IS NULL ORDER BY 1"
    )


def test_a_loop_of_ones_own_cannot_complete_the_attempt_that_replaced_its_first(app, db, site):
    job = app.dispatch("anything", stale_timeout=0.5)
    with Connection(site.pod().socket) as conn:
        first = conn.claim(20)
        db.rows("UPDATE queuety_jobs SET options = NULL")
        second = conn.claim(20)
        assert (first.id, second.id, second.attempt) == (job, job, 2)
        assert not conn.complete(first, "stale")
        assert conn.complete(second, "fresh")
    assert db.job(job).result == "fresh"


def test_thousands_of_stale_jobs_behind_healthy_ones_go_in_bounded_batches(
    app, db, worker, gate, record_property
):
    worker(concurrency=1000)
    app.dispatch_many("asteady", [{"gate": str(gate), "interval": 1}] * 1000)
    await_count(db, "processing", 1000)
    app.dispatch_many("echo", [{}] * 4500, queue="other")
    app.dispatch_many("unknown", [{}] * 500, queue="other")

    with contextlib.closing(Sweeper(db.dsn)) as sweeper:
        until(lambda: sweeper.passes)
        hung = store.Sidecar(db)
        assert len(hung.claim(5000, queues=["other"], stale_timeout=0.5)) == 5000
        db.rows(
            "UPDATE queuety_jobs SET reserved_at = now() - interval '1 s' WHERE queue = 'other'"
        )
        db.rows("UPDATE queuety_pulse SET resumed_at = '-infinity', operator_swept_at = now()")
        hung.report()
        started = time.monotonic()
        await_count(db, "pending", 5000)
        record_property("seconds", time.monotonic() - started)
    assert not sweeper.errors
    assert max(len(one.requeued) for one in sweeper.passes) == 1000
    assert db.value("SELECT count(*) FROM queuety_job_events WHERE cause = 'stale'") == 5000
    gate.touch()
    await_count(db, "completed", 1000)
