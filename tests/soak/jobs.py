"""The soak's handlers. Between them they use all that a handler can."""

import asyncio
import os
import time

from queuety import Heartbeat, Queuety, RetryLater

app = Queuety()


@app.handler(stale_timeout=30)
def endless(state):
    for count in range(10**9):
        Heartbeat.beat({"count": count})
        time.sleep(0.1)


@app.handler
def beats(state):
    handle = Heartbeat.bind()
    for count in range(3):
        handle.beat({"count": count})
        time.sleep(0.02)
    with Heartbeat.keepalive(10):
        Heartbeat.flush()
    return state


@app.handler
async def step(state):
    Heartbeat.beat({"started": True})
    await asyncio.sleep(0.02)
    return {"steps": state.get("steps", 0) + 1}


@app.handler(backoff=0.1)
def flaky(state):
    tries = Heartbeat.last_progress().get("tries", 0)
    Heartbeat.beat({"tries": tries + 1})
    if tries == 0:
        raise ValueError("the first try fails")
    if tries == 1:
        raise RetryLater(0.1)


@app.handler
async def parent(state):
    await app.adispatch("step", {})


@app.handler(backoff=0.1)
async def stream(state, existing_chunks=()):
    """It fails halfway, and its retry continues."""
    start = len(existing_chunks)
    for index in range(start, 40):
        if index == 20 and not start:
            raise ConnectionError("the source went away")
        yield f"chunk {index} " * 8
        if index % 10 == 0:
            await asyncio.sleep(0.02)


@app.handler
def leak(state):
    """A fault that the soak must find."""
    os.open(os.devnull, os.O_RDONLY)
