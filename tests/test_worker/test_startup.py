import pytest

from tests.support.processes import JOBS, queuety

APP = "from queuety import Queuety\napp = Queuety()\n"


def refusal(outcome):
    assert outcome.returncode != 0
    assert outcome.stderr.count("Error: ") == 1, outcome.stderr
    return outcome.stderr


@pytest.mark.parametrize(
    ("spec", "source", "message"),
    [
        ("missing:app", "", "there is no module 'missing'"),
        ("mine.py:app", "", "leave out the .py"),
        ("mine", "", "expected MODULE:app"),
        ("mine:ap", APP, "has no 'ap'; did you mean 'app'?"),
        ("mine:Queuety", APP, "not a Queuety app"),
        ("mine:app", APP, "has no handlers"),
        ("mine:app", APP + "app.handler(print, max_atempts=2)", "did you mean 'max_attempts'?"),
        ("mine:app", "import os; os._exit(3)", "exited with status 3 while it imported mine:app"),
    ],
)
def test_a_bad_app_gives_one_message(db, tmp_path, spec, source, message):
    (tmp_path / "mine.py").write_text(source)
    said = refusal(queuety("work", spec, "--processes=2", cwd=tmp_path, database_url=db.dsn))
    assert message in said and "Traceback" not in said


def test_an_error_inside_the_module_shows_where(db, tmp_path):
    (tmp_path / "mine.py").write_text("import not_installed")
    outcome = queuety("work", "mine:app", cwd=tmp_path, database_url=db.dsn)
    assert outcome.returncode == 1
    assert 'mine.py", line 1' in outcome.stderr and "not_installed" in outcome.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "set QUEUETY_DATABASE_URL, or QUEUETY_SOCKET"),
        ({"stale_timeout": "soon"}, "QUEUETY_STALE_TIMEOUT"),
        ({"stale_timeout": "nan"}, "expected a duration"),
        ({"stale_timeout": "0.1s"}, "between 0.5 seconds and"),
        ({"concurrency": 0}, "QUEUETY_CONCURRENCY"),
        ({"queues": "a,,b"}, "a queue's name must be"),
        ({"database_url": "mysql://db"}, "the database URL is malformed"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    assert message in refusal(queuety("work", JOBS, **settings))


def test_a_worker_names_a_missing_socket_and_waits_for_it(app, site):
    pod = site.pod(started=False)
    worker = pod.worker()
    worker.says(f"cannot reach the sidecar at {pod.socket} (No such file or directory)")
    pod.start_sidecar()
    assert app.wait(app.dispatch("echo"), 20).status == "completed"
