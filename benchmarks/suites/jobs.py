"""No-op jobs a second, from the commit that queues them to the commit that ends the last."""

import random
import time
from functools import partial
from statistics import median

from benchmarks.arena import PATIENCE
from benchmarks.model import Benchmark, Figure, rate, scaled
from tests.support.waiting import until

PEERS = ("pgqueuer", "pgqueuer-pool")
USUAL_COUNT = 20_000
TIME_LIMIT = 3
POLL_INTERVAL = 0.05
CPU = (
    Figure("cpu", "µs", "CPU a job, outside PostgreSQL"),
    Figure("postgres", "µs", "CPU a job, in PostgreSQL"),
)


def small(number):
    return {"number": number}


def ten_kilobytes(number):
    source = random.Random(number)
    return {f"field_{i:02}": source.randbytes(93).hex() for i in range(50)}


async def drain(contestant, groups, seconds, analyze=True):
    """Queues the groups, and times warm workers until they are through or `seconds` are up."""
    arena = contestant.arena
    ids, began = await contestant.load(groups, analyze)
    cpu, postgres = arena.cpu_seconds(), arena.postgres_cpu_seconds()
    while not (drained := contestant.is_done(ids[-1])) and time.time() < began + seconds:
        time.sleep(POLL_INTERVAL)
    if drained:
        until(lambda: contestant.completed(ids)[0] == len(ids), PATIENCE, "the last jobs")
    cpu, postgres = arena.cpu_seconds() - cpu, arena.postgres_cpu_seconds() - postgres
    count, ended = contestant.completed(ids)
    return {
        "rate": count / (ended - began),
        "cpu": cpu / count * 1e6,
        "postgres": postgres / count * 1e6,
    }


async def uniform(
    contestant,
    scale,
    *,
    count=USUAL_COUNT,
    handler="noop",
    payload=small,
    seconds=TIME_LIMIT,
    analyze=True,
    concurrency=100,
    **workers,
):
    await contestant.warm_up([handler], concurrency=concurrency, **workers)
    payloads = [payload(number) for number in range(scaled(count, scale))]
    return await drain(contestant, [(handler, 0, payloads)], seconds, analyze)


async def stale_statistics(contestant, scale):
    """The planner last saw the table empty."""
    contestant.db.rows(f"ALTER TABLE {contestant.table} SET (autovacuum_enabled = off)")
    contestant.db.rows(f"VACUUM ANALYZE {contestant.table}")
    return await uniform(contestant, scale, analyze=False)


async def mixed(contestant, scale):
    handlers = [f"noop.{number}" for number in range(20)]
    await contestant.warm_up(handlers, concurrency=100)
    payloads = [small(number) for number in range(scaled(100, scale))]
    choose = random.Random(0)
    groups = [(choose.choice(handlers), choose.randrange(10), payloads) for _ in range(999)]
    return await drain(contestant, [*groups, (handlers[0], 0, payloads)], TIME_LIMIT)


async def behind(contestant, scale, *, column, value):
    """The same drains before and after a million other jobs arrive."""
    await contestant.warm_up(["noop"], concurrency=100)
    groups = [("noop", 0, [small(number) for number in range(scaled(10_000, scale))])]

    async def after_a_vacuum():
        """Or each drain would be slowed by the dead rows of those before it."""
        contestant.db.rows("VACUUM queuety_jobs")
        return (await drain(contestant, groups, PATIENCE))["rate"]

    async def rates():
        return [await after_a_vacuum() for _ in range(3)]

    before = await rates()
    columns = {"handler": "'noop'", column: value}
    contestant.db.rows(
        f"INSERT INTO queuety_jobs ({', '.join(columns)}) "
        f"SELECT {', '.join(columns.values())} FROM generate_series(1, %s)",
        scaled(1_000_000, scale),
    )
    contestant.db.rows("ANALYZE queuety_jobs")
    after = await rates()
    return {"rate": after, "share": median(after) / median(before) * 100}


def _against_peers(name, title, measure=uniform, *, times=2, latency=0, once=False, **settings):
    figures = (rate("jobs/s", times=dict.fromkeys(PEERS, times)), *CPU)
    return Benchmark(name, title, partial(measure, **settings), figures, PEERS, once, latency)


def _behind(name, kind, column, value):
    # Two medians of three differ by some percent even with no backlog.
    share = Figure("share", "%", "share of the rate with none", limit=90, higher_is_better=True)
    measure = partial(behind, column=column, value=value)
    return Benchmark(name, f"A million {kind}", measure, (rate("jobs/s"), share), once=True)


BENCHMARKS = [
    _against_peers("jobs-1", "Jobs at concurrency 1", concurrency=1, count=1500),
    _against_peers("jobs-10", "Jobs at concurrency 10", concurrency=10, count=8000),
    _against_peers("jobs-100", "Jobs at concurrency 100"),
    _against_peers("jobs-500", "Jobs at concurrency 500", concurrency=500),
    _against_peers("jobs-def", "`def` handlers", handler="noop_def", count=10_000),
    _against_peers("jobs-10kb", "10 KB payloads", payload=ten_kilobytes, count=4000),
    _against_peers("jobs-4-processes", "Four workers in one pod", processes=4),
    _against_peers("jobs-4-pods", "Four workers in four pods", pods=4),
]
_untuned = partial(_against_peers, times=None)
UNTUNED = [
    _untuned("untuned-statistics", "Stale statistics", stale_statistics),
    _untuned("untuned-mixed", "100,000 jobs of 10 priorities and 20 handlers", mixed),
    _untuned("untuned-latency", "2 ms to the database", latency=0.002, count=10_000),
    _untuned("untuned-size", "200,000 jobs", count=10 * USUAL_COUNT, seconds=30, once=True),
]
BEHIND_A_BACKLOG = [
    _behind("backlog-delayed", "delayed jobs", "available_at", "now() + interval '1 day'"),
    _behind("backlog-priority", "jobs of lower priority", "priority", "-1"),
    _behind("backlog-queue", "jobs in another queue", "queue", "'other'"),
    _behind("backlog-handler", "jobs for another handler", "handler", "'other'"),
]
