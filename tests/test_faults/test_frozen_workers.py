"""A process that cannot run jobs is given none, and its slots come back."""

import psutil
import pytest

from tests.support.waiting import throughout, until
from tests.test_faults.rig import first_event, lines, seconds


@pytest.mark.parametrize("handler", ["holds_the_gil", "blocks_the_loop"])
@pytest.mark.parametrize(("limit", "cause"), [("stale_timeout", "stale"), ("timeout", "timeout")])
def test_a_job_is_not_retried_in_the_process_that_it_froze(
    app, db, worker, cues, gate, handler, limit, cause
):
    worker(concurrency=2)
    gate.touch()
    job = app.dispatch(handler, cues | {"seconds": 600}, **{limit: 2})
    db.reach(job, "completed")
    assert db.causes(job) == [cause]


def test_a_process_that_keepalive_has_frozen_claims_nothing(app, db, worker, cues, gate, journal):
    worker(concurrency=2)
    gate.touch()
    native = app.dispatch("holds_the_gil", cues | {"seconds": 600, "keepalive": 600})
    until(lambda: lines(journal))
    for _ in range(2):
        seen = db.job(native).reserved_at
        until(lambda seen=seen: db.job(native).reserved_at > seen)
    waiting = app.dispatch("echo")
    throughout(1.5, lambda: db.job(waiting).status == "pending")


@pytest.mark.parametrize("ending", ["finishes", "is handed off"])
def test_a_replaced_process_lives_as_long_as_its_healthy_job(app, db, worker, cues, gate, ending):
    worker(concurrency=2, drain_timeout=60 if ending == "finishes" else 3)
    healthy = app.dispatch("gated", cues)
    old = db.progress(healthy, "pid")
    hung = app.dispatch("reads_a_silent_socket", stale_timeout=1)
    assert db.reach(hung, "completed").result["pid"] != old
    if ending == "finishes":
        gate.touch()
        assert db.reach(healthy, "completed").result == {"pid": old}
    else:
        event = first_event(db, healthy)
        assert (event.cause, event.charged) == ("handoff", False)
    until(lambda: not psutil.pid_exists(old))


def test_a_replaced_process_keeps_its_results_until_they_are_committed(
    app, db, worker, proxy, cues, gate
):
    pod = worker(proxy.dsn, concurrency=2).pod
    healthy = app.dispatch("gated", cues)
    old = db.progress(healthy, "pid")
    db.reach(app.dispatch("reads_a_silent_socket", stale_timeout=1), "completed")
    proxy.refuse()
    gate.touch()
    throughout(1, lambda: psutil.pid_exists(old))
    pod.crash_sidecar()
    proxy.restore()
    assert (db.reach(healthy, "completed").result, db.causes(healthy)) == ({"pid": old}, [])
    until(lambda: not psutil.pid_exists(old))


def test_a_hang_inside_keepalive_goes_stale_once_its_time_is_up(app, db, worker, cues, gate):
    worker(stale_timeout=1)
    gate.touch()
    job = app.dispatch("holds_the_gil", cues | {"seconds": 600, "keepalive": 2})
    event = first_event(db, job)
    assert event.cause == "stale"
    assert seconds(event.started_at, event.ended_at) > 2 + 1 - 0.2
    db.reach(job, "completed")


def test_deleting_a_running_jobs_row_interrupts_it_and_frees_its_slot(
    app, db, worker, cues, journal
):
    worker()
    db.progress(app.dispatch("gated", cues), "pid")
    db.rows("DELETE FROM queuety_jobs")
    db.reach(app.dispatch("echo"), "completed")
    assert lines(journal) == ["start", "lease_lost"]
