"""`queuety beat`, from real shell scripts under a real worker."""

import contextlib

import pytest

from tests.support.proxy import Proxy
from tests.support.waiting import until

HANDLERS = "tests.test_cli.handlers:app"


@pytest.fixture
def holding(app, db, site, gate):
    """Starts a job, and returns its id and the settings that its scripts would get."""

    def start(pod):
        pod.worker(HANDLERS)
        job_id = app.dispatch("hold", {"gate": str(gate)})
        attempt = db.progress(job_id, "attempt")
        return job_id, {"attempt": attempt, "socket": pod.socket, "database_url": None}

    return start


def test_scripts_in_one_process_each_beat_for_their_own_job(app, db, site, tmp_path):
    site.worker(HANDLERS, concurrency=2)
    # Each waits until the other runs too.
    script = (
        "cd {folder}; touch {me}; until [ -e a ] && [ -e b ]; do sleep 0.01; done; "
        """queuety beat '{{"from": "{me}"}}'"""
    )
    ids = [app.dispatch("shell", {"script": script.format(folder=tmp_path, me=me)}) for me in "ab"]
    assert [db.reach(id, "completed").heartbeat_data for id in ids] == [
        {"from": "a"},
        {"from": "b"},
    ]


def test_piped_lines_keep_a_job_alive_beyond_its_stale_timeout(app, db, site):
    site.worker(HANDLERS)
    script = (
        """for n in $(seq 30); do echo "{\\"n\\": $n}"; echo; sleep 0.2; done | queuety beat -"""
    )
    job = db.reach(app.dispatch("shell", {"script": script}, stale_timeout=4), "completed")
    assert (job.heartbeat_data, db.causes(job.id)) == ({"n": 30}, [])


def test_a_script_that_outlives_its_attempt_never_reaches_the_next(app, db, site, cli, holding):
    job_id, old = holding(site.pod())
    cli("beat", '{"n": 1}', "--flush", **old)
    assert db.job(job_id).heartbeat_data == {"n": 1}

    app.cancel(job_id)
    app.retry(job_id)
    new = old | {"attempt": db.progress(job_id, "attempt")}
    assert "This attempt is over" in cli("beat", '{"n": 2}', code=3, **old).stderr
    cli("beat", "--flush", **new)
    assert db.job(job_id).heartbeat_data == {"attempt": new["attempt"]}


def test_a_beat_waits_for_neither_the_database_nor_an_absent_sidecar(db, site, cli, holding):
    with contextlib.closing(Proxy.to_database(db.dsn)) as proxy:
        pod = site.pod(database_url=proxy.dsn)
        job_id, settings = holding(pod)
        proxy.refuse()
        assert cli("beat", '{"n": 1}', **settings).stderr == ""
        proxy.restore()
        until(lambda: db.job(job_id).heartbeat_data == {"n": 1})
        pod.sidecar.kill()
        assert "did not take this beat" in cli("beat", **settings).stderr


def test_outside_a_job_it_refuses_and_in_a_unit_test_it_does_nothing(cli):
    assert "env=Heartbeat.bind().environ()" in cli("beat", code=1).stderr
    assert cli("beat", '{"n": 1}', attempt="none").stderr == ""
    assert "must be a JSON object" in cli("beat", "3", attempt="none", code=1).stderr
