"""The worker in examples/node, which knows only docs/protocol.md, against a real sidecar."""

import shutil
import signal

import pytest

from queuety.dev.programs import conda_prefix
from tests.support.processes import ROOT
from tests.support.waiting import until

WORKER = ROOT / "examples/node/worker.mjs"
SHORT = {"to": 3}
LONG = {"to": 75}  # a second and a half
ENDLESS = {"to": 10**9}


@pytest.fixture(scope="module")
def node():
    return shutil.which("node") or conda_prefix("nodejs=22") / "bin/node"


@pytest.fixture
def pod(site):
    return site.pod()


@pytest.fixture
def start(node, site, pod):
    return lambda: site.spawn("node", [node, WORKER], socket=pod.socket)


def test_a_job_completes_and_an_error_is_reported(app, db, start):
    start()
    bad = app.dispatch("count", {"to": "three"})
    good = app.dispatch("count", SHORT)

    job = db.reach(good, "completed")
    assert job.result == {"from": 0, "to": 3}
    assert job.heartbeat_data == {"processed": 3}
    event = until(lambda: db.events(bad))[0]
    assert event.cause == "error"
    assert event.detail == "TypeError: `to` must be an integer"


def test_a_killed_worker_is_resumed_from_its_last_beat(app, db, start):
    worker = start()
    job_id = app.dispatch("count", LONG)
    seen = db.progress(job_id, "processed")

    worker.kill()
    assert until(lambda: db.causes(job_id)) == ["crashed"]
    last = db.progress(job_id, "processed")
    assert last >= seen

    start()
    assert db.reach(job_id, "completed").result == {"from": last, **LONG}


def test_a_sidecar_crash_requeues_nothing(app, db, pod, start):
    worker = start()
    job_id = app.dispatch("count", LONG)
    db.progress(job_id, "processed")

    # With the supervisor paused, the job ends while no sidecar listens.
    pod.sidecar.signal(signal.SIGSTOP)
    pod.crash_sidecar()
    worker.says(f"job {job_id}: done")
    pod.sidecar.signal(signal.SIGCONT)

    job = db.reach(job_id, "completed")
    assert "connected, holding 1" in worker.output
    assert job.result == {"from": 0, **LONG}
    assert job.heartbeat_data == {"processed": LONG["to"]}
    assert db.causes(job_id) == []


def test_a_cancel_frees_the_slot_even_after_a_sidecar_crash(app, db, pod, start):
    worker = start()
    endless = app.dispatch("count", ENDLESS)
    db.progress(endless, "processed")
    waiting = app.dispatch("count", SHORT)

    pod.crash_sidecar()
    worker.says("connected, holding 1")
    before = db.progress(endless, "processed")
    until(lambda: db.progress(endless, "processed") > before)
    assert db.job(waiting).status == "pending"

    app.cancel(endless)
    db.reach(waiting, "completed")
    assert db.job(endless).status == "cancelled"
    assert f"job {endless}: interrupted: cancelled" in worker.output


def test_sigterm_finishes_the_job_and_takes_no_other(app, db, start):
    worker = start()
    job_id = app.dispatch("count", LONG)
    waiting = app.dispatch("count", SHORT)
    db.progress(job_id, "processed")

    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert "stopping, holding 1" in worker.output
    assert db.job(job_id).result == {"from": 0, **LONG}
    assert db.causes(job_id) == []
    assert db.job(waiting).status == "pending"
    assert db.causes(waiting) == []
