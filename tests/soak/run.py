"""Runs a steady load for a long time, and reports whatever keeps growing."""

import argparse
import contextlib
import io
import sys
import time

import psutil

from tests.soak import gauges
from tests.support import database
from tests.support.processes import Site
from tests.support.waiting import until

PODS = 2
SAMPLES = 180


def soak(db, seconds, retention, extra_handlers=()):
    """Returns the trend of every gauge."""
    db.rows("UPDATE queuety_settings SET retention = make_interval(secs => %s)", retention)
    with contextlib.closing(Site(db.dsn)) as site:
        processes = {}
        for number in range(1, PODS + 1):
            work = site.worker("tests.soak.jobs:app", concurrency=16)
            (processes[f"worker {number}"],) = until(work.children)
            (processes[f"sidecar {number}"],) = work.pod.sidecar.children()
            processes[f"supervisor {number}"] = psutil.Process(work.pid)
        command = [sys.executable, "-m", "tests.soak.client", *extra_handlers]
        client = site.spawn("client", command, database_url=db.dsn)
        processes["client"] = psutil.Process(client.pid)
        until(lambda: db.count("completed"), 60, "the first job")

        readings, started = [], time.monotonic()
        while time.monotonic() < started + seconds:
            time.sleep(max(seconds / SAMPLES, 0.5))
            assert client.popen.poll() is None, client.output
            readings.append(gauges.sample(processes, db, site.folder))
        return gauges.trends(readings)


def report(db, trends):
    print(f"{'':46}{'first third':>14}{'second':>14}{'last':>14}")
    for trend in trends:
        figures = "".join(f"{figure:14,.0f}" for figure in trend.thirds)
        print(f"{trend.kind:12}{trend.subject:34}{figures}{'  GROWS' * trend.grows}")
    print(f"\n{'':24}{'inserts':>10}{'updates':>10}{'HOT':>10}{'vacuums':>10}")
    for table, *counts in db.rows(
        "SELECT relname, n_tup_ins, n_tup_upd, n_tup_hot_upd, autovacuum_count"
        " FROM pg_stat_user_tables ORDER BY 1"
    ):
        print(f"{table:24}" + "".join(f"{count:10,}" for count in counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--retention", type=float, default=60, help="in seconds")
    arguments = parser.parse_args()
    with database.server() as server, database.database(server) as db:
        try:
            with contextlib.redirect_stdout(io.StringIO()) as logs:
                trends = soak(db, arguments.minutes * 60, arguments.retention)
        except Exception:
            print(logs.getvalue())
            raise
        report(db, trends)
    return any(trend.grows for trend in trends)


if __name__ == "__main__":
    sys.exit(main())
