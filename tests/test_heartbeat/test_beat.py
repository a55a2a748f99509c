import asyncio
import dataclasses
import datetime
import decimal
import pickle
import signal
import subprocess
import sys
import threading
import time
import uuid

import pytest

from queuety import Heartbeat, InvalidValue, JobInterrupted, NotFound
from tests.support.processes import environment
from tests.support.waiting import throughout, until


def test_with_no_context_everything_does_nothing():
    Heartbeat.beat({"processed": 1})
    Heartbeat.flush()
    pickle.loads(pickle.dumps(Heartbeat.bind())).beat({"processed": 2})
    with Heartbeat.keepalive(5):
        assert (Heartbeat.current_job_id(), Heartbeat.last_progress()) == (None, {})


def test_it_is_never_instantiated():
    with pytest.raises(TypeError, match="never instantiated"):
        Heartbeat()


def test_the_last_of_many_beats_is_stored_with_no_flush(db, job):
    for i in range(1, 1001):
        Heartbeat.beat({"processed": i})
    until(lambda: db.job(job.id).heartbeat_data == {"processed": 1000})


@pytest.mark.parametrize("nothing", [(), (None,), ({},)])
def test_a_beat_with_no_progress_leaves_the_data_alone(db, job, nothing):
    Heartbeat.beat({"processed": 1})
    Heartbeat.flush()
    before = db.job(job.id)
    Heartbeat.beat(*nothing)
    Heartbeat.flush()
    after = db.job(job.id)
    assert after.heartbeat_data == before.heartbeat_data == {"processed": 1}
    assert after.reserved_at > before.reserved_at


def test_progress_is_encoded_at_the_call(db, job):
    Heartbeat.beat()
    progress = {"seen": [1]}
    Heartbeat.beat(progress)
    progress["seen"].append(2)
    Heartbeat.flush()
    assert db.job(job.id).heartbeat_data == {"seen": [1]}


def test_common_types_are_stored_in_their_usual_json_form(db, job):
    point = dataclasses.make_dataclass("Point", ["x"])
    Heartbeat.beat(
        {
            "at": datetime.datetime(2030, 1, 2, tzinfo=datetime.UTC),
            "id": uuid.UUID(int=1),
            "sum": decimal.Decimal("1.10"),
            "point": point(3),
            "loss": float("nan"),
            "path": "C:\\u0000",
        }
    )
    Heartbeat.flush()
    assert db.job(job.id).heartbeat_data == {
        "at": "2030-01-02T00:00:00+00:00",
        "id": str(uuid.UUID(int=1)),
        "sum": "1.10",
        "point": {"x": 3},
        "loss": None,
        "path": "C:\\u0000",
    }


@pytest.mark.parametrize(
    ("progress", "message"),
    [
        ({"a": {"b": [0, object()]}}, r"progress\['a'\]\['b'\]\[1\] cannot be stored"),
        ({"raw": b"x"}, r"progress\['raw'\].*bytes"),
        ({"name": "a\0"}, r"progress\['name'\] contains a NUL"),
        ({"big": "x" * (1 << 20)}, "limit is 1 MiB"),
        (7, "must be a dict, not int"),
    ],
)
def test_progress_that_cannot_be_stored_is_refused_and_the_last_one_stays(
    db, job, progress, message
):
    Heartbeat.beat({"processed": 1})
    with pytest.raises(InvalidValue, match=message):
        Heartbeat.beat(progress)
    Heartbeat.flush()
    assert db.job(job.id).heartbeat_data == {"processed": 1}


def test_the_context_is_per_thread_and_per_task(job):
    seen = []
    thread = threading.Thread(target=lambda: seen.append(Heartbeat.current_job_id()))
    thread.start()
    thread.join()

    async def clear():
        Heartbeat.clear()
        seen.append(Heartbeat.current_job_id())

    asyncio.run(clear())
    assert (seen, Heartbeat.current_job_id()) == ([None, None], job.id)


def test_last_progress_is_what_earlier_attempts_left(app, conn):
    app.dispatch("anything", backoff=0)
    for attempt, inherited in enumerate([{}, {"processed": 0}]):
        job = conn.claim(20)
        Heartbeat.init(job.id, conn)
        Heartbeat.beat({"processed": attempt})
        assert Heartbeat.last_progress() == inherited
        conn.fail(job, "again")


def test_a_beat_never_waits_or_fails_while_the_sidecar_is_frozen_or_away(db, pod, job):
    pod.sidecar.signal_all(signal.SIGSTOP)
    for i in range(40):  # far more than the socket's buffer holds
        Heartbeat.beat({"i": i, "padding": "x" * 500_000})
        time.sleep(0.011)
    with pytest.raises(TimeoutError, match="not committed"):
        Heartbeat.flush(0.1)
    pod.sidecar.kill()
    Heartbeat.beat({"i": "last"})

    pod.start_sidecar()
    Heartbeat.flush(20)
    assert (db.job(job.id).heartbeat_data, db.causes(job.id)) == ({"i": "last"}, [])


def test_after_a_cancel_beats_raise_with_the_reason(app, job):
    app.cancel(job.id)
    with pytest.raises(JobInterrupted) as caught:
        until(Heartbeat.beat)
    assert caught.value.reason == "cancelled"
    assert not isinstance(caught.value, Exception)


def test_a_handle_stays_tied_to_its_attempt(app, db, conn):
    app.dispatch("anything", backoff=0)
    first = conn.claim(20)
    Heartbeat.init(first.id, conn)
    handle = Heartbeat.bind()
    copy = pickle.loads(pickle.dumps(handle))
    conn.fail(first, "again")
    conn.claim(20)
    for stale in (handle, copy):
        with pytest.raises(JobInterrupted, match="lease_lost"):
            until(lambda stale=stale: stale.beat({"zombie": True}))
    assert db.job(first.id).heartbeat_data is None


def test_init_works_from_another_process_of_the_pod(db, pod, job):
    script = f"from queuety import Heartbeat as H; H.init({job.id})"
    script += "; H.beat({'a': 1}); H.beat({'a': 2})"
    subprocess.run([sys.executable, "-c", script], env=environment(socket=pod.socket), check=True)
    until(lambda: db.job(job.id).heartbeat_data == {"a": 2})
    assert db.causes(job.id) == []


def test_init_raises_for_a_job_that_the_pod_does_not_hold(app, conn, job):
    waiting = app.dispatch("anything")
    with pytest.raises(NotFound, match=f"does not hold job {waiting}"):
        Heartbeat.init(waiting, conn)
    assert Heartbeat.current_job_id() is None


def test_keepalive_covers_a_blocking_call_until_its_time_is_up(app, db, conn):
    job_id = app.dispatch("anything", stale_timeout=1)
    Heartbeat.init(conn.claim(20).id, conn)
    with Heartbeat.keepalive(3):
        throughout(3, lambda: db.job(job_id).status == "processing")
        db.reach(job_id, "pending")
    assert db.causes(job_id) == ["stale"]
