"""Takes the screenshot in the docs, of real workers after a made-up hour.

python -m tests.test_dashboard.showcase [FOLDER]  # with a folder: every page, light and dark
"""

import contextlib
import sys
import threading
import time
from pathlib import Path

from queuety import Heartbeat, Queuety
from tests.support import database
from tests.support.processes import ROOT, Site
from tests.support.waiting import until
from tests.test_dashboard.browser import chromium, find_chromium, sign_in
from tests.test_dashboard.client import start_dashboard

APP = "tests.test_dashboard.showcase:app"
AN_HOUR = """
    INSERT INTO queuety_jobs (queue, handler, status, attempts, created_at, finished_at)
    SELECT %s, %s, CASE WHEN i %% 397 = 0 THEN 'buried' ELSE 'completed' END, 1,
        done - interval '1 min' * (0.3 + %s * sin(x * %s) ^ 2), done
    FROM generate_series(1, %s) AS i, LATERAL (SELECT random() + 0 * i AS x) AS chance,
        LATERAL (SELECT now() - interval '1 hour' * (x + sin(x * 12.566) / 25) AS done) AS timing
"""

app = Queuety()


@app.handler(name="BuildReport", queue="reports")
def build_report(state):
    for row in range(Heartbeat.last_progress().get("processed", 0), state["rows"]):
        time.sleep(0.02)
        Heartbeat.beat({"processed": row + 1, "total": state["rows"]})
        if row == state.get("bad_row"):
            raise ConnectionResetError("the warehouse closed the connection")
    return {"pages": 12}


@app.handler(name="Transcode", queue="media", stale_timeout=20)
def transcode(state):
    for step in range(400):
        Heartbeat.beat({"percent": step / 4})
        time.sleep(0.03 if step < state.get("stalls_at", 0) else 0.08)
        if step == state.get("stalls_at"):
            threading.Event().wait()


@app.handler(name="Summarize")
def summarize(state):
    answer = (
        "Revenue grew in every region this quarter, led by renewals. Support volume fell after "
        "the March release, and the median time to a first answer is now under an hour. "
    )
    for word in answer.split() * 40:
        time.sleep(0.1)
        yield word + " "


def stage(db, site):
    """Returns the ids of the jobs and the workflow that are worth a look."""
    db.rows("SELECT setseed(0.3)")
    db.rows(AN_HOUR, "default", "Summarize", 1, 9, 380)
    db.rows(AN_HOUR, "media", "Transcode", 6, 3, 1500)
    db.rows(AN_HOUR, "reports", "BuildReport", 3, 7, 700)
    with contextlib.closing(Queuety(db.dsn)) as client:
        jobs = {
            "stalled": client.dispatch("Transcode", {"stalls_at": 130}, queue="media"),
            "stream": client.dispatch("Summarize", {"prompt": "Summarize the quarter."}),
            "job": client.dispatch("BuildReport", {"rows": 1800, "bad_row": 150}, queue="reports"),
            "workflow": client.workflow("quarterly-report")
            .then("BuildReport", queue="reports")
            .then("Transcode", queue="media", priority=1)
            .then("Summarize")
            .dispatch({"rows": 1}),
        }
        client.dispatch("BuildReport", {"rows": 5000}, queue="reports")
        client.dispatch_many("Transcode", [{}] * 24, queue="media", delay=8)
    for name, queues, slots in [
        ("reports-6d8f7c9b4-x2kqp", "reports,default", 4),
        ("media-75b9d6f88-m7vzt", "media", 2),
    ]:
        site.pod(pod=name).worker(APP, queues=queues, concurrency=slots)
    silence = "SELECT now() - reserved_at > '11 s' FROM queuety_jobs WHERE id = %s"
    until(lambda: db.value(silence, jobs["stalled"]), 60)
    return jobs


def main(folder=None):
    with (
        database.server() as server,
        database.database(server) as db,
        contextlib.closing(Site(db.dsn)) as site,
        chromium(find_chromium()) as browser,
    ):
        url = start_dashboard(site).url
        page = browser.new_page(viewport={"width": 1280, "height": 760}, device_scale_factor=1.5)
        sign_in(page, url)
        jobs = stage(db, site)
        page.goto(url)
        if folder is None:
            page.screenshot(path=ROOT / "docs/images/dashboard.png", full_page=True)
            return
        paths = {"overview": "/", **{name: f"/jobs/{id}" for name, id in jobs.items()}}
        paths |= {name: f"/{name}" for name in ("jobs", "workflows", "workers")}
        for name, path in paths.items():
            page.goto(url + path)
            if name == "stream":
                page.get_by_text("Revenue").wait_for()
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=name != "jobs")


if __name__ == "__main__":
    main(*sys.argv[1:])
