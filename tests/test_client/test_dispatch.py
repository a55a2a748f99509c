import asyncio
import multiprocessing
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from queuety import ConfigurationError, InvalidValue, NotFound, Queuety, StoreError, Unavailable
from tests.support import database
from tests.support.waiting import throughout


def nested(depth):
    value = {}
    for _ in range(depth - 1):
        value = {"a": value}
    return value


def test_options_land_on_the_row(app, db):
    at = datetime(2040, 1, 2, 3, tzinfo=UTC)
    job = app.job(app.dispatch("h", {"a": [1]}, queue="q", priority=-2, run_at=at, max_attempts=5))
    assert (job.handler, job.payload, job.queue, job.priority) == ("h", {"a": [1]}, "q", -2)
    assert (job.status, job.attempts, job.max_attempts, job.available_at) == ("pending", 0, 5, at)


def test_a_delayed_job_starts_when_it_is_due(app, db, site):
    site.worker()
    app.wait(app.dispatch("echo"), 20)
    job = db.job(app.wait(app.dispatch("echo", delay=timedelta(seconds=1.2)), 20).id)
    assert job.started_at >= job.available_at >= job.created_at + timedelta(seconds=1.2)


def test_a_handler_object_stands_for_its_name_queue_and_priority(app):
    @app.handler(name="other", queue="gpu", priority=3)
    class Step:
        def __init__(self):
            raise AssertionError("a dispatching process never instantiates it")

        def config(self):
            return {"priority": 1, "max_attempts": 2}

        def handle(self, state): ...

    jobs = [app.job(app.dispatch(Step)), app.job(app.dispatch("other", priority=9))]
    assert [(job.handler, job.queue, job.priority) for job in jobs] == [
        ("other", "gpu", 3),
        ("other", "gpu", 9),
    ]


def test_dispatch_many_returns_ids_in_order(app, db):
    ids = app.dispatch_many("h", ({"n": n} for n in range(3000)), priority=1)
    assert db.column("SELECT id FROM queuety_jobs ORDER BY (payload -> 'n')::int") == ids
    assert app.dispatch_many("h", []) == []


def test_a_unique_key_holds_until_its_job_is_final(app):
    with ThreadPoolExecutor(8) as pool:
        (holder,) = set(pool.map(lambda _: app.dispatch("h", unique_key="k"), range(40)))
    app.cancel(holder)
    assert app.dispatch("h", unique_key="k") != holder
    with pytest.raises(StoreError, match="another job holds its unique_key 'k'"):
        app.retry(holder)


@pytest.mark.parametrize(
    ("payload", "options", "message"),
    [
        ({}, {"max_attemps": 2}, "did you mean 'max_attempts'?"),
        ({}, {"priority": "high"}, "priority must be an int"),
        ({}, {"max_attempts": True}, "max_attempts must be an int"),
        ({}, {"run_at": datetime(2040, 1, 1)}, "run_at must be a datetime with a time zone"),
        ({}, {"run_at": datetime.now(UTC), "delay": 1}, "either delay or run_at"),
        ({}, {"delay": -1}, "delay must be between 0 seconds"),
        ({}, {"stale_timeout": float("nan")}, "stale_timeout must be"),
        ({}, {"queue": "a\0"}, "queue contains a NUL"),
        ([1], {}, "must be a dict, not list"),
        ({"a": {1: 2}}, {}, "['a'] has the key 1; keys must be str"),
        ({"a": [None, float("nan")]}, {}, "['a'][1] is nan"),
        ({"a": "\udc80"}, {}, "['a'] contains a lone surrogate"),
        ({"a\0": 1}, {}, "the key 'a\\x00'"),
        ({"a": {1}}, {}, "['a'] cannot be stored as JSON: it is set"),
        (nested(201), {}, "deeper than 200 levels"),
        (nested(500), {}, "deeper than 200 levels"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(app, db, payload, options, message):
    with pytest.raises(InvalidValue, match=re.escape(message)):
        app.dispatch("h", payload, **options)
    with pytest.raises(InvalidValue, match=re.escape(message)):
        app.dispatch_many("h", [{}, payload], **options)
    assert db.count("pending") == 0


def test_values_at_the_limits_make_the_round_trip(app, site):
    site.worker()
    for payload in (nested(200), {"a": "x" * ((16 << 20) - 8)}):
        assert app.wait(app.dispatch("echo", payload), 60).result == payload


def test_large_numbers_come_back_as_they_went(app, site):
    site.worker()
    payload = {"n": [2**70, -(10**400), 6.022e23, 1e16, -1.5e300, 1e-30, 1.0]}
    assert repr(app.wait(app.dispatch("echo", payload), 20).result) == repr(payload)


def test_wait_times_out_and_finds_an_ended_job_however_short_the_timeout(app):
    job_id = app.dispatch("h")
    with pytest.raises(TimeoutError, match=f"job {job_id} did not end within 0.1 s"):
        app.wait(job_id, 0.1)
    app.cancel(job_id)
    assert app.wait(job_id, 0).status == "cancelled"


def test_retry_gives_a_buried_job_fresh_attempts_and_keeps_its_progress(app, site):
    site.worker()
    job = app.wait(app.dispatch("fail", {"times": 3}, max_attempts=2), 20)
    assert (job.status, app.retry(job.id)) == ("buried", True)
    job = app.wait(job.id, 20)
    assert (job.status, job.attempts, job.result) == ("completed", 2, {"failures": 3})
    assert (app.retry(job.id), app.cancel(job.id)) == (False, False)


def test_a_paused_queue_waits(app, site):
    site.worker(queues="default,other")
    assert (app.pause("default"), app.pause("default")) == (True, False)
    job_id = app.dispatch("echo")
    app.wait(app.dispatch("echo", queue="other"), 20)
    throughout(1.2, lambda: app.job(job_id).status == "pending")
    assert app.resume("default") is True
    assert app.wait(job_id, 20).status == "completed"


@pytest.mark.parametrize("call", ["job", "workflow_run", "wait", "cancel", "retry"])
def test_an_unknown_id_raises(app, call):
    with pytest.raises(NotFound, match="404"):
        getattr(app, call)(404)


def test_every_call_has_an_async_twin_on_any_loop(app):
    async def main():
        job_id = await app.adispatch("h")
        ids = await app.adispatch_many("h", [{}, {}])
        flags = [await call(job_id) for call in (app.acancel, app.aretry, app.acancel)]
        flags += [await app.apause("q"), await app.aresume("q")]
        run = await app.aworkflow_run(await app.workflow("w").then("h").adispatch())
        assert await app.await_(job_id) == await app.ajob(job_id)
        return len(ids), flags, run.status

    for _ in range(2):
        assert asyncio.run(main()) == (2, [True] * 5, "running")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_client_is_safe_across_forks(app, db):
    app.cancel(first := app.dispatch("h"))
    app.wait(first)

    def child():
        for _ in range(50):
            app.dispatch("h")
        app.wait(first)

    children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(3)]
    for process in children:
        process.start()
    child()
    for process in children:
        process.join(20)
    assert ([process.exitcode for process in children], db.count("pending")) == ([0] * 3, 200)


def test_a_connection_that_the_server_closed_costs_no_call(app, db, postgres):
    app.dispatch("h")
    database.administer(
        postgres,
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{db.name}'",
    )
    assert app.dispatch("h") == 2


def test_no_database_is_a_clear_error(tmp_path):
    with pytest.raises(ConfigurationError, match="QUEUETY_DATABASE_URL"):
        Queuety().dispatch("h")
    with pytest.raises(Unavailable, match="cannot connect to PostgreSQL"):
        Queuety(f"host={tmp_path}").wait(1)
