"""Handlers that sign all they write with their lease, and note what they did.

A payload is a plan: `steps` of `pause` seconds, and perhaps a `trouble` halfway.
"""

import asyncio
import contextlib
import os
import signal
import time
from pathlib import Path

from queuety import Heartbeat, Queuety
from queuety.pod.context import current
from tests.chaos.journal import note

app = Queuety()
FOREVER = 3600


class PlannedError(Exception):
    pass


class Run:
    def __init__(self, plan):
        self.plan = plan
        self.lease = current.get().lease
        self.done = None  # the last step for which a beat returned

    def note(self, what, **fields):
        note(what, lease=self.lease, **fields)

    def remaining_steps(self):
        progress = Heartbeat.last_progress()
        if progress:
            self.note("resume", progress=progress)
        return range(progress.get("done", 0) + 1, self.plan["steps"] + 1)

    def trouble_at(self, step):
        """It follows that step's beat, so a retry does not meet it again."""
        return self.plan.get("trouble") if step == (self.plan["steps"] + 1) // 2 else None

    def beat(self, step):
        """Returns the trouble that is due, unless that is to raise."""
        if trouble := self.trouble_at(step):
            self.note("trouble", trouble=trouble)
        Heartbeat.beat({"by": self.lease, "done": step})
        self.done = step
        if trouble == "raise":
            raise PlannedError
        return trouble

    def chunk(self, index):
        return f"{index} {self.lease}"

    def result(self, **fields):
        if self.plan.get("fate") == "raise":
            raise PlannedError
        if self.plan.get("fate") == "crash":
            self.note("crash")
            os.kill(os.getpid(), signal.SIGKILL)
        return {"by": self.lease, **fields}


@contextlib.contextmanager
def recorded(plan):
    run = Run(plan)
    run.note("start", pid=os.getpid())
    try:
        yield run
    except BaseException as error:
        run.note("end", how=type(error).__name__, done=run.done)
        raise
    run.note("end", how="return", done=run.done)


@app.handler
def threaded(plan):
    with recorded(plan) as run:
        for step in run.remaining_steps():
            time.sleep(plan["pause"])
            match run.beat(step):
                case "hang":
                    time.sleep(FOREVER)
                case "block":
                    with Heartbeat.keepalive(FOREVER):
                        time.sleep(plan["stale_timeout"] + 1)
                case "flush":
                    Heartbeat.flush()
                    run.note("flushed", done=step)
        return run.result()


@app.handler
async def awaiting(plan):
    with recorded(plan) as run:
        for step in run.remaining_steps():
            await asyncio.sleep(plan["pause"])
            if run.beat(step) == "stall":
                await asyncio.sleep(FOREVER)
        return run.result()


class Stream:
    def on_complete(self, chunks, plan):
        return {"by": current.get().lease, "chunks": chunks}


@app.handler(name="seeking")
class Seeking(Stream):
    async def stream(self, plan, existing_chunks=()):
        with recorded(plan) as run:
            for index in range(len(existing_chunks), plan["steps"]):
                await asyncio.sleep(plan["pause"])
                yield run.chunk(index)
                if run.trouble_at(index) == "raise":
                    raise PlannedError


@app.handler(name="restarting")
class Restarting(Stream):
    """Like a model call, it gives another answer each time."""

    def stream(self, plan):
        with recorded(plan) as run:
            for index in range(plan["steps"]):
                time.sleep(plan["pause"])
                yield run.chunk(index)
                if run.trouble_at(index) == "raise" and run.lease[0] < "8":  # every other time
                    raise PlannedError


def _step(name):
    @app.handler(name=name)
    async def step(state):
        result = await awaiting(state)
        return result | {"trail": [*state["trail"], result["by"]]}


STEPS = ("first", "second", "third")
for name in STEPS:
    _step(name)


@app.handler
async def occupy(state):
    """Holds a slot until a file appears."""
    with recorded(state) as run:
        while not Path(state["until"]).exists():
            await asyncio.sleep(0.1)
        return run.result()
