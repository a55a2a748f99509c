"""A client that breaks the socket's rules gets an error or is dropped. The others go on."""

import contextlib
import json
import socket

import pytest

from tests.support.waiting import until
from tests.support.wire import Wire
from tests.test_faults.rig import first_event, peak_mib


@pytest.fixture
def path(app, db, worker, cues, gate):
    """The socket of a pod whose job must notice nothing of the test."""
    pod = worker(concurrency=2, stale_timeout=5).pod
    bystander = app.dispatch("steady", cues)
    db.progress(bystander, "n")
    (serving,) = pod.sidecar.children()
    yield pod.socket
    db.reach(app.dispatch("echo"), "completed")
    gate.touch()
    db.reach(bystander, "completed")
    assert db.causes(bystander) == []
    assert pod.sidecar.children() == [serving]
    assert "Traceback" not in pod.sidecar.output
    assert peak_mib(serving) < 250


def test_nonsense_gets_an_error_and_is_dropped(path):
    for line in (
        b"GET / HTTP/1.1\r",
        b"\xff\xfe\0",
        b"[]",
        b'{"op": "explode"}',
        b'{"op": "slots", "count": 1}',
        b'{"op": "hello", "version": 99, "name": "x"}',
        b'{"op": "hello", "version": 1, "name": "../../x"}',
        b'{"op": "beat", "lease": "x", "progress": ' + b"[" * 100_000,
    ):
        with Wire(path) as wire:
            wire.socket.sendall(line + b"\n")
            assert [(x["op"], x["code"]) for x in wire.frames()] == [("error", "protocol")]


def test_half_a_line_is_never_acted_on(app, db, path):
    job = app.dispatch("foreign")
    with Wire(path) as wire:
        half = json.dumps({"op": "complete", "lease": wire.hello().claim()["lease"]})
        wire.socket.sendall(half.encode())
        db.reach(app.dispatch("echo"), "completed")
    assert first_event(db, job).cause == "crashed"


def test_an_endless_line_is_cut_off(path):
    with Wire(path) as wire:
        with pytest.raises(ConnectionError):
            for _ in range(100):
                wire.socket.sendall(b"x" * (1 << 20))
        assert "longer than the limit" in wire.expect("error")["message"]


def test_a_client_that_never_reads_is_dropped(path):
    """Each beat for an unknown lease is answered with that lease, twice."""
    beat = json.dumps({"op": "beat", "lease": "x" * 100_000}).encode() + b"\n"
    with Wire(path) as wire, pytest.raises(ConnectionError):
        wire.hello()
        for _ in range(10_000):
            wire.socket.sendall(beat)


def test_many_idle_connections_hold_up_nobody(app, db, path):
    with contextlib.ExitStack() as stack:
        for n in range(300):
            wire = stack.enter_context(Wire(path))
            if n % 2:
                wire.hello()
        db.reach(app.dispatch("echo"), "completed", 5)


@pytest.mark.parametrize(
    "value", [rb'"\u0000"', b'"\xff"', b"1e9999999"], ids=["NUL", "not UTF-8", "overflow"]
)
def test_a_value_that_postgresql_refuses_fails_its_job_and_not_its_batch(app, db, path, value):
    jobs = app.dispatch_many("foreign", [{}] * 5, max_attempts=1)
    with Wire(path) as wire:
        wire.hello().send("slots", count=5)
        leases = {job["id"]: job["lease"].encode() for job in (wire.expect("job") for _ in jobs)}
        wire.send("slots", count=0)
        results = zip(jobs, [b"1", b"1", value, b"1", b"1"], strict=True)
        line = b'{"op":"complete","lease":"%b","result":%b}\n'
        wire.socket.sendall(b"".join(line % (leases[job], result) for job, result in results))
        statuses = [app.wait(job, 20).status for job in jobs]
    assert statuses == ["completed", "completed", "buried", "completed", "completed"]


def test_a_client_that_stops_writing_but_keeps_reading_loses_its_job(app, db, path):
    job = app.dispatch("foreign")
    with Wire(path) as wire:
        wire.hello().claim()
        wire.socket.shutdown(socket.SHUT_WR)
        until(lambda: db.causes(job) == ["crashed"])
