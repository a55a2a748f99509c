"""How fast the dashboard's pages answer over a million jobs, and how fast commands start.

python -m benchmarks.dashboard [--jobs N] [--rounds N] [--no-pages]
"""

import contextlib
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import click

from tests.support import database
from tests.support.processes import Site, environment
from tests.support.store import Sidecar, insert
from tests.support.waiting import until
from tests.test_dashboard.client import Client, start_dashboard

PAGE_TARGET, START_TARGET = 200, 300
COLUMNS = "    best  median   worst"

# The share of jobs that are finished. They are spread over a week; one in 200 is buried.
SHAPES = {"a week's history": 0.99, "a deep backlog": 0.01}
FILL = """
    INSERT INTO queuety_jobs (
        queue, handler, payload, status, created_at, available_at, finished_at, error_message
    )
    SELECT 'queue-' || i %% 8, CASE WHEN i = 1 THEN 'rare' ELSE 'handler-' || i %% 20 END,
        jsonb_build_object('item', i, 'key', md5(i::text)), status, born, born,
        CASE WHEN status <> 'pending' THEN born + interval '5 s' END,
        CASE WHEN status = 'buried' THEN 'TimeoutError: no answer' END
    FROM (SELECT %s::int AS jobs, %s::float8 AS finished) AS shape, generate_series(1, jobs) AS i,
    LATERAL (SELECT now() - interval '6.9 days' * (1 - i::float8 / jobs) AS born, CASE
        WHEN i > jobs * finished THEN 'pending' WHEN i %% 200 = 0 THEN 'buried' ELSE 'completed'
    END AS status) AS job
"""
WORKFLOWS = """
    INSERT INTO queuety_workflows (name, status, state, steps, job_id, finished_at)
    SELECT 'report', CASE WHEN i = 1 THEN 'failed' ELSE 'completed' END, '{}',
        '[{"handler": "handler-1"}]', i, now()
    FROM generate_series(1, %s) AS i
"""


def fill(db, jobs, finished):
    """Returns the pages to ask for. 1,000 jobs run, and one of them has a 10 MB payload."""
    db.rows(FILL, jobs, finished)
    db.rows(WORKFLOWS, jobs // 10)
    large = insert(db, queue="queue-0", priority=1, payload={"data": os.urandom(5_000_000).hex()})
    db.rows("VACUUM ANALYZE queuety_jobs, queuety_workflows")
    for number in range(50):
        sidecar = Sidecar(db, f"pod-{number}")
        for job in sidecar.claim(20, [f"queue-{number % 8}"]):
            sidecar.beat(job, {"processed": 10, "total": 100})
    return [
        "/",
        "/jobs",
        f"/jobs?before={jobs // 2}",
        *(f"/jobs?status={s}" for s in ("pending", "processing", "completed", "buried")),
        "/jobs?queue=queue-3&status=buried",
        "/jobs?handler=rare",
        "/jobs?error=nowhere",
        "/jobs/200",
        f"/jobs/{large}",
        "/workflows",
        "/workflows?status=failed",
        f"/workflows/{jobs + 1}",
        "/workers",
    ]


def timed(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def report(name, samples, target, extra=""):
    median = statistics.median(samples)
    verdict = "" if median < target else "  MISSED"
    print(
        f"  {name:38}{min(samples):8.0f}{median:8.0f}{max(samples):8.0f}{extra}{verdict}",
        flush=True,
    )


def pages(db, paths, rounds):
    with contextlib.closing(Site(db.dsn)) as site:
        client = Client(start_dashboard(site).url)
        counted = timed(lambda: until(lambda: "Counting" not in client.page("/"), 60))
        for path in paths:
            report(path, [timed(lambda p=path: client.page(p)) for _ in range(rounds)], PAGE_TARGET)

        def search_to_the_end():
            page = client.page("/jobs?handler=rare")
            while further := re.search(r'rel="next" href="(.*?)"', page):
                page = client.page(further[1].replace("&amp;", "&"))

        print(f"  The first counts appear after {counted:.0f} ms.")
        print(
            f"  A search to the oldest job takes {timed(search_to_the_end):.0f} ms over its pages."
        )


def commands(db, lines, rounds, target):
    """With compiled bytecode, as pip installs it."""
    with tempfile.TemporaryDirectory() as cache:
        env = environment(database_url=db.dsn, attempt="none") | {"PYTHONPYCACHEPREFIX": cache}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        for line in lines:

            def run(line=line):
                command = [sys.executable, "-m", "queuety", *line.split()]
                subprocess.run(command, env=env, capture_output=True, check=True)

            run()
            before = _children_cpu()
            samples = [timed(run) for _ in range(rounds)]
            cpu = (_children_cpu() - before) * 1000 / rounds
            report(f"queuety {line}", samples, target, f"{cpu:8.0f}")


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@click.command(help=__doc__)
@click.option("--jobs", default=1_000_000, type=click.IntRange(1000), show_default=True)
@click.option("--rounds", default=20, type=click.IntRange(1), show_default=True)
@click.option("--no-pages", is_flag=True, help="Time only the start of the commands.")
def main(jobs, rounds, no_pages):
    with database.server(fsync="off") as server:
        print(f"{'Commands, start to exit (ms)':40}{COLUMNS}{'CPU':>8}")
        with database.database(server) as db:
            lines = ["--help", "beat", "dispatch h {}", "status", "jobs", "show 1", "watch --once"]
            commands(db, lines, rounds, START_TARGET)
        if no_pages:
            return
        for shape, finished in SHAPES.items():
            print(f"{f'{jobs:,} jobs: {shape} (ms)':40}{COLUMNS}")
            with database.database(server) as db:
                pages(db, fill(db, jobs, finished), rounds)
                commands(db, ["status", "jobs"], min(rounds, 3), float("inf"))


if __name__ == "__main__":
    main()
