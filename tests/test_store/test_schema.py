from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from queuety import Queuety, SchemaError
from queuety.store import schema
from queuety.store.session import run
from tests.support import database
from tests.support.processes import queuety
from tests.support.store import insert


@pytest.fixture
def empty(postgres):
    with database.database(postgres, template="template0") as db:
        yield db


def test_the_command_migrates_as_an_ordinary_role_and_only_once(empty):
    assert empty.value("SELECT rolsuper FROM pg_roles WHERE rolname = user") is False
    assert "Applied 1" in queuety("migrate", database_url=empty.dsn + "\n").stdout
    assert "Nothing to do" in queuety("migrate", database_url=empty.dsn).stdout
    assert empty.column("SELECT extname FROM pg_extension") == ["plpgsql"]


def test_migrations_that_run_at_once_apply_once(empty):
    with ThreadPoolExecutor(6) as pool:
        applied = list(pool.map(lambda _: run(empty.dsn, schema.migrate), range(6)))
    assert sorted(applied) == [0] * 5 + [schema.latest_version()]


def test_a_newer_schema_is_refused(db, app, site):
    db.rows("INSERT INTO queuety_migrations VALUES (99)")
    job_id = insert(db, "echo")

    refusal = queuety("migrate", database_url=db.dsn)
    assert refusal.returncode == 1
    assert "version 99" in refusal.stderr and "Traceback" not in refusal.stderr
    with pytest.raises(SchemaError, match="upgrade Queuety"):
        app.dispatch("echo")
    site.worker().pod.sidecar.says("upgrade Queuety")
    assert db.job(job_id).status == "pending"


def test_a_missing_schema_names_the_command_and_a_worker_waits_for_it(empty, site):
    client = Queuety(empty.dsn)
    with pytest.raises(SchemaError, match="run `queuety migrate`"):
        client.dispatch("echo")
    worker = site.start("work", "tests.support.jobs:app", database_url=empty.dsn)
    worker.says("run `queuety migrate`")

    run(empty.dsn, schema.migrate)
    assert client.wait(client.dispatch("echo"), 20).status == "completed"
    assert worker.output.count("queuety migrate") == 1


def test_everything_lives_on_the_search_path(empty, site):
    empty.rows('CREATE SCHEMA "My Jobs"')
    dsn = empty.dsn + "&options=-csearch_path%3D%22My%5C%20Jobs%22"
    run(dsn, schema.migrate)
    assert not empty.rows("SELECT FROM pg_class WHERE relnamespace = 'public'::regnamespace")
    assert not empty.rows("SELECT FROM pg_proc WHERE pronamespace = 'public'::regnamespace")

    site.pod(database_url=dsn).worker()
    # From a connection that has another path; the payload is large enough to be vetted.
    job_id = empty.value(
        """INSERT INTO "My Jobs".queuety_jobs (handler, payload)
        VALUES ('echo', jsonb_build_object('text', repeat('x', 5000))) RETURNING id"""
    )
    assert Queuety(dsn).wait(job_id, 20).result == {"text": "x" * 5000}


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ("'h', '[1]', 'default'", "must be a JSON object"),
        ("'h', jsonb_build_object('a', repeat('x', 17 << 20)), 'q'", "16 MiB"),
        ("'h', (repeat('{\"a\":', 200) || '[]' || repeat('}', 200))::jsonb, 'q'", "200 levels"),
        ("'', '{}', 'default'", "handler must have"),
        ("'h', '{}', repeat('q', 201)", "queue must have"),
    ],
)
def test_a_plain_insert_of_what_no_worker_could_take_is_refused(db, columns, problem):
    with pytest.raises(psycopg.DataError, match=problem):
        db.rows(f"INSERT INTO queuety_jobs (handler, payload, queue) VALUES ({columns})")


@pytest.mark.parametrize("status", ["processing", "completed", "sleeping"])
def test_impossible_rows_are_refused(db, status):
    with pytest.raises(psycopg.errors.CheckViolation, match="queuety_job_state"):
        insert(db, status=status)
