"""What many running jobs cost PostgreSQL."""

import asyncio
import contextlib
import itertools
import time
import uuid

import msgspec

from benchmarks.arena import PATIENCE
from benchmarks.model import Benchmark, Figure, expect, scaled
from queuety.store import exchange as x
from queuety.store.session import Session
from queuety.store.sweep import sweep
from queuety_sidecar.uplink import REPORT_INTERVAL
from tests.support.waiting import until

JOBS_PER_SIDECAR = 100
STALE_TIMEOUT = 5
SECONDS = 3 * STALE_TIMEOUT


class StandIn:
    """Makes a sidecar's calls to the store, so that one machine can play a large fleet."""

    def __init__(self, session, stale_timeout):
        self._session = session
        self._id = str(uuid.uuid4())
        self._defaults = {"max_attempts": 3, "backoff": 1.0, "stale_timeout": stale_timeout}
        self._jobs = []

    async def claim(self):
        offer = x.Offer("worker", JOBS_PER_SIDECAR, ["default"], defaults=self._defaults)
        reply = await self.report(claim=x.Claim([offer], suspect_allowed=True))
        self._jobs = reply.claimed

    async def report(self, **parts):
        report = x.Report(
            place=x.Place(self._id),
            clock=time.time(),
            caught_up=True,
            known={job.lease: job.id for job in self._jobs},
            workers=[x.Capacity("worker", JOBS_PER_SIDECAR, ["default"], ["beat_steadily"])],
        )
        return await x.exchange(self._session, x.Request(self._id, report=report, **parts))

    async def beat(self, after):
        """However often its jobs beat, a sidecar writes the newest values once in each report."""
        await asyncio.sleep(after)
        for turn in itertools.count():
            due = time.monotonic() + REPORT_INTERVAL
            progress = msgspec.Raw(msgspec.json.encode({"processed": turn, "total": 1_000_000}))
            await self.report(beats=[x.Beat(job.id, job.lease, progress) for job in self._jobs])
            await asyncio.sleep(due - time.monotonic())


def _session(contestant):
    session = Session(lambda: contestant.arena.dsn)
    contestant.cleanup.push_async_callback(session.close)
    return session


async def _observe(contestant, seconds, running):
    """Watches a steady fleet, and sweeps each second as an operator does."""
    arena, db, session = contestant.arena, contestant.db, _session(contestant)

    def counters():
        (updates,) = db.rows(
            "SELECT n_tup_upd, n_tup_hot_upd, (pg_current_wal_lsn() - '0/0')::float8 "
            "FROM pg_stat_user_tables WHERE relname = 'queuety_jobs'"
        )
        return time.monotonic(), arena.postgres_cpu_seconds(), arena.cpu_seconds(), *updates

    # Sessions publish their counters once a second, and those of the claims must be out first.
    await asyncio.sleep(min(seconds, 3))
    before = counters()
    while (after := counters())[0] < before[0] + seconds or after[3] == before[3]:
        await sweep(session, "benchmark")
        await asyncio.sleep(min(seconds, 1))
    elapsed, postgres, pods, updates, hot, wal = (b - a for a, b in zip(before, after, strict=True))
    requeues = db.value("SELECT count(*) FROM queuety_job_events")
    if not requeues:
        beating = db.value(
            "SELECT count(*) FROM queuety_jobs WHERE status = 'processing' "
            "AND heartbeat_data IS NOT NULL AND reserved_at > now() - make_interval(secs => %s)",
            STALE_TIMEOUT,
        )
        expect("jobs with a fresh beat", beating, running)
    return {
        "requeues": requeues,
        "postgres": postgres / elapsed,
        "hot": hot / updates * 100,
        "rows": updates / elapsed,
        "wal": wal / elapsed / 1e6,
        "pods": pods / elapsed,
    }


async def connections(contestant, scale):
    count = scaled(100, scale)
    await contestant.dispatch_many("beat_steadily", [{}] * (count * JOBS_PER_SIDECAR))
    sidecars = [StandIn(_session(contestant), STALE_TIMEOUT) for _ in range(count)]
    beating = []
    for number, sidecar in enumerate(sidecars):
        await sidecar.claim()
        beating.append(asyncio.create_task(sidecar.beat(number / count * REPORT_INTERVAL)))
    try:
        return await _observe(contestant, SECONDS * scale, count * JOBS_PER_SIDECAR)
    finally:
        for task in beating:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task


async def pods(contestant, scale):
    count, each = scaled(4, scale), scaled(2500, scale)
    await contestant.warm_up(
        ["beat_steadily"], pods=count, concurrency=each, stale_timeout=STALE_TIMEOUT
    )
    await contestant.dispatch_many("beat_steadily", [{"beats": 1_000_000}] * (count * each))
    until(lambda: contestant.db.count("pending") == 0, PATIENCE, "the jobs to start")
    return await _observe(contestant, SECONDS * scale, count * each)


async def sweep_time(contestant, scale):
    count, db, session = scaled(1000, scale), contestant.db, _session(contestant)
    db.rows(
        "INSERT INTO queuety_jobs (handler, status, attempts, finished_at) "
        "SELECT 'noop', 'completed', 1, now() FROM generate_series(1, %s)",
        scaled(1_000_000, scale),
    )
    await contestant.dispatch_many("noop", [{}] * (count * JOBS_PER_SIDECAR))
    sidecars = [StandIn(session, stale_timeout=600) for _ in range(count)]
    for sidecar in sidecars:
        await sidecar.claim()
    db.rows("ANALYZE")
    samples = []
    for _ in range(7):
        # In place of a thousand reports a second.
        db.rows("UPDATE queuety_sidecars SET seen_at = now(), caught_up_at = now()")
        began = time.perf_counter()
        await sweep(session, "benchmark")
        samples.append((time.perf_counter() - began) * 1000)
    expect("running jobs", db.count("processing"), count * JOBS_PER_SIDECAR)
    return {"time": samples}


LOAD = (
    Figure("requeues", "", "false requeues", limit=0),
    Figure("postgres", "cores", "PostgreSQL's CPU", limit=1),
    Figure("hot", "%", "HOT updates", limit=95, higher_is_better=True),
    Figure("rows", "rows/s", "beats stored"),
    Figure("wal", "MB/s", "WAL"),
)
POD_CPU = Figure("pods", "cores", "CPU of workers and sidecars")
BENCHMARKS = [
    Benchmark("fleet-connections", "100 connections", connections, LOAD, once=True),
    Benchmark("fleet-pods", "Four pods", pods, (*LOAD, POD_CPU), once=True),
    Benchmark(
        "sweep",
        "A sweep over 100,000 running and a million finished jobs",
        sweep_time,
        (Figure("time", "ms", limit=100),),
        once=True,
    ),
]
