"""Handlers that many tests share. A `gate` is a file whose creation lets a handler go on."""

import asyncio
import os
import threading
import time
from pathlib import Path

from queuety import Heartbeat, JobInterrupted, Queuety

app = Queuety()


def note(state, line):
    """Appends to the job's `journal` file, which shows what really ran."""
    if "journal" in state:
        with Path(state["journal"]).open("a") as journal:
            journal.write(f"{line}\n")


def beat_until(gate, interval=0.02):
    while not Path(gate).exists():
        Heartbeat.beat()
        time.sleep(interval)


@app.handler
def echo(state):
    note(state, state.get("tag", "ran"))
    return state


@app.handler
async def aecho(state):
    return state


@app.handler
def count(state):
    """Counts to `to` from where it last stood."""
    start = Heartbeat.last_progress().get("processed", 0)
    note(state, f"start {start}")
    for i in range(start, state["to"]):
        time.sleep(state.get("pause", 0.01))
        Heartbeat.beat({"processed": i + 1, "pid": os.getpid()})
    return {"from": start}


@app.handler
def gated(state):
    note(state, "start")
    try:
        Heartbeat.beat({"pid": os.getpid()})
        Heartbeat.flush()
        beat_until(state["gate"], state.get("interval", 0.02))
    except JobInterrupted as interruption:
        note(state, interruption.reason)
        raise
    return {"pid": os.getpid()}


@app.handler
async def agated(state):
    """It waits at an `await`, and never beats again."""
    note(state, "start")
    try:
        Heartbeat.beat({"pid": os.getpid()})
        await asyncio.to_thread(Heartbeat.flush)
        while not Path(state["gate"]).exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note(state, "cancelled at await")
        raise


@app.handler
def hang_once(state):
    if Heartbeat.last_progress():
        return {"pid": os.getpid()}
    Heartbeat.beat({"pid": os.getpid()})
    Heartbeat.flush()
    threading.Event().wait()
    return None


@app.handler(backoff=0.05)
def fail(state):
    """Fails `times` times; without it, always."""
    failures = Heartbeat.last_progress().get("failures", 0)
    if failures == state.get("times"):
        return {"failures": failures}
    Heartbeat.beat({"failures": failures + 1})
    raise RuntimeError(state.get("message", "boom"))
