"""A dead job is pending again within the stated time, with its cause."""

import os
import signal

import psutil
import pytest

from tests.support.processes import queuety
from tests.support.waiting import throughout, until
from tests.test_faults.handlers import APP
from tests.test_faults.rig import (
    await_count,
    await_slots,
    first_event,
    lines,
    now,
    seconds,
    untouched,
)


@pytest.mark.parametrize("handler", ["quiet", "gated"], ids=["before a beat", "after a beat"])
def test_a_killed_workers_job_resumes_within_a_second(
    app, db, worker, cues, journal, handler, record_property
):
    worker(processes=2)
    await_slots(db, 2)
    job = app.dispatch(handler, cues)
    pid = int(until(lambda: lines(journal))[0]) if handler == "quiet" else db.progress(job, "pid")
    killed = now(db)
    os.kill(pid, signal.SIGKILL)
    until(lambda: len(lines(journal)) == 2)
    took = seconds(killed, db.job(job).started_at)
    record_property("seconds", took)
    assert took < 1
    assert [(event.cause, event.charged) for event in db.events(job)] == [("crashed", True)]


def test_a_fork_that_holds_the_socket_open_does_not_hide_a_death(app, db, worker):
    container = worker()
    job = app.dispatch("forks_a_daemon")
    daemon = psutil.Process(db.progress(job, "child"))
    try:
        killed = now(db)
        container.signal(signal.SIGKILL)  # no supervisor is left to tell
        event = first_event(db, job)
        assert daemon.status() != psutil.STATUS_ZOMBIE
    finally:
        daemon.kill()
    assert event.cause == "crashed"
    assert seconds(killed, event.ended_at) < 2


def test_a_pod_that_restarts_whole_resumes_without_waiting_for_the_timeout(
    app, db, worker, journal
):
    first = worker()
    job = app.dispatch("count", {"to": 100_000, "journal": str(journal)})
    reached = db.progress(job, "processed")
    first.pod.sidecar.kill()
    first.kill()
    first.pod.worker(APP)
    first.pod.start_sidecar()
    (resumed,) = until(lambda: lines(journal)[1:])
    assert int(resumed.removeprefix("start ")) >= reached
    assert db.causes(job) == ["crashed"]


def test_a_job_cancelled_after_its_pod_is_gone_never_restarts(app, db, worker, cues, journal):
    gone = worker(stale_timeout=1)
    job = app.dispatch("gated", cues)
    db.progress(job, "pid")
    gone.pod.sidecar.kill()
    gone.kill()
    assert app.cancel(job)
    assert db.job(job).status == "cancelled"

    gone.pod.worker(APP)
    gone.pod.start_sidecar()
    db.reach(app.dispatch("echo"), "completed")
    assert queuety("recover", database_url=db.dsn).returncode == 0
    assert (db.job(job).status, db.causes(job)) == ("cancelled", ["cancelled"])
    assert lines(journal) == ["start"]


@pytest.mark.parametrize(("operator", "slack"), [("runs", 2), ("stops", 10)])
def test_handlers_that_hang_go_stale_with_their_stack_and_every_slot_comes_back(
    app, db, worker, sweeper, cues, operator, slack, record_property
):
    worker(concurrency=4, stale_timeout=2)
    await_slots(db, 4)
    hung = app.dispatch_many("reads_a_silent_socket", [{}] * 4)
    pids = {db.progress(job, "pid") for job in hung}
    last_beats = [db.job(job).reserved_at for job in hung]
    if operator == "stops":
        sweeper.close()
    for job, last_beat in zip(hung, last_beats, strict=True):
        event = first_event(db, job)
        assert (event.cause, event.charged) == ("stale", True)
        assert "ours.recv(1)" in event.detail
        assert 2 <= seconds(last_beat, event.ended_at) < 2 + slack
    record_property("seconds past the timeout", seconds(last_beat, event.ended_at) - 2)

    await_count(db, "completed", 4)
    app.dispatch_many("steady", [cues] * 4)
    await_count(db, "processing", 4)
    until(lambda: not any(map(psutil.pid_exists, pids)))


def test_a_timeout_ends_a_job_that_beats_without_advancing(app, db, worker):
    worker()
    job = app.dispatch("same_progress", timeout=1, max_attempts=1)
    db.reach(job, "buried")
    (event,) = db.events(job)
    assert (event.cause, event.heartbeat_data) == ("timeout", {"stuck_at": 7})
    assert 1 <= seconds(event.started_at, event.ended_at) < 3


def test_without_a_timeout_the_age_of_the_last_change_shows(app, db, worker):
    worker()
    job = app.dispatch("same_progress")
    db.progress(job, "stuck_at")
    changed = db.job(job).progress_at
    until(lambda: seconds(changed, db.job(job).reserved_at) > 1.5)
    assert db.job(job).progress_at == changed


@pytest.mark.parametrize(
    ("ending", "status"), [("kill", "completed"), ("cancel", "cancelled"), ("burial", "buried")]
)
def test_a_unique_key_is_free_once_its_holder_is_final(app, db, worker, cues, gate, ending, status):
    worker()
    holder = app.dispatch("gated", cues, unique_key="k", max_attempts=1 + (ending == "kill"))
    pid = db.progress(holder, "pid")
    assert app.dispatch("echo", unique_key="k") == holder
    if ending == "cancel":
        app.cancel(holder)
    else:
        os.kill(pid, signal.SIGKILL)
    if ending == "kill":
        first_event(db, holder)
        assert app.dispatch("echo", unique_key="k") == holder
        gate.touch()
    db.reach(holder, status)
    successor = app.dispatch("echo", unique_key="k")
    assert successor != holder
    db.reach(successor, "completed")


def test_a_lost_pod_costs_no_attempt_and_about_a_second_of_progress(
    app, db, worker, tmp_path, record_property
):
    """With no operator, the other pod's sidecar must find out by itself."""
    lost = worker()
    job = app.dispatch("steady", {"interval": 0.01})
    db.progress(job, "n")
    worker()
    await_slots(db, 2)
    lost.pod.sidecar.kill()
    lost.kill()
    died = now(db)
    throughout(25, lambda: untouched(db))
    event = first_event(db, job)
    record_property("seconds", seconds(died, event.ended_at))
    assert (event.cause, event.charged, event.pod) == ("pod_lost", False, lost.pod.name)
    assert seconds(died, event.ended_at) < 40
    assert seconds(event.started_at, died) - event.heartbeat_data["n"] * 0.01 < 2
    assert db.reach(job, "processing").attempts == 1
