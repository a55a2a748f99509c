"""A job that beats within its stale timeout is never taken away."""

import os
import signal

import pytest

from tests.support.waiting import throughout, until
from tests.test_faults.rig import (
    await_count,
    await_slots,
    first_event,
    lines,
    now,
    seconds,
    untouched,
)

pytestmark = pytest.mark.usefixtures("sweeper")


def test_a_job_that_beats_for_twenty_timeouts_starts_once(app, db, worker, cues, gate, journal):
    worker(processes=2)
    worker()
    await_slots(db, 3)
    job = app.dispatch("steady", cues, stale_timeout=0.6)
    db.progress(job, "n")
    throughout(20 * 0.6, lambda: untouched(db))
    gate.touch()
    assert db.reach(job, "completed").attempts == 1
    assert lines(journal) == ["start"]


def test_late_beats_outlast_latency_and_a_sidecar_crash(app, db, worker, proxy, cues, gate):
    proxy.latency = 0.1
    pod = worker(proxy.dsn).pod
    job = app.dispatch("steady", cues | {"interval": 1.6}, stale_timeout=2)
    until(lambda: db.progress(job, "n") >= 2)
    pod.crash_sidecar()
    until(lambda: untouched(db) and db.progress(job, "n") >= 5)
    gate.touch()
    done = db.reach(job, "completed")
    assert done.heartbeat_data["n"] == done.result["n"]
    assert untouched(db)


def test_an_async_handler_that_never_yields_keeps_its_job(app, db, worker, cues, gate):
    worker()
    job = app.dispatch("never_yields", cues, stale_timeout=1)
    db.progress(job, "n")
    throughout(3, lambda: untouched(db))
    gate.touch()
    db.reach(job, "completed")


@pytest.mark.parametrize("sidecar", ["stays", "crashes"])
def test_keepalive_covers_native_code_and_the_jobs_frozen_beside_it(
    app, db, worker, cues, gate, journal, tmp_path, sidecar
):
    pod = worker(concurrency=3, stale_timeout=1).pod
    finish = tmp_path / "finish"
    beside = [app.dispatch(name, {"gate": str(finish)}) for name in ("steady", "asteady")]
    for job in beside:
        db.progress(job, "pid")
    gate.touch()
    native = app.dispatch("holds_the_gil", cues | {"seconds": 4, "keepalive": 30})
    until(lambda: lines(journal))
    if sidecar == "crashes":
        pod.crash_sidecar()
    db.reach(native, "completed")
    finish.touch()
    await_count(db, "completed", 3)
    assert untouched(db)


def test_a_kill_inside_keepalive_is_seen_at_once(app, db, worker, cues, gate, journal):
    worker()
    gate.touch()
    job = app.dispatch("holds_the_gil", cues | {"seconds": 60, "keepalive": 60})
    until(lambda: lines(journal))
    killed = now(db)
    os.kill(db.progress(job, "pid"), signal.SIGKILL)
    event = first_event(db, job)
    assert event.cause == "crashed"
    assert seconds(killed, event.ended_at) < 1


def test_a_stream_that_never_beats_keeps_its_job(app, db, worker, cues, gate):
    worker()
    job = app.dispatch("trickle", cues, stale_timeout=1)
    db.progress(job, "streaming_chunks")
    throughout(5, lambda: untouched(db))
    gate.touch()
    assert db.reach(job, "completed").result == {"chunks": len(db.chunks(job))}


def test_each_queue_is_judged_by_its_own_timeout(app, db, worker, cues, gate):
    worker(queues="short", stale_timeout=1)
    worker(queues="long", stale_timeout=3600)
    patient = app.dispatch("quiet", cues, queue="long")
    db.reach(patient, "processing")
    hasty = app.dispatch("quiet", cues, queue="short", max_attempts=1)
    db.reach(hasty, "buried")
    gate.touch()
    db.reach(patient, "completed")
    assert (db.causes(hasty), db.causes(patient)) == (["stale"], [])


@pytest.mark.parametrize("delayed_by", ["the network", "a frozen sidecar"])
def test_a_late_report_does_not_blame_jobs_that_beat_meanwhile(
    app, db, worker, proxy, cues, gate, delayed_by
):
    proxy.latency = 0.1  # leaves the sweeper time between the late report and the next beat
    sidecar = worker(proxy.dsn).pod.sidecar
    job = app.dispatch("steady", cues | {"interval": 1.5}, stale_timeout=2)
    until(lambda: db.progress(job, "n") >= 2)
    if delayed_by == "the network":
        proxy.hold_up(b'"report"', 2.5)
    else:
        stored = now(db)
        until(lambda: seconds(stored, now(db)) > 0.2)  # the reply is back, and the sidecar idle
        sidecar.signal_all(signal.SIGSTOP)
        throughout(2.5, lambda: untouched(db))
        sidecar.signal_all(signal.SIGCONT)
    until(lambda: untouched(db) and db.progress(job, "n") >= 5)
    gate.touch()
    db.reach(job, "completed")


def test_a_job_outlasts_the_restart_of_its_sidecars_container(app, db, worker, cues, gate, journal):
    pod = worker(concurrency=3, stale_timeout=1).pod
    for name in ("steady", "trickle", "flusher"):
        job = app.dispatch(name, cues)
        until(lambda job=job: db.job(job).heartbeat_data)
    pod.sidecar.kill()
    throughout(2, lambda: untouched(db))
    pod.start_sidecar()
    throughout(2, lambda: untouched(db))
    gate.touch()
    await_count(db, "completed", 3)
    assert lines(journal).count("start") == 3
