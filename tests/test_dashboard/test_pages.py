"""What the server answers, read without a browser."""

import html
import json
import os
import re
import time

from queuety.store import overview
from queuety.store.session import run
from tests.support.store import Sidecar, insert
from tests.support.waiting import until
from tests.test_dashboard.client import Client, start_dashboard


def test_the_trends_are_the_last_hour_of_each_queue(db):
    until(lambda: time.time() % 60 < 57, what="a minute that will last")
    minute = "date_trunc('minute', now()) - interval '1 min' * "
    for status, came, went in [
        ("pending", 90, "NULL"),
        ("completed", 90, 70),
        ("completed", 90, 50),
        ("completed", 30, 10),
        ("buried", 20, 10),
        ("cancelled", 5, 5),
        ("pending", 0, "NULL"),
    ]:
        db.rows(
            "INSERT INTO queuety_jobs (handler, status, created_at, finished_at) "
            f"VALUES ('h', '{status}', {minute}{came}, {minute}{went})"
        )
    tally = run(db.dsn, overview.tally)
    queues = overview.queues(tally, run(db.dsn, overview.workforce))
    trend = overview.trends(tally, queues)["default"]

    assert trend.backlog == [2] * 9 + [1] * 20 + [2] * 10 + [3] * 10 + [1] * 10 + [2]
    assert [59 - at for at, jobs in enumerate(trend.completed) if jobs] == [50, 10]
    assert [59 - at for at, jobs in enumerate(trend.buried) if jobs] == [10]


def test_a_count_that_cannot_finish_holds_up_no_page(db, client):
    insert(db, queue="counted")
    until(lambda: "queue-counted" in client.page("/"))
    db.rows("""
        CREATE OR REPLACE FUNCTION queuety_tally(request jsonb) RETURNS json LANGUAGE plpgsql
        AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RAISE 'out of memory'; END $$
    """)
    with db.connect() as holder:
        holder.execute("SELECT pg_advisory_xact_lock(1)")
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        until(lambda: client.page("/") and db.value(waiting))
        assert "queue-counted" in client.page("/")
        assert db.value(waiting) == 1
    until(lambda: "could not be counted: out of memory" in client.page("/"))


def test_paging_reaches_every_job_and_workflow_once(app, client):
    jobs = app.dispatch_many("h", [{}] * 120, queue="a&b")
    flows = [app.workflow("w").then("h").dispatch() for _ in range(51)]

    def walk(path, kind):
        while path:
            page = client.page(path)
            yield from map(int, re.findall(rf'<tr id="{kind}-(\d+)"', page))
            older = re.search(r'rel="next" href="(.*?)"', page)
            path = older and html.unescape(older[1])

    assert list(walk("/jobs?queue=a%26b&status=pending", "job")) == jobs[::-1]
    assert list(walk("/workflows?status=running", "workflow")) == flows[::-1]


def test_a_job_with_large_values_and_many_attempts_makes_a_small_page(db, client):
    large = os.urandom(300_000).hex()
    job_id = insert(db, payload={"data": large})
    sidecar = Sidecar(db)
    for number in range(30):
        (job,) = sidecar.claim()
        sidecar.beat(job, {"processed": number, "total": 40, "data": large[:20_000]})
        sidecar.fail(job, "handoff")

    page = client.page(f"/jobs/{job_id}")
    assert len(page) < 30_000
    assert "29/40" in page and "5 earlier attempts" in page and "too large to show" in page
    whole = json.loads(client.page(f"/jobs/{job_id}.json"))
    assert (whole["payload"], len(whole["ended_attempts"])) == ({"data": large}, 30)


def test_bad_requests_are_explained(db, client):
    insert(db)
    for path, form, status, message in [
        ("/jobs/2", None, 404, "There is no job or workflow 2"),
        ("/workflows/1", None, 404, "There is no workflow 1"),
        ("/nowhere", None, 404, "Not Found"),
        ("/go?id=abc", None, 400, "must be a whole number"),
        ("/jobs?status=done", None, 400, "must be one of pending, "),
        ("/jobs?queue=%00", None, 400, "Bad Request"),
        ("/jobs/1/stream?start=99999999999", None, 400, "out of range"),
        ("/queues/pause", {}, 400, "Queue must be"),
        ("/jobs/1/retry", {}, 409, "Job 1 is pending; only a buried or cancelled job"),
    ]:
        response = client.ask(path, form=form)
        assert (response.status, message in response.text) == (status, True), response.text


def test_it_stays_healthy_without_a_database_and_picks_up_a_mounted_secret(db, site, tmp_path):
    (tmp_path / "uri").write_text(f"postgresql://me:hunter2@/db?host={tmp_path}")
    dashboard = start_dashboard(site, database_url=None, database_dir=tmp_path)
    client = Client(dashboard.url)

    assert client.page("/healthz", {}) == "ok\n"
    away = client.ask("/")
    assert (away.status, "Cannot connect to PostgreSQL" in away.text) == (503, True)
    assert "hunter2" not in away.text + dashboard.output

    (tmp_path / "uri").write_text(db.dsn)
    until(lambda: "No queue has jobs or workers" in client.page("/"))
