import asyncio
import time
from functools import partial

from benchmarks.workers import work
from benchmarks.workers.work import noop, noop_def, stamp
from queuety import Heartbeat, Queuety

app = Queuety()


async def hold(state):
    await work.hold(state, Heartbeat.beat)


def beat_sync(state):
    work.beat_blocking(Heartbeat.beat, state)


async def beat_async(state):
    await work.beat_on_loop(Heartbeat.beat, state)


def beat_bound(state):
    work.on_another_thread(partial(work.beat_blocking, Heartbeat.bind().beat, state))


async def beat_steadily(state):
    for i in range(state.get("beats", 0)):
        Heartbeat.beat({"processed": i, "total": state["beats"]})
        await asyncio.sleep(0.1)


class StreamSync:
    def stream(self, state, existing_chunks=()):
        yield from work.chunks(state)


class StreamAsync:
    async def stream(self, state, existing_chunks=()):
        for chunk in work.chunks(state):
            yield chunk


class StreamInTurns:
    async def stream(self, state, existing_chunks=()):
        for chunk in work.chunks(state):
            yield chunk
            await asyncio.sleep(0)  # as a read from the network would, so all advance together


class StreamClock:
    async def stream(self, state, existing_chunks=()):
        for _ in range(state.get("count", 0)):
            await asyncio.sleep(0.02)
            yield str(time.monotonic())


def dispatch_sync(state):
    began = time.perf_counter()
    for _ in range(state["count"]):
        app.dispatch("unclaimed")
    work.tell(seconds=time.perf_counter() - began)


async def dispatch_async(state):
    began = time.perf_counter()
    for _ in range(state["count"]):
        await app.adispatch("unclaimed")
    work.tell(seconds=time.perf_counter() - began)


_HANDLERS = (
    *(noop, noop_def, stamp, hold, beat_sync, beat_async, beat_bound, beat_steadily),
    *(StreamSync, StreamAsync, StreamInTurns, StreamClock, dispatch_sync, dispatch_async),
)
for name, handler in work.chosen({one.__name__: one for one in _HANDLERS}).items():
    app.handler(handler, name=name)
