"""At each limit of size or nesting a value works, and past it is refused quickly and cheaply."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from queuety import InvalidValue
from tests.support.waiting import throughout
from tests.support.wire import Wire
from tests.test_faults.rig import await_count, peak_mib, seconds
from tests.test_faults.value_handlers import APP, nested

MIB = 1 << 20
WRAPPER = len('{"field":""}')
HUGE = 100_000_000
SECONDS_TO_REFUSE = 5
SIDECAR_MIB = 250
WORKER_MIB = 400  # with the handler's own 100 MB, and its encoding


@pytest.mark.parametrize(
    ("handler", "most"),
    [
        ("as_payload", 16 * MIB - WRAPPER),
        ("as_result", 16 * MIB - WRAPPER),
        ("as_chunk", 16 * MIB),
        ("as_progress", MIB - WRAPPER),
    ],
)
def test_a_size_limit(app, db, site, handler, most, record_property):
    worker = site.worker(APP)

    def attempt(size):
        """The refusal, or how many characters were stored."""
        job = db.job(app.wait(app.dispatch(handler, {"bytes": size}), 60).id)
        if refusal := job.error_message or (isinstance(job.result, str) and job.result):
            assert seconds(job.started_at, job.finished_at) < SECONDS_TO_REFUSE
            record_property(f"seconds to refuse {size}", seconds(job.started_at, job.finished_at))
            return refusal
        if handler == "as_chunk":
            return len(db.chunks(job.id)[1])
        holder = db.job(job.result).payload if handler == "as_payload" else job.result
        return len((holder or job.heartbeat_data)["field"])

    for size in (9_000, 1_000_000, most):
        assert attempt(size) == size
    for size in (most + 3, HUGE):
        refusal = attempt(size)
        assert handler.removeprefix("as_") in refusal
        assert f"the limit is {round(most / MIB)} MiB" in refusal
    peaks = [peak_mib(one.children()[0]) for one in (worker.pod.sidecar, worker)]
    record_property("sidecar and worker MiB", peaks)
    assert peaks[0] < SIDECAR_MIB
    assert peaks[1] < WORKER_MIB


@pytest.mark.parametrize("handler", ["as_payload", "as_result", "as_progress"])
def test_the_nesting_limit(app, db, site, handler):
    site.worker(APP)
    fits, *too_deep = app.dispatch_many(handler, [{"levels": n} for n in (199, 200, 100_000)])
    job = app.wait(fits, 20)
    stored = app.job(job.result).payload if handler == "as_payload" else job.result
    assert (stored or job.heartbeat_data) == {"field": nested(199)}
    for refused in too_deep:
        job = db.job(app.wait(refused, 20).id)
        assert "deeper than 200 levels" in (job.error_message or job.result)
        assert seconds(job.started_at, job.finished_at) < SECONDS_TO_REFUSE


def test_a_huge_exception_is_cut(app, db, site):
    site.worker(APP)
    job = app.wait(app.dispatch("as_exception", {"bytes": 2_000_000}), 30)
    assert "characters cut" in job.error_message
    assert len(job.error_message) < 33_000


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        ("jsonb_build_object('k', repeat('x', 17000000))", "16 MiB"),
        ("""('{"k":' || repeat('[', 200) || repeat(']', 200) || '}')::jsonb""", "200 levels"),
        # A few bytes each as stored, and 100,000 digits each when PostgreSQL prints them.
        ("""('{"k":[' || repeat('1e99999,', 200) || '0]}')::jsonb""", "16 MiB"),
    ],
    ids=["size", "nesting", "size once printed"],
)
def test_a_plain_insert_meets_the_same_limits(db, payload, complaint):
    db.rows(f"SET statement_timeout = '{SECONDS_TO_REFUSE} s'")
    with pytest.raises(psycopg.DataError, match=complaint):
        db.rows(f"INSERT INTO queuety_jobs (handler, payload) VALUES ('h', {payload})")


@pytest.mark.parametrize(("op", "field"), [("beat", "progress"), ("complete", "result")])
@pytest.mark.parametrize("excess", ["size", "nesting"])
def test_a_worker_in_another_language_meets_the_same_limits(app, db, site, op, field, excess):
    limit = {"beat": 1, "complete": 16}[op]
    value = {"k": "x" * limit * MIB} if excess == "size" else nested(201)
    job = app.dispatch("h", max_attempts=1)
    with Wire(site.pod().socket) as wire:
        wire.send(op, lease=wire.hello().claim()["lease"], **{field: value})
        refusal = db.reach(job, "buried", SECONDS_TO_REFUSE).error_message
    assert (f"{limit} MiB" if excess == "size" else "200 levels") in refusal


def test_a_chunk_from_another_language_meets_the_same_limit(app, db, site):
    job = app.dispatch("h", max_attempts=1)
    with Wire(site.pod().socket) as wire:
        lease = wire.hello().claim()["lease"]
        wire.send("append", lease=lease, index=0, chunks=["x" * (16 * MIB + 1)])
        assert "16 MiB" in db.reach(job, "buried", SECONDS_TO_REFUSE).error_message


@pytest.mark.parametrize("steps", [2, 3], ids=["in the last step", "in the middle"])
def test_a_workflow_whose_state_outgrows_the_limit_fails(app, site, steps):
    site.worker(APP)
    flow = app.workflow("w")
    for _ in range(steps):
        flow = flow.then("grows_the_state", max_attempts=1)
    run = app.wait(flow.dispatch(), 60)
    assert (run.status, run.step) == ("failed", 1)
    assert "16 MiB" in run.error_message


def test_results_that_cannot_be_stored_yet_wait_in_their_sender(app, db, site, proxy):
    pod = site.pod(database_url=proxy.dsn)
    jobs = app.dispatch_many("h", [{}] * 16)
    with Wire(pod.socket) as wire, ThreadPoolExecutor(1) as sender:
        wire.hello().send("slots", count=len(jobs))
        leases = [wire.expect("job")["lease"] for _ in jobs]
        proxy.refuse()
        result = "x" * 4 * MIB
        sends = [sender.submit(wire.send, "complete", lease=x, result=result) for x in leases]
        sends[6].result()
        throughout(2, lambda: not sends[11].done())  # the sidecar holds about 32 MiB
        proxy.restore()
        await_count(db, "completed", len(jobs), 90)
    assert peak_mib(pod.sidecar.children()[0]) < 200  # and no failed request is kept


def test_the_clients_own_limits(app, db):
    megabyte = {"k": "x" * MIB}
    flow = app.workflow("w")
    for _ in range(1000):
        flow = flow.then("h")
    for call, complaint in (
        (lambda: app.dispatch("h", {"k": "x" * HUGE}), "16 MiB"),
        (lambda: app.dispatch_many("h", iter(lambda: megabyte, None)), "256 MiB"),
        (lambda: app.dispatch("h" * 201), "200 characters"),
        (lambda: app.dispatch("h", queue="q" * 201), "200 characters"),
        (lambda: app.dispatch("h", unique_key="k" * 501), "500 characters"),
        (lambda: flow.then("h"), "1000 steps"),
    ):
        started = time.process_time()
        with pytest.raises(InvalidValue, match=complaint):
            call()
        assert time.process_time() - started < SECONDS_TO_REFUSE
    assert db.count("pending") == 0


def test_names_at_their_limits_fit_in_the_indexes(app, site):
    def name(length):  # four bytes a character, and hard to compress
        return "".join(chr(0x20000 + n * 7919 % 40_000) for n in range(length))

    job = app.dispatch(name(200), queue=name(200), unique_key=name(500))
    with Wire(site.pod().socket) as wire:
        assert wire.hello(queues=[name(200)]).claim()["id"] == job
