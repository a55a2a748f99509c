import asyncio
import itertools
import os
import time
from pathlib import Path

from queuety import Heartbeat
from tests.support.jobs import app, beat_until, note


def first_time(state):
    marker = Path(state["marker"])
    first = not marker.exists()
    marker.touch()
    return first


@app.handler
class Letters:
    def stream(self, state, existing_chunks=()):
        yield from state["text"]

    def on_complete(self, chunks, state):
        return {"response": "".join(chunks)}


@app.handler
class AsyncLetters(Letters):
    async def stream(self, state, existing_chunks=()):
        for letter in state["text"]:
            await asyncio.sleep(0)
            yield letter


@app.handler
class AsyncFinish(Letters):
    async def on_complete(self, chunks, state):
        return {"response": "".join(chunks)}


@app.handler
def generator(state):
    yield from state["text"]
    return {"response": state["text"]}


@app.handler
def paced(state):
    Heartbeat.beat({"phase": "waiting for the first token"})
    beat_until(state["first"])
    yield "a"
    beat_until(state["second"])
    yield "b"


class FailsOnce:
    """Yields old0..old2 and fails; the second time, new ones up to five in all."""

    def start(self, existing_chunks):
        return 0

    def config(self):
        return {"backoff": 0}

    def stream(self, state, existing_chunks=()):
        if first_time(state):
            yield from ("old0", "old1", "old2")
            beat_until(state["gate"])
            raise ConnectionError
        yield from (f"new{i}" for i in range(self.start(existing_chunks), state.get("to", 5)))

    def on_complete(self, chunks, state):
        return list(chunks)


class ReadsChunks(FailsOnce):
    def start(self, existing_chunks):
        return len(existing_chunks)


class ReadsProgress(FailsOnce):
    def start(self, existing_chunks):
        return Heartbeat.last_progress()["streaming_chunks"]


class MissesItsOwnKey(FailsOnce):
    def start(self, existing_chunks):
        return Heartbeat.last_progress().get("processed", 0)


app.handler(FailsOnce, name="reads_nothing")
app.handler(MissesItsOwnKey, name="misses_its_own_key")
app.handler(ReadsChunks, name="reads_chunks")
app.handler(ReadsProgress, name="reads_progress")
app.handler(FailsOnce, name="forced_to_resume", resume=True)
app.handler(ReadsChunks, name="forced_to_restart", resume=False)


@app.handler(max_attempts=1)
def bad_chunk(state):
    yield "fine"
    yield {"bytes": b"x", "nul": "a\0", "surrogate": "\ud800"}[state["kind"]]


@app.handler
def sized(state):
    for size in state["sizes"]:
        yield "é" * (size // 2)


def endless(state):
    Heartbeat.beat({"pid": os.getpid()})
    for i in itertools.count():
        note(state, i)
        yield "x" * state.get("size", 1)
        time.sleep(state.get("pause", 0))


app.handler(endless)
app.handler(endless, name="endless_in_lockstep", chunk_lag=0)


@app.handler
def add(state):
    note(state, "add")
    return {"n": state["n"] + 1, "text": "hi"}


@app.handler
def returns(state):
    return state["value"]


@app.handler(max_attempts=1)
def needs_gate(state):
    Path(state["gate"]).stat()
    return {"passed": True}
