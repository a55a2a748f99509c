"""What Kubernetes does to a pod's processes, done to them directly."""

import os
import signal
import time

import pytest

from tests.support.processes import queuety
from tests.support.waiting import throughout, until
from tests.test_faults.handlers import APP
from tests.test_faults.rig import await_slots, first_event, lines, now, seconds, untouched


def drain(worker):
    worker.signal(signal.SIGTERM)
    worker.says("draining")


def test_a_kill_in_the_middle_of_a_long_drain_is_uncharged(app, db, worker):
    first = worker(drain_timeout=3600)
    job = app.dispatch("count", {"to": 10_000}, max_attempts=1)
    db.progress(job, "processed")
    assert queuety("drain", socket=first.pod.socket).returncode == 0
    drain(first)
    reached = db.progress(job, "processed")
    killed = now(db)
    first.kill()
    event = first_event(db, job)
    assert (event.cause, event.charged) == ("handoff", False)
    assert event.heartbeat_data["processed"] >= reached
    assert seconds(killed, event.ended_at) < 1
    assert db.job(job).available_at <= now(db)


def test_a_crash_during_a_drain_is_charged(app, db, worker, cues):
    draining = worker()
    job = app.dispatch("gated", cues)
    pid = db.progress(job, "pid")
    drain(draining)
    os.kill(pid, signal.SIGKILL)
    event = first_event(db, job)
    assert (event.cause, event.charged) == ("crashed", True)


def test_ten_drains_spend_none_of_three_attempts(app, db, site, cues, gate, journal):
    pod = site.pod()
    job = app.dispatch("steady", cues, max_attempts=3, backoff=3600)
    for started in range(1, 11):
        worker = pod.worker(APP, drain_timeout=0)
        until(lambda started=started: len(lines(journal)) == started)
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0
    gate.touch()
    pod.worker(APP)
    assert db.reach(job, "completed").attempts == 1
    assert db.causes(job) == ["handoff"] * 10


def test_a_sidecar_that_crashes_in_a_drain_resumes_its_beats_and_claims_nothing(
    app, db, worker, cues, gate, journal
):
    draining = worker(concurrency=2, stale_timeout=2)
    job = app.dispatch("steady", cues)
    db.progress(job, "n")
    drain(draining)
    draining.pod.crash_sidecar()
    late = app.dispatch("echo")
    reached = db.progress(job, "n")
    until(lambda: db.progress(job, "n") > reached + 50)
    gate.touch()
    assert draining.wait() == 0
    assert (db.job(job).status, db.job(late).status) == ("completed", "pending")
    assert lines(journal) == ["start"]
    assert untouched(db)


@pytest.mark.parametrize("handler", ["reads_a_silent_socket", "blocks_the_loop"])
def test_a_handler_that_ignores_the_handoff_does_not_prolong_the_drain(app, db, worker, handler):
    draining = worker(drain_timeout=0.5)
    job = app.dispatch(handler)
    db.progress(job, "pid")
    draining.signal(signal.SIGTERM)
    assert draining.wait(0.5 + 4 + 2) == 0
    event = first_event(db, job)
    assert (event.cause, event.charged) == ("handoff", False)


def test_a_worker_that_starts_before_its_sidecar_waits_and_then_works(app, db, site):
    pod = site.pod(started=False)
    job = app.dispatch("echo")
    pod.worker(APP).says("Waiting")
    pod.start_sidecar()
    assert db.reach(job, "completed").attempts == 1


def test_sigterm_under_a_silent_network_exits_on_time_and_the_job_is_recovered(
    app, db, worker, proxy, cues, gate, journal, record_property
):
    cut_off = worker(proxy.dsn, concurrency=2, drain_timeout=1)
    job = app.dispatch("steady", cues)
    db.progress(job, "n")
    worker(queues="other")  # it keeps the database's pulse, so this is no outage
    await_slots(db, 3)
    proxy.silence()
    silenced = time.monotonic()
    late = app.dispatch("echo", cues)
    cut_off.signal(signal.SIGTERM)
    assert cut_off.wait(1 + 4 + 2) == 0
    record_property("seconds to exit", time.monotonic() - silenced)
    cut_off.pod.sidecar.signal(signal.SIGTERM)
    assert cut_off.pod.sidecar.wait(3 + 2) == 0
    assert lines(journal) == ["start"]

    gate.touch()
    worker()
    db.reach(late, "completed")
    throughout(silenced + 25 - time.monotonic(), lambda: not db.events(job))
    event = first_event(db, job, silenced + 40 - time.monotonic())
    record_property("seconds to recover", time.monotonic() - silenced)
    assert (event.cause, event.charged) == ("pod_lost", False)
    assert db.reach(job, "completed").attempts == 1
