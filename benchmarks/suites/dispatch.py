"""How fast jobs are queued, and how soon an idle worker starts one."""

import asyncio
import inspect
import time
from functools import partial
from statistics import median, quantiles

from benchmarks.model import Benchmark, Figure, expect, rate, scaled

PEER = "pgqueuer"
BATCH = 1000


async def _queue(contestant, send, calls, jobs_per_call=1):
    """One caller, which waits for each commit."""

    async def repeat(times):
        for _ in range(times):
            if inspect.isawaitable(answer := send()):
                await answer

    warm_up = 1 + calls // 10
    await repeat(warm_up)
    began = time.perf_counter()
    await repeat(calls)
    elapsed = time.perf_counter() - began
    queued = contestant.db.value(f"SELECT count(*) FROM {contestant.table}")
    expect("queued jobs", queued, (warm_up + calls) * jobs_per_call)
    return {"rate": calls * jobs_per_call / elapsed}


async def single(contestant, scale, *, method):
    send = partial(getattr(contestant, method), "noop", {"number": 1})
    return await _queue(contestant, send, scaled(1500, scale))


async def bulk(contestant, scale):
    send = partial(contestant.dispatch_many, "noop", [{"number": i} for i in range(BATCH)])
    return await _queue(contestant, send, scaled(40, scale), BATCH)


async def latency(contestant, scale):
    """From just before the call to the handler's first line, on one monotonic clock."""
    await contestant.warm_up(["stamp"], concurrency=10)
    calls, delays = [], []
    for _ in range(1 + scaled(200, scale)):
        await asyncio.sleep(0.015)  # for the worker to store the result and go idle
        sent = time.monotonic()
        await contestant.dispatch("stamp", {})
        calls.append((time.monotonic() - sent) * 1000)
        delays.append((contestant.arena.hear()["started"] - sent) * 1000)
    p99 = quantiles(delays, n=100, method="inclusive")[-1]
    return {"p50": median(delays), "p99": p99, "call": median(calls)}


def _rate(name, title, measure, times):
    return Benchmark(name, title, measure, (rate("jobs/s", times={PEER: times}),), (PEER,))


BENCHMARKS = [
    _rate("dispatch-bulk", "Dispatch, 1,000 a call", bulk, 2),
    _rate("dispatch-async", "Dispatch, one a call, async", partial(single, method="dispatch"), 1),
    _rate(
        "dispatch-sync",
        "Dispatch, one a call, sync",
        partial(single, method="dispatch_blocking"),
        1,
    ),
    Benchmark(
        "latency",
        "Dispatch to handler start",
        latency,
        (
            *(Figure(key, "ms", key, times={PEER: 2}) for key in ("p50", "p99")),
            Figure("call", "ms", "the dispatch call alone, p50"),
        ),
        (PEER,),
    ),
]
