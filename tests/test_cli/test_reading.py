"""`status`, `jobs` and `show`."""

import json
import re

import pytest

from queuety.store import listing
from queuety.store.session import run
from tests.support.store import Sidecar, age, insert, sweep
from tests.support.waiting import until
from tests.test_cli.terminal import on_terminal, without_styles

PUBLIC = (
    "id queue handler payload status priority attempts max_attempts available_at reserved_at "
    "heartbeat_data result error_message workflow_id"
)


def test_status_counts_each_queue_with_its_workers(app, db, site, cli, gate):
    site.worker(concurrency=2, queues="default,idle")
    app.wait(app.dispatch("echo"), 20)
    app.wait(app.dispatch("fail", max_attempts=1), 20)
    app.dispatch_many("gated", [{"gate": str(gate)}] * 3)
    app.dispatch("echo", delay=3600)
    app.dispatch("unheard_of")
    db.rows("INSERT INTO queuety_jobs (queue, handler) VALUES ('orphans', 'echo')")
    db.rows("UPDATE queuety_jobs SET available_at = now() - interval '2 h' WHERE id = 7")
    app.pause("idle")
    until(lambda: db.count("processing") == 2)
    until(lambda: db.value("SELECT isfinite(swept_at) FROM queuety_pulse"))
    until(lambda: db.value("SELECT workers #> '{0,slots}' FROM queuety_sidecars") == 2)

    status = cli.json("status")
    default, idle, orphans = status["queues"]
    assert default == {
        "name": "default",
        "paused": False,
        "pending": 3,
        "scheduled": 1,
        "unclaimable": 1,
        "unclaimable_handlers": ["unheard_of"],
        "processing": 2,
        "buried": 1,
        "completed_last_hour": 1,
        "cancelled_last_hour": 0,
        "oldest_wait": pytest.approx(7200, abs=60),
        "workers": 1,
        "slots": 2,
    }
    assert (idle["paused"], idle["pending"], idle["slots"]) == (True, 0, 2)
    assert (orphans["unclaimable"], orphans["workers"]) == (1, 0)
    assert 0 <= status["sweep_age"] < 10

    code, received = on_terminal("status", database_url=db.dsn)
    screen = without_styles(received)
    assert code == 0
    assert re.search(r"^default +\(1 later\) 3 +1 +2h +2 +1 +1 +1 +2$", screen, re.MULTILINE)
    assert "idle (paused)" in screen
    assert "2 of 2 slots busy. Last sweep for dead jobs: " in screen
    assert re.search("1 job in default cannot be claimed.* handler: unheard_of", screen)


def test_a_worker_scaled_to_zero_leaves_its_jobs_claimable(db, cli):
    db.rows("""
        INSERT INTO queuety_revisions VALUES ('current', '{default}', '{kept}', now()),
            ('replaced', '{default}', '{gone}', now() - interval '1 h')
    """)
    insert(db, "kept")
    insert(db, "gone")
    assert cli.json("status")["queues"][0]["unclaimable_handlers"] == ["gone"]


def test_status_warns_of_a_silent_pod_that_nothing_sweeps(db, cli):
    insert(db)
    Sidecar(db).claim()
    sweep(db)
    age(db, 60)
    silent, unswept = cli.json("status")["warnings"]
    assert silent.startswith("pod-1 holds 1 job, and last reported 1m")
    assert unswept.startswith("Nothing is looking for dead jobs")


def test_jobs_gives_the_public_columns_and_takes_filters(app, db, cli):
    assert cli.json("jobs") == []
    app.dispatch_many("resize", [{"n": n} for n in range(60)], queue="images")
    failing = app.dispatch("mail", max_attempts=1)
    sidecar = Sidecar(db)
    sidecar.fail(sidecar.claim()[0])

    columns = ", ".join(PUBLIC.split())
    stored = db.column(f"SELECT to_json(j) FROM (SELECT {columns} FROM queuety_jobs) AS j")
    assert cli.json("jobs") == sorted(stored, key=lambda job: -job["id"])
    found = cli.json("jobs", "--queue=images", "-s", "pending", "-s", "buried", "--limit=2")
    assert [job["id"] for job in found] == [60, 59]

    table = cli("jobs")
    heading, newest, *rest = table.stdout.splitlines()
    assert heading.split()[:4] == ["ID", "QUEUE", "HANDLER", "STATUS"]
    assert re.fullmatch(
        rf"{failing} +default +mail +buried .* 1/1 +error: it failed +pod-1", newest
    )
    assert len(rest) == 49
    assert "--limit shows more" in table.stderr


@pytest.mark.parametrize(
    ("wanted", "condition"),
    [
        ({}, "true"),
        ({"handler": "rare"}, "handler = 'rare'"),
        ({"statuses": ("pending",)}, "status = 'pending'"),  # too many for its index
        ({"statuses": ("buried",), "queue": "q1"}, "status = 'buried' AND queue = 'q1'"),
        ({"error": "TIMEOUT%"}, "error_message = 'a timeout%'"),
        ({"older_than": 3600}, "finished_at IS NOT NULL"),
        ({"queue": "nowhere"}, "false"),
    ],
)
def test_a_search_finds_what_a_plain_query_finds(db, wanted, condition):
    db.rows("""
        INSERT INTO queuety_jobs (id, queue, handler, status, finished_at, error_message)
        OVERRIDING SYSTEM VALUE
        SELECT i * 3, 'q' || i % 3,
            CASE WHEN i % 2500 = 1 THEN 'rare' ELSE 'h' END,
            CASE WHEN dead THEN 'buried' ELSE 'pending' END,
            CASE WHEN dead THEN now() - interval '2 h' END,
            CASE WHEN dead THEN (ARRAY['a timeout%', 'a timeout!'])[i % 2 + 1] END
        FROM generate_series(1, 11000) AS i, LATERAL (SELECT i % 97 = 0 AS dead) AS fate
    """)
    expected = db.column(f"SELECT id FROM queuety_jobs WHERE {condition} ORDER BY id DESC")

    async def search(session):
        filter = listing.Filter(**wanted)
        assert (await listing.find_all(session, filter)).ids == expected
        first = await listing.find_all(session, filter, 3)
        assert (first.ids, first.next is None) == (expected[:3], len(expected) <= 3)
        if first.next:
            second = await listing.find(session, filter, 3, first.next)
            assert second.ids == expected[3 : 3 + len(second.ids)]

    run(db.dsn, search)


def test_large_values_are_cut_in_text_and_whole_in_json(app, cli):
    payload = {"text": "é" * 5_000_000}
    first, *_ = app.dispatch_many("big", [payload] * 3)
    assert [job["payload"] for job in cli.json("jobs")] == [payload] * 3
    assert len(cli("show", first).stdout) < 3000


def test_show_tells_a_beat_from_a_change_in_progress(app, db, cli):
    job_id = app.dispatch("h", {"file": "a.csv"}, stale_timeout=300)
    sidecar = Sidecar(db)
    (job,) = sidecar.claim()
    sidecar.beat(job, {"processed": 25, "total": 100})
    age(db, 120)
    sidecar.beat(job, {"processed": 25, "total": 100})

    shown = cli.json("show", job_id)
    assert shown["beat_age"] < 30 and 120 <= shown["progress_age"] < 150
    screen = cli("show", job_id).stdout
    assert re.search(r"Last beat +[\d.]+s ago; stale after 5m\n +Last change +2m", screen)
    assert "━━━━──────────── 25/100, stalled" in screen
    assert '{"file": "a.csv"}' in screen


def test_show_says_what_keeps_a_job_waiting(app, cli):
    job_id = app.dispatch("h")
    assert "no deployed worker has its handler" in cli("show", job_id).stdout
    app.pause("default")
    assert cli.json("show", job_id)["obstacle"] == "its queue is paused"
    assert cli("show", 99, code=1).stderr == "Error: there is no job or workflow 99\n"


def test_show_lists_a_workflows_steps(app, db, cli):
    flow = app.workflow("report").then("fetch").then("render").then("mail").dispatch({"a": 1})
    sidecar = Sidecar(db)
    sidecar.complete(sidecar.claim()[0], {"b": 2})

    assert cli.json("show", flow)["job_ids"] == [2, 3]
    screen = cli("show", flow).stdout
    assert "2 of 3: fetch > render > mail" in screen
    assert json.dumps({"a": 1, "b": 2}) in screen
    assert re.search(r"2 +default +fetch +completed.*\n +3 +default +render +pending", screen)
