"""Whatever ended an attempt, `queuety show` gives its pod, its last progress and its cause."""

import os
import re
import signal
from datetime import UTC, datetime

import pytest

from queuety.store import fleet
from queuety.store.session import run
from tests.support.waiting import until


@pytest.fixture
def told(db, cli):
    """Checks what is shown of a job's first ended attempt, and returns all of the text."""

    def check(job_id, cause, pod, pid):
        until(lambda: db.causes(job_id))
        screen = cli("show", job_id).stdout
        expected = (
            rf'Attempt 1  {cause}: .*\n +Pod +{pod}\n +Ended .*\n +Progress +{{"pid": {pid}}}'
        )
        assert re.search(expected, screen), screen
        return screen

    return check


@pytest.fixture
def busy(app, db, site, gate):
    """A job, the worker that runs it, and the pid in its progress."""
    worker = site.pod(pod="reports-1", pod_uid="uid-1").worker(drain_timeout=0.2)
    job_id = app.dispatch("gated", {"gate": str(gate)}, max_attempts=1)
    return job_id, worker, db.progress(job_id, "pid")


def test_a_hang(app, db, site, told):
    worker = site.worker()
    job_id = app.dispatch("hang_once", stale_timeout=2)
    screen = told(job_id, "stale", worker.pod.name, db.progress(job_id, "pid"))
    assert re.search(r"in hang_once\n +threading.Event\(\).wait\(\)", screen)


def test_a_cancel(cli, busy, told):
    job_id, _, pid = busy
    cli("cancel", job_id)
    told(job_id, "cancelled", "reports-1", pid)


def test_a_kill_that_the_pods_status_then_blames_on_memory(db, busy, told):
    job_id, _, pid = busy
    os.kill(pid, signal.SIGKILL)
    kill = fleet.OomKill("uid-1", datetime.now(UTC))
    assert "SIGKILL" in told(job_id, "crashed", "reports-1", pid)

    run(db.dsn, lambda session: fleet.refine_crashes(session, [kill]))  # as the operator does
    told(job_id, "oom_killed", "reports-1", pid)


def test_an_eviction(busy, told):
    job_id, worker, pid = busy
    worker.signal(signal.SIGTERM)
    assert "(not charged)" in told(job_id, "handoff", "reports-1", pid)


def test_an_exception(app, site, cli):
    worker = site.worker()
    job = app.wait(app.dispatch("fail", {"times": 2}), 20)
    first, second = cli.json("show", job.id)["ended_attempts"]
    assert (first["number"], first["cause"], first["pod"]) == (1, "error", worker.pod.name)
    assert (first["heartbeat_data"], second["heartbeat_data"]) == ({"failures": 1}, {"failures": 2})
    assert re.search(r"Traceback .* in fail\n.*RuntimeError: boom", first["detail"], re.DOTALL)
