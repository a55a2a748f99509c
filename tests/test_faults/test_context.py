"""A beat reaches the attempt that made it, or fails clearly."""

import signal

import pytest

from tests.support.waiting import throughout, until
from tests.test_faults.context_handlers import APP
from tests.test_faults.rig import lines, untouched


def test_two_jobs_beat_from_threads_pools_callbacks_and_tasks(app, site):
    site.worker(APP, concurrency=2)
    for via in ("thread", "shared pool", "callback"):
        for id in app.dispatch_many("elsewhere", [{"via": via}] * 2):
            job = app.wait(id, 20)
            assert job.heartbeat_data == {"job": id}
            assert job.result["bound"] == "ok"
            assert job.result["bare"].startswith("NoJobContext")
            assert "bind()" in job.result["bare"]
    for id in app.dispatch_many("in_a_child_task", [{}] * 2):
        assert app.wait(id, 20).heartbeat_data == {"job": id}


def test_a_beat_after_the_return_raises_and_reaches_no_job(
    app, db, site, cues, gate, journal, tmp_path
):
    site.worker(APP)
    first = app.dispatch("beats_after_returning", cues)
    second = app.dispatch("next_on_the_thread", {"gate": str(tmp_path / "finish")})
    db.progress(second, "job")
    gate.touch()
    assert until(lambda: lines(journal)) == ["JobInterrupted: lease_lost"]
    (tmp_path / "finish").touch()
    for id in (first, second):
        assert app.wait(id, 20).heartbeat_data == {"job": id}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_beats_for_its_job(app, db, site, sweeper, cues, gate, method):
    site.worker(APP, stale_timeout=1.5)
    gate.touch()
    job = app.wait(app.dispatch("with_a_child", cues | {"method": method, "seconds": 3}), 30)
    assert untouched(db)
    assert job.heartbeat_data == {"child": job.result["child"]}
    assert job.result["bare"].startswith("NoJobContext")


def test_a_sidecar_restart_does_not_undo_a_childs_progress(app, db, site, cues, journal):
    pod = site.worker(APP).pod
    job = app.dispatch("with_a_child", cues | {"method": "fork", "seconds": 0.2})
    child = int(until(lambda: lines(journal))[0])
    assert db.progress(job, "child") == child
    pod.crash_sidecar()
    throughout(3, lambda: db.job(job).heartbeat_data == {"child": child})


def test_sigterm_to_a_forked_child_ends_the_child_and_not_its_parent(app, site):
    site.worker(APP)
    first, second = (app.wait(app.dispatch("terminates_a_child"), 20).result for _ in range(2))
    assert first["exitcode"] == -signal.SIGTERM
    assert second["pid"] == first["pid"]
