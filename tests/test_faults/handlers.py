"""Handlers that hang, crash, stream and misbehave on cue."""

import asyncio
import contextlib
import ctypes
import itertools
import os
import signal
import socket
import threading
import time
from pathlib import Path

from queuety import Heartbeat, JobInterrupted, Queuety
from tests.support import jobs
from tests.support.jobs import note

APP = f"{__name__}:app"

app = Queuety()
for shared in (jobs.echo, jobs.count, jobs.gated):
    app.handler(shared)


def is_open(state, key="gate"):
    return key in state and Path(state[key]).exists()


def wait_for(state, key="gate"):
    """Waits without a beat."""
    while not is_open(state, key):
        time.sleep(0.01)


def checkpoint(**progress):
    Heartbeat.beat({"pid": os.getpid(), **progress})
    Heartbeat.flush()


@app.handler
def steady(state):
    """Beats every `interval` until the gate opens, and returns its last count."""
    note(state, "start")
    started = time.monotonic()
    for n in itertools.count(1):
        Heartbeat.beat({"n": n, "pid": os.getpid()})
        if is_open(state):
            return {"n": n}
        time.sleep(max(0, started + n * state.get("interval", 0.05) - time.monotonic()))
    return None


@app.handler
async def asteady(state):
    """The same, for hundreds at once."""
    while not is_open(state):
        Heartbeat.beat({"pid": os.getpid()})
        await asyncio.sleep(state.get("interval", 0.25))
    note(state, "done")


@app.handler
async def never_yields(state):
    return steady(state)


@app.handler
def quiet(state):
    """It never beats."""
    note(state, os.getpid())
    wait_for(state)


@app.handler
def holds_the_gil(state):
    if Heartbeat.last_progress():
        return
    checkpoint()
    wait_for(state)
    limit = state.get("keepalive")
    with Heartbeat.keepalive(limit) if limit else contextlib.nullcontext():
        note(state, "frozen")
        ctypes.PyDLL(None).sleep(state["seconds"])


@app.handler
def reads_a_silent_socket(state):
    if not Heartbeat.last_progress():
        checkpoint()
        ours, _theirs = socket.socketpair()
        ours.recv(1)
    return {"pid": os.getpid()}


@app.handler
async def blocks_the_loop(state):
    if not Heartbeat.last_progress():
        checkpoint()
        threading.Event().wait()


@app.handler
def same_progress(state):
    while True:
        Heartbeat.beat({"stuck_at": 7})
        time.sleep(0.05)


@app.handler(backoff=0.2)
def poison(state):
    if is_open(state, "antidote"):
        return
    if "gate" in state:
        checkpoint()
        wait_for(state)
    {
        "sigkill": lambda: os.kill(os.getpid(), signal.SIGKILL),
        "segfault": lambda: ctypes.string_at(0),
        "exit": lambda: os._exit(0),
    }[state["by"]]()


@app.handler
def forks_a_daemon(state):
    """Forks in C, so that the child keeps the worker's socket open."""
    if Heartbeat.last_progress():
        return
    libc = ctypes.PyDLL(None)
    if (child := libc.fork()) == 0:
        libc.setsid()
        libc.sleep(60)
        libc._exit(0)
    checkpoint(child=child)
    threading.Event().wait()


@app.handler(backoff=0)
def burst(state):
    """Beats 1 to 1,000 at once, and then ends as told. The retry returns what it inherited."""
    if inherited := Heartbeat.last_progress():
        return inherited
    for n in range(1, 1001):
        Heartbeat.beat({"n": n})
    if state["then"] == "raise":
        raise RuntimeError("after the burst")
    if state["then"] == "die":
        time.sleep(0.25)
        os.kill(os.getpid(), signal.SIGKILL)
    os.kill(os.getppid(), signal.SIGTERM)
    return threading.Event().wait()


@app.handler
def zombie(state):
    """Its first attempt waits for the gate, which opens once the job belongs to another."""
    if Heartbeat.last_progress():
        checkpoint(by="successor")
        jobs.beat_until(state["finish"])
        return {"by": "successor"}
    checkpoint(by="zombie")
    if state.get("silent"):
        wait_for(state)
    try:
        while not is_open(state):
            with contextlib.suppress(JobInterrupted):
                Heartbeat.beat()
            time.sleep(0.02)
        if state["then"] == "raises":
            raise RuntimeError("from the zombie")
        while state["then"] == "beats":
            Heartbeat.beat({"by": "zombie"})
            time.sleep(0.01)
        return {"by": "zombie"}
    except JobInterrupted as interruption:
        note(state, interruption.reason)
        raise
    finally:
        note(state, state["then"])


@app.handler
def zombie_stream(state, existing_chunks):
    if existing_chunks:
        yield "successor"
        jobs.beat_until(state["finish"])
        return {"by": "successor"}
    yield "first"
    try:
        while not is_open(state):
            with contextlib.suppress(JobInterrupted):
                Heartbeat.beat()
            time.sleep(0.02)
        while True:
            yield "zombie"
    except JobInterrupted as interruption:
        note(state, interruption.reason)
        raise
    finally:
        note(state, "yields")


@app.handler
def trickle(state):
    """Only yields, until the gate opens."""
    note(state, "start")
    for n in itertools.count():
        yield f"{n} "
        note(state, n)
        if is_open(state):
            return {"chunks": n + 1}
        time.sleep(state.get("interval", 0.05))
    return None


@app.handler
class Thousand:
    """Yields 1,000 chunks. The first attempt writes its pid, and stops after 500."""

    def stream(self, state, existing_chunks=()):
        first = not is_open(state, "pidfile")
        start = len(existing_chunks) if state["seeks"] else 0
        word = "same" if state["seeks"] else "first" if first else "second"
        for n in range(start, 1000):
            if first and n == 500:
                Path(state["pidfile"]).write_text(str(os.getpid()))
                threading.Event().wait()
            yield f"{word}-{n} "

    def on_complete(self, chunks, state):
        return {"text": "".join(chunks)}


@app.handler
def cursor_after_chunks(state):
    yield from ("a", "b", "c")
    Heartbeat.beat({"cursor": 3})
    jobs.beat_until(state["gate"])


@app.handler
def tagged(state):
    yield from state["chunks"]
    note(state, "ran")
    return {"tag": "the-result"}


@app.handler
def step(state):
    done = state.get("done", 0) + 1
    note(state, f"step {done}")
    return {"done": done, "tag": "the-result"}


@app.handler
def flusher(state):
    """Spends nearly all of its time waiting for a commit."""
    note(state, "start")
    while not is_open(state):
        checkpoint()
        time.sleep(0.02)


@app.handler
async def chatty(state):
    """Beats 100 times a second, and catches up when the loop is late."""
    calls, started = 0, time.monotonic()
    while not is_open(state):
        while calls < (time.monotonic() - started) * 100:
            calls += 1
            Heartbeat.beat({"calls": calls})
        await asyncio.sleep(0.01)
    return calls


@app.handler
async def nap(state):
    await asyncio.sleep(state["seconds"])
    return state
