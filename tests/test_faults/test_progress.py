"""Progress and chunks survive the end of an attempt, whole and in order."""

import os
import signal

import pytest

from queuety import Chunk, Reset
from tests.support.waiting import throughout, until
from tests.test_faults.handlers import APP
from tests.test_faults.rig import untouched


@pytest.mark.parametrize(
    ("then", "cause"), [("raise", "error"), ("hand off", "handoff"), ("die", "crashed")]
)
def test_the_retry_sees_the_last_of_a_thousand_quick_beats(app, db, worker, then, cause):
    first = worker(drain_timeout=0)
    job = app.dispatch("burst", {"then": then})
    if then == "hand off":
        first.wait()
        first.pod.worker(APP)
    assert db.reach(job, "completed").result == {"n": 1000}
    assert db.causes(job) == [cause]


def follow_through_a_kill(app, worker, pidfile, *, seeks):
    worker()
    job = app.dispatch("Thousand", {"seeks": seeks, "pidfile": str(pidfile)})
    events = []
    for event in app.follow(job):
        events.append(event)
        if len(events) == 500:
            pid = until(lambda: pidfile.exists() and pidfile.read_text())
            os.kill(int(pid), signal.SIGKILL)
    return job, events[:-1], events[-1]


def test_a_killed_stream_that_can_seek_has_no_gap_and_no_repeat(app, db, worker, tmp_path):
    job, events, outcome = follow_through_a_kill(app, worker, tmp_path / "pid", seeks=True)
    expected = [f"same-{n} " for n in range(1000)]
    assert events == [Chunk(n, content, 0) for n, content in enumerate(expected)]
    assert db.chunks(job) == expected
    assert outcome.result == {"text": "".join(expected)}
    assert db.causes(job) == ["crashed"]


def test_a_killed_stream_that_starts_over_resets_its_follower(app, db, worker, tmp_path):
    job, events, outcome = follow_through_a_kill(app, worker, tmp_path / "pid", seeks=False)
    answer = [f"second-{n} " for n in range(1000)]
    assert events == [
        *(Chunk(n, f"first-{n} ", 0) for n in range(500)),
        Reset(1),
        *(Chunk(n, content, 1) for n, content in enumerate(answer)),
    ]
    assert db.chunks(job) == answer
    assert outcome.result == {"text": "".join(answer)}


def test_a_stream_has_no_gap_and_no_repeat_across_sidecar_crashes(app, db, worker, gate):
    pod = worker().pod
    job = app.dispatch("trickle", {"gate": str(gate), "interval": 0.001})
    for _ in range(3):
        stored = db.job(job).chunk_count
        until(lambda stored=stored: db.job(job).chunk_count > stored + 50)
        pod.crash_sidecar()
    gate.touch()
    total = db.reach(job, "completed").result["chunks"]
    assert db.chunks(job) == [f"{n} " for n in range(total)]
    assert untouched(db)


def test_a_beat_is_stored_after_the_chunks_that_came_before_it(app, db, worker, proxy, cues):
    """A cursor that got ahead of the chunks would leave a gap after a crash."""
    proxy.latency = 0.05
    worker(proxy.dsn)
    job = app.dispatch("cursor_after_chunks", cues)

    def cursor_is_stored():
        row = db.job(job)
        stored = row.heartbeat_data == {"cursor": 3}
        assert not stored or row.chunk_count == 3
        return stored

    until(cursor_is_stored, 10)
    throughout(1, cursor_is_stored)
