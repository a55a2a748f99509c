"""Durable chunks: how many a second, how soon a follower has one, and how long streams grow."""

import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.model import Benchmark, Figure, expect, rate, scaled
from queuety import Chunk

TIMES = {"dbos": 50, "plain-sql": 20}


async def chunk_rate(contestant, scale, *, handler, streams=1, seconds=1):
    stored, elapsed = await contestant.streams(handler, scaled(streams, scale), seconds * scale)
    return {"rate": stored / elapsed}


async def follow(contestant, scale, *, blocking):
    """Each chunk holds the time of its yield."""
    await contestant.warm_up(["StreamClock"])
    count, delays = scaled(50, scale), []
    job_id = await contestant.dispatch("StreamClock", {"count": count})

    def note(event):
        if isinstance(event, Chunk):
            delays.append((time.monotonic() - float(event.content)) * 1000)

    if blocking:
        for event in contestant.app.follow(job_id):
            note(event)
    else:
        async for event in contestant.app.afollow(job_id):
            note(event)
    expect("chunks followed", len(delays), count)
    return {"delay": median(delays)}


async def growth(contestant, scale, *, handler):
    await contestant.warm_up([handler])

    async def stream(count):
        began = time.time()
        job_id = await contestant.dispatch(handler, {"count": count})
        await contestant.finish(job_id)
        expect("stored chunks", contestant.stored_chunks([job_id]), count)
        seconds = contestant.completed([job_id])[1] - began
        return seconds, sum(map(_peak_megabytes, contestant.arena.processes()))

    short = [await stream(scaled(100_000, scale)) for _ in range(3)]
    short_time, short_memory = median(seconds for seconds, _ in short), short[0][1]
    long_time, long_memory = await stream(scaled(1_000_000, scale))
    return {
        "short_time": short_time,
        "long_time": long_time,
        "time_factor": long_time / short_time,
        "short_memory": short_memory,
        "long_memory": long_memory,
        "memory_factor": long_memory / short_memory,
    }


def _peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _rate(name, title, **settings):
    figures = (rate("chunks/s", times=TIMES),)
    return Benchmark(name, title, partial(chunk_rate, **settings), figures, tuple(TIMES))


def _follow(name, title, **settings):
    return Benchmark(name, title, partial(follow, **settings), (Figure("delay", "ms", limit=20),))


def _growth(name, title, **settings):
    figures = (
        Figure("short_time", "s", "100,000 chunks"),
        Figure("long_time", "s", "a million chunks"),
        Figure("time_factor", "times", "growth in time", limit=12),  # linear, with room for noise
        Figure("short_memory", "MB", "the pod's peak RSS at 100,000"),
        Figure("long_memory", "MB", "the pod's peak RSS at a million"),
        Figure("memory_factor", "times", "growth in memory", limit=10),
    )
    return Benchmark(name, title, partial(growth, **settings), figures, once=True)


BENCHMARKS = [
    _rate("chunks-sync", "One `def` stream", handler="StreamSync"),
    _rate("chunks-async", "One `async def` stream", handler="StreamAsync"),
    _rate("chunks-500", "500 streams at once", handler="StreamInTurns", streams=500, seconds=2),
    _follow("follow-sync", "Yield to `follow`", blocking=True),
    _follow("follow-async", "Yield to `afollow`", blocking=False),
    _growth("long-stream-sync", "A long `def` stream", handler="StreamSync"),
    _growth("long-stream-async", "A long `async def` stream", handler="StreamAsync"),
]
