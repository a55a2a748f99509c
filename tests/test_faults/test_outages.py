"""An outage is not silence."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from queuety import Queuety, Unavailable
from tests.support import store
from tests.support.processes import queuety
from tests.support.proxy import Proxy
from tests.support.waiting import throughout, until
from tests.test_faults.handlers import APP
from tests.test_faults.rig import (
    Sweeper,
    await_count,
    await_slots,
    lines,
    own_server,
    start_worker,
    untouched,
)


def wait_out(seconds, *workers):
    throughout(seconds, lambda: all(one.popen.poll() is None for one in workers))


def test_an_outage_requeues_only_the_jobs_of_the_worker_that_died_in_it(gate, journal, tmp_path):
    early = tmp_path / "early"
    with (
        own_server() as (server, db, app, site),
        Proxy.to_database(db.dsn) as proxy,
        contextlib.closing(Sweeper(db.dsn)) as operator,
    ):
        worker = start_worker(site, APP, proxy.dsn, processes=4, concurrency=50, stale_timeout=3)
        await_slots(db, 200)
        app.dispatch_many("asteady", [{"gate": str(gate)}] * 150)
        finishers = app.dispatch_many(
            "asteady", [{"gate": str(early), "journal": str(journal)}] * 50
        )
        pids = {job: db.progress(job, "pid") for job in db.column("SELECT id FROM queuety_jobs")}
        victim = next(pid for job, pid in pids.items() if pid != pids[finishers[0]])
        doomed = {job for job, pid in pids.items() if pid == victim}

        proxy.refuse()
        server.stop(signal.SIGQUIT)
        db.close()
        os.kill(victim, signal.SIGKILL)
        early.touch()
        until(lambda: len(lines(journal)) == len(set(finishers) - doomed))
        wait_out(3 * 3, worker)
        swept = len(operator.passes)
        server.start()
        until(lambda: len(operator.passes) > swept)
        site.start("recover", database_url=db.dsn).says("sidecars get")
        throughout(2, lambda: untouched(db))
        proxy.restore()

        await_count(db, "completed", 50)
        gate.touch()
        await_count(db, "completed", 200)
        events = db.rows("SELECT job_id, cause, charged FROM queuety_job_events")
        assert sorted(events) == [(job, "crashed", False) for job in sorted(doomed)]


def test_in_an_outage_handlers_run_on_streams_pause_and_waiters_wait(cues, gate, journal):
    with own_server() as (server, db, app, site), ThreadPoolExecutor() as threads:
        worker = start_worker(site, APP, concurrency=3, stale_timeout=1)
        beating = app.dispatch("steady", {"gate": str(gate)})
        flushing = app.dispatch("flusher", {"gate": str(gate)})
        stream = app.dispatch("trickle", cues)
        waiter = threads.submit(app.wait, beating, 60)
        before = db.progress(beating, "n")
        db.progress(stream, "streaming_chunks")

        server.stop()
        db.close()
        wait_out(2, worker)
        yielded = len(lines(journal))
        throughout(3, lambda: len(lines(journal)) == yielded)
        worker.pod.crash_sidecar()  # it forgets whatever waited in it
        server.start()

        until(lambda: db.progress(beating, "n") > before + 80)
        until(lambda: len(lines(journal)) > yielded)
        throughout(2, lambda: untouched(db))
        gate.touch()
        assert waiter.result().status == "completed"
        db.reach(flushing, "completed")
        total = db.reach(stream, "completed").result["chunks"]
        assert db.chunks(stream) == [f"{n} " for n in range(total)]


def test_a_sidecar_gives_up_on_a_silent_connection_says_so_and_reconnects(
    app, db, worker, proxy, cues, gate, record_property
):
    sidecar = worker(proxy.dsn).pod.sidecar
    job = app.dispatch("steady", cues)
    db.progress(job, "n")
    proxy.silence_existing()
    silenced = time.monotonic()
    gate.touch()
    db.reach(job, "completed", 14)
    record_property("seconds", time.monotonic() - silenced)
    sidecar.says("PostgreSQL gave no answer in 10 s")
    sidecar.says("PostgreSQL answers again")
    assert untouched(db)


def test_a_client_gives_up_on_a_silent_connection_says_so_and_reconnects(app, db, proxy):
    with contextlib.closing(Queuety(proxy.dsn)) as client, ThreadPoolExecutor() as threads:
        job = client.dispatch("echo")
        waiter = threads.submit(client.wait, job, 30)
        until(lambda: db.job(job).watched)
        proxy.silence_existing()
        app.cancel(job)
        silenced = time.monotonic()
        with pytest.raises(Unavailable, match="no answer in 10 s"):
            client.dispatch("echo")
        assert time.monotonic() - silenced < 12
        assert client.job(job).status == "cancelled"
        assert waiter.result().status == "cancelled"


def test_a_waiters_timeout_holds_on_a_silent_network(proxy):
    with contextlib.closing(Queuety(proxy.dsn)) as client:
        job = client.dispatch("echo")
        proxy.silence()
        started = time.monotonic()
        with pytest.raises(TimeoutError):
            client.wait(job, 0.5)
        assert time.monotonic() - started < 3


def test_a_command_gives_up_on_a_server_that_never_answers(proxy):
    proxy.silence()
    ended = queuety("recover", database_url=proxy.dsn, timeout=15)
    assert ended.returncode == 1
    assert "cannot connect to PostgreSQL" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_connections_that_the_server_keeps_ending_lose_and_charge_nothing(db, worker, journal):
    worker(concurrency=4)
    await_slots(db, 4)
    for first in range(0, 1000, 200):
        for n in range(first, first + 200):
            store.insert(db, "echo", payload={"journal": str(journal), "tag": n}, max_attempts=1)
            if n == first + 100:  # with claims and results in flight
                assert db.rows("""
                    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                    WHERE datname = current_database() AND application_name = 'queuety'
                """)
        await_count(db, "completed", first + 200)
    assert sorted(map(int, lines(journal))) == list(range(1000))
