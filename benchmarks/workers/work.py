"""The work itself, which is the same for every contestant."""

import asyncio
import itertools
import json
import os
import socket
import threading
import time

CHUNK = "a token "
BEATS_PER_BLOCK = 100


def chosen(handlers):
    """The handlers that this worker is to have, by name. `noop.3` is one more `noop`."""
    names = os.environ["QUEUETY_BENCH_HANDLERS"].split(",")
    return {name: handlers[name.partition(".")[0]] for name in names}


def tell(**facts):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outbox:
        outbox.sendto(json.dumps(facts).encode(), os.environ["QUEUETY_BENCH_INBOX"])


async def noop(state):
    pass


def noop_def(state):
    pass


async def stamp(state):
    now = time.monotonic()
    if "warm_up" not in state:
        tell(started=now, pid=os.getpid())


async def hold(state, beat=lambda: None):
    """The first attempt runs until it is killed, and the second ends at once."""
    await stamp(state)
    if "warm_up" in state or os.access(state["marker"], os.F_OK):
        return
    os.mkdir(state["marker"])  # noqa: PTH102
    tell(holding=True)
    while True:
        beat()
        await asyncio.sleep(0.1)


def beat_blocks(seconds):
    """Yields ranges to beat over until the time is up, and then tells what a beat cost."""
    import psutil

    memory = psutil.Process().memory_info
    yield range(1, BEATS_PER_BLOCK + 1)  # to warm up
    before, count, began = memory().rss, BEATS_PER_BLOCK, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds or count == BEATS_PER_BLOCK:
        yield range(count + 1, count + BEATS_PER_BLOCK + 1)
        count += BEATS_PER_BLOCK
    cost = elapsed / (count - BEATS_PER_BLOCK) * 1e6
    tell(cost=cost, growth=(memory().rss - before) / 1e6, count=count)


def beat_blocking(beat, state):
    for block in beat_blocks(state["seconds"]):
        for i in block:
            beat({"processed": i, "total": 1_000_000})


def on_another_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


async def beat_on_loop(beat, state):
    for block in beat_blocks(state["seconds"]):
        for i in block:
            beat({"processed": i, "total": 1_000_000})
        await asyncio.sleep(0)  # Temporal does its share of a beat's work on the loop


def chunks(state):
    """`count` chunks, or as many as are taken before the time `until`."""
    if "until" not in state:
        yield from itertools.repeat(CHUNK, state.get("count", 1))
        return
    until, now = state["until"], time.time
    yield CHUNK
    while now() < until:
        yield CHUNK
