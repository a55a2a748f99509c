import os
import signal

import psutil
import pytest

from tests.support.waiting import throughout, until


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_process_is_replaced_and_its_job_resumes(app, db, work):
    work()
    job_id = app.dispatch("count", {"to": 300})
    os.kill(db.progress(job_id, "pid"), signal.SIGKILL)
    job = app.wait(job_id, 30)
    (event,) = db.events(job_id)
    assert (event.cause, event.detail) == ("crashed", "the worker process was killed by SIGKILL")
    assert (job.attempts, job.result) == (2, {"from": event.heartbeat_data["processed"]})


def test_the_programs_of_a_dead_process_end_with_it(app, db, work):
    work()
    job_id = app.dispatch("start_a_program")
    child = db.progress(job_id, "child")
    os.kill(db.progress(job_id, "pid"), signal.SIGKILL)
    until(lambda: gone(child))


def test_killing_the_command_ends_its_processes_and_its_private_sidecar(app, db, site, gate):
    worker = site.start("work", "tests.support.jobs:app", database_url=db.dsn)
    job_id = app.dispatch("gated", {"gate": str(gate)})
    db.progress(job_id, "pid")
    family = [member.pid for member in worker.family()]
    worker.signal(signal.SIGKILL)
    db.reach(job_id, "pending", 5)
    until(lambda: all(map(gone, family)))
    assert (len(family), db.causes(job_id)) == (4, ["crashed"])


def test_a_hung_handler_goes_stale_with_its_stack_and_its_process_is_replaced(app, db, work, gate):
    work(concurrency=2, stale_timeout=2)
    neighbour = app.dispatch("gated", {"gate": str(gate)})
    old = db.progress(neighbour, "pid")
    hung = app.dispatch("hang_once")
    db.progress(hung, "pid")
    last_beat = db.job(hung).reserved_at

    assert app.wait(hung, 20).result["pid"] != old
    (event,) = db.events(hung)
    assert event.cause == "stale" and "in hang_once\n    threading.Event().wait()" in event.detail
    assert (event.ended_at - last_beat).total_seconds() >= 2

    # The two processes share two slots, and the old one lives for as long as its other job.
    app.dispatch_many("gated", [{"gate": str(gate)}] * 2)
    until(lambda: db.count("processing") == 2)
    throughout(1.2, lambda: db.count("processing") == 2 and not gone(old))
    gate.touch()
    until(lambda: gone(old))
    assert (app.job(neighbour).status, db.causes(neighbour)) == ("completed", [])


def test_a_silent_coroutine_is_cancelled_and_its_process_stays(app, db, work):
    worker = work(stale_timeout=1)
    job = app.wait(app.dispatch("await_forever", max_attempts=1), 20)
    processes = worker.children()
    assert "in await_forever\n    await asyncio.Event().wait()" in db.events(job.id)[0].detail
    throughout(2, lambda: worker.children() == processes)


def test_only_the_coroutine_that_blocks_the_loop_pays(app, db, work, gate):
    work(concurrency=2, stale_timeout=2)
    bystander = app.dispatch("agated", {"gate": str(gate)}, max_attempts=1)
    db.progress(bystander, "pid")
    culprit = app.dispatch("block_the_loop", max_attempts=1)
    until(lambda: db.causes(bystander))
    gate.touch()
    assert (app.wait(culprit, 20).status, app.wait(bystander, 20).status) == ("buried", "completed")


@pytest.mark.parametrize(
    ("handler", "told"), [("gated", "cancelled"), ("agated", "cancelled at await")]
)
def test_cancel_interrupts_a_running_handler(app, db, work, gate, journal, handler, told):
    work()
    job_id = app.dispatch(handler, {"gate": str(gate), "journal": str(journal)})
    db.progress(job_id, "pid")
    assert app.cancel(job_id) is True
    until(lambda: told in journal.read_text(), 1)
    assert app.wait(app.dispatch("echo"), 20).status == "completed"
    assert (app.job(job_id).status, db.causes(job_id)) == ("cancelled", ["cancelled"])


def test_timeout_ends_an_attempt_that_keeps_beating(app, db, work, gate, journal):
    work()
    state = {"gate": str(gate), "journal": str(journal)}
    job = app.wait(app.dispatch("gated", state, timeout=0.5, max_attempts=2, backoff=0), 20)
    assert (job.status, db.causes(job.id)) == ("buried", ["timeout"] * 2)
    assert journal.read_text().split() == ["start", "timeout"] * 2


def test_a_replacement_that_cannot_start_costs_no_running_job(app, db, work, gate, tmp_path):
    worker = work(concurrency=2, stale_timeout=2, import_fails_if=tmp_path / "taken")
    healthy = app.dispatch("gated", {"gate": str(gate)})
    db.progress(healthy, "pid")
    (tmp_path / "taken").touch()
    hung = app.dispatch("hang_once")
    worker.says("the GPU is taken")
    (tmp_path / "taken").unlink()
    assert app.wait(hung, 20).status == "completed"
    gate.touch()
    assert (app.wait(healthy, 20).status, db.causes(healthy)) == ("completed", [])


def test_an_exception_keeps_the_last_beat_of_a_pools_child(app, work):
    work()
    assert app.wait(app.dispatch("fails_in_a_pool"), 20).heartbeat_data == {"n": 1000}
