"""Runs a seeded mix of jobs through seeded faults, and has the checker judge the records."""

import argparse
import asyncio
import contextlib
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos import checker, schedule
from tests.chaos.fleet import CONCURRENCY, DRAIN_TIMEOUT, PROCESSES, Fleet
from tests.chaos.journal import Journal
from tests.chaos.mutants import MUTANTS, mutate
from tests.support import database
from tests.support.processes import Site
from tests.support.waiting import until

# Crashing the server's processes loses no write that it made, even without fsync.
POSTGRES = {"fsync": "off", "checkpoint_timeout": "30s", "max_connections": 200}
# Longer than a pod that nobody vouches for keeps its jobs, after an outage's grace.
STUCK_AFTER = 60
SLOTS_DEADLINE = 20
POLL_INTERVAL = 0.2

EXPORTS = {
    "jobs": "SELECT id, handler, payload, status, attempts, result, workflow_id FROM queuety_jobs",
    "events": "SELECT lease, cause, charged, detail, heartbeat_data FROM queuety_job_events",
    "chunks": "SELECT job_id, chunk_index, content FROM queuety_chunks ORDER BY 1, 2",
    "workflows": "SELECT id, status, state FROM queuety_workflows",
    "changes": "SELECT * FROM chaos_changes ORDER BY id",
}


def run(records, strikes, *, seed, jobs, seconds, pods, mix="everything", mutant=None):
    """Leaves the journal, the tables and the processes' logs in `records`."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(database.server(**POSTGRES))
        db = stack.enter_context(database.database(server))
        db.rows(Path(__file__).with_name("audit.sql").read_text())
        if mutant:
            mutate(db, mutant)
        journal = stack.enter_context(contextlib.closing(Journal(records)))
        journal.note("settings", drain_timeout=DRAIN_TIMEOUT)
        log = stack.enter_context((records / "tails.log").open("w"))
        stack.enter_context(contextlib.redirect_stdout(log))
        site = stack.enter_context(contextlib.closing(Site(db.dsn)))
        stack.callback(keep_logs, site, records)
        fleet = stack.enter_context(contextlib.closing(Fleet(site, server, records, pods)))
        until(lambda: workers(db) == pods * PROCESSES, 60, "the workers")

        command = [
            sys.executable,
            "-m",
            "tests.chaos.client",
            mix,
            *map(str, (seed, jobs, seconds)),
        ]
        client = site.spawn("client", command, database_url=db.dsn, test_records=records)
        until(lambda: db.value("SELECT max(id) FROM queuety_jobs"), 60, "the first dispatch")
        db.close()
        asyncio.run(schedule.play(strikes, fleet, journal))

        settle(db, client)
        journal.note("client", exit=client.popen.poll())
        occupy_every_slot(db, fleet, journal, site.folder / "gate")
        export(db, records)


def workers(db):
    return db.value("SELECT sum(jsonb_array_length(workers)) FROM queuety_sidecars")


def unfinished(db):
    return db.count("pending") + db.count("processing")


def comes_true(probe, timeout):
    """What does not come true is for the checker to find."""
    deadline = time.monotonic() + timeout
    while not (true := probe()) and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL)
    return true


def settle(db, client):
    """Waits until all is done, or until no job has ended for a long time."""

    def ended():
        return db.value("SELECT max(finished_at) FROM queuety_jobs WHERE status = 'completed'")

    def done():
        return client.popen.poll() is not None and not unfinished(db)

    while not done():
        last = ended()
        if not comes_true(lambda last=last: done() or ended() != last, STUCK_AFTER):
            return


def occupy_every_slot(db, fleet, journal, gate):
    """Offers more jobs than there are slots, with no process restarted for the occasion."""
    slots = len(fleet.pods) * PROCESSES * CONCURRENCY

    def processes():
        return {pod.name: len(pod.worker.family()) - 1 for pod in fleet.pods}

    comes_true(lambda: set(processes().values()) == {PROCESSES}, SLOTS_DEADLINE)
    db.rows(
        "INSERT INTO queuety_jobs (handler, payload)"
        " SELECT 'occupy', jsonb_build_object('until', %s::text) FROM generate_series(1, %s)",
        *(str(gate), slots + 10),
    )
    comes_true(lambda: db.count("processing") >= slots, SLOTS_DEADLINE)
    journal.note("occupied", running=processes(), processes=PROCESSES, concurrency=CONCURRENCY)
    gate.touch()
    comes_true(lambda: not unfinished(db), SLOTS_DEADLINE)


def export(db, records):
    with db.connect() as conn:
        conn.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        for name, query in EXPORTS.items():
            rows = conn.execute(f"SELECT to_json(row)::text FROM ({query}) AS row")
            (records / f"{name}.jsonl").write_text("".join(f"{row}\n" for (row,) in rows))


def keep_logs(site, records):
    for process in site.processes:
        shutil.copy(process.log, records)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=400)
    parser.add_argument("--pods", type=int, default=8)
    parser.add_argument("--mutant", choices=MUTANTS)
    parser.add_argument("--keep", action="store_true", help="keep the records of a clean run too")
    options = vars(parser.parse_args())
    keep = options.pop("keep")
    records = Path(tempfile.mkdtemp(prefix="queuety-chaos-"))
    print(f"seed {options['seed']}; recording in {records}", flush=True)

    strikes = schedule.draw(options["seed"], options.pop("faults"), options["seconds"])
    run(records, strikes, **options)
    violations = checker.report(records)
    if not (violations or keep):
        shutil.rmtree(records)
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
