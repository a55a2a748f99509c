"""Only the guilty pay."""

import pytest

from queuety import Connection
from tests.test_faults.rig import await_count, await_slots, first_event, seconds


@pytest.mark.parametrize(
    ("by", "message"), [("sigkill", "SIGKILL"), ("segfault", "SIGSEGV"), ("exit", "0")]
)
def test_a_job_that_kills_its_worker_backs_off_is_buried_and_can_be_retried(
    app, db, worker, gate, by, message
):
    worker(processes=3)  # spares, so that only the backoff delays an attempt
    await_slots(db, 3)
    job = app.dispatch("poison", {"by": by, "antidote": str(gate)}, backoff=1)
    assert message in db.reach(job, "buried").error_message
    first, second, third = events = db.events(job)
    assert [(event.cause, event.charged) for event in events] == [("crashed", True)] * 3
    assert seconds(first.ended_at, second.started_at) < 0.75
    assert seconds(second.ended_at, third.started_at) >= 1.5
    gate.touch()
    assert app.retry(job)
    db.reach(job, "completed")


def test_the_seven_jobs_beside_a_poison_job_finish_on_their_only_attempt(app, db, worker):
    app.dispatch_many("count", [{"to": 50}] * 7, max_attempts=1)
    poison = app.dispatch("poison", {"by": "sigkill"}, max_attempts=2)
    worker(concurrency=8)
    db.reach(poison, "buried", 60)
    await_count(db, "completed", 7)
    assert [event.charged for event in db.events(poison)] == [False, True, True]
    assert db.column("SELECT DISTINCT job_id FROM queuety_job_events WHERE charged") == [poison]


def test_a_crash_spares_the_jobs_of_the_pods_other_processes(app, db, worker, cues, gate):
    worker(processes=2)
    healthy = app.dispatch("gated", cues)
    db.progress(healthy, "pid")
    db.reach(app.dispatch("poison", {"by": "segfault"}, max_attempts=2), "buried")
    gate.touch()
    db.reach(healthy, "completed")
    assert db.causes(healthy) == []


def test_a_job_that_blocks_the_loop_pays_and_its_neighbour_does_not(app, db, worker, cues, gate):
    worker(concurrency=2, stale_timeout=2)
    neighbour = app.dispatch("asteady", cues, max_attempts=1)
    db.progress(neighbour, "pid")
    blocker = app.dispatch("blocks_the_loop")
    assert first_event(db, blocker).charged
    assert "blocks_the_loop" in first_event(db, blocker).detail
    assert not first_event(db, neighbour).charged
    gate.touch()
    db.reach(neighbour, "completed")


def test_a_job_that_is_handed_off_forever_without_progress_is_buried(app, db, site):
    job = app.dispatch("anything")
    socket = site.pod().socket
    for _ in range(25):
        with Connection(socket) as conn:
            assert conn.claim(20).id == job
    assert "25 attempts in a row" in db.reach(job, "buried").error_message
    assert db.causes(job) == ["handoff"] * 25
