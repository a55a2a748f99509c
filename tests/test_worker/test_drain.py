import signal

import pytest

from tests.support.waiting import throughout


def test_sigterm_claims_nothing_more_and_lets_jobs_finish(app, db, work, gate):
    worker = work(concurrency=2)
    running = app.dispatch("gated", {"gate": str(gate)})
    db.progress(running, "pid")
    worker.signal(signal.SIGTERM)
    worker.says("draining")
    waiting = app.dispatch("echo")
    throughout(1.2, lambda: db.job(waiting).status == "pending")
    gate.touch()
    assert (worker.wait(), db.job(running).status, db.causes(running)) == (0, "completed", [])


def test_an_idle_worker_and_its_private_sidecar_exit(app, db, site):
    worker = site.start("work", "tests.support.jobs:app", database_url=db.dsn, processes=2)
    app.wait(app.dispatch("echo"), 20)
    family = worker.family()
    worker.signal(signal.SIGTERM)
    assert worker.wait(10) == 0
    assert not any(member.is_running() for member in family)


@pytest.mark.parametrize("handler", ["gated", "agated", "hang_once"])
def test_at_the_drain_timeout_jobs_are_handed_off_uncharged(app, db, work, gate, handler):
    worker = work(drain_timeout=0.3)
    job_id = app.dispatch(handler, {"gate": str(gate)})
    db.progress(job_id, "pid")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert (db.reach(job_id, "pending").attempts, db.causes(job_id)) == (0, ["handoff"])


def test_a_second_ctrl_c_hands_off_at_once(app, db, work, gate):
    worker = work()
    job_id = app.dispatch("gated", {"gate": str(gate)})
    db.progress(job_id, "pid")
    worker.signal(signal.SIGINT)
    worker.says("draining")
    worker.signal(signal.SIGINT)
    assert (worker.wait(), db.causes(job_id)) == (0, ["handoff"])
