import asyncio
import contextvars
import multiprocessing
import os
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from queuety import Bury, Heartbeat, RetryLater
from tests.support.jobs import app, beat_until, note

leftover = contextvars.ContextVar("leftover", default=None)


def where():
    previous = leftover.get()
    leftover.set("from an earlier job")
    on_loop = threading.current_thread() is threading.main_thread()
    return {"job": Heartbeat.current_job_id(), "on_loop": on_loop, "leftover": previous}


@app.handler
def function(state):
    return where()


@app.handler(name="renamed")
async def coroutine(state):
    return where()


@app.handler
class Plain:
    def handle(self, state):
        return where()


@app.handler
class Async:
    async def handle(self, state):
        return where()


@app.handler(backoff=0)
class Configured:
    def config(self):
        return {"max_attempts": 2}

    def handle(self, state):
        raise SystemExit("not even this ends the worker")


@app.handler
def hopeless(state):
    raise Bury("the input is corrupt")


@app.handler
def not_yet(state):
    if not Heartbeat.last_progress():
        Heartbeat.beat({"asked": True})
        raise RetryLater(0.5)


@app.handler(max_attempts=1)
def unstorable(state):
    return {"socket": object()}


@app.handler(max_attempts=1)
def beats_from_a_bare_thread(state):
    with ThreadPoolExecutor() as pool:
        pool.submit(Heartbeat.beat).result()


@app.handler
def fan_out(state):
    first = app.dispatch("echo", {"n": 0})
    rest = app.dispatch_many("echo", [{"n": 1}, {"n": 2}])
    return [app.wait(job_id, 20).result["n"] for job_id in (first, *rest)]


@app.handler
async def afan_out(state):
    return (await app.await_(await app.adispatch("echo", {"n": 3}), 20)).result


@app.handler
async def await_forever(state):
    await asyncio.Event().wait()


@app.handler
async def block_the_loop(state):
    time.sleep(600)


@app.handler
def start_a_program(state):
    if not Heartbeat.last_progress():
        child = subprocess.Popen(["sleep", "600"])
        Heartbeat.beat({"pid": os.getpid(), "child": child.pid})
        note(state, "started")
        beat_until("/nowhere")


def count_and_raise(heartbeat):
    for n in range(1, 1001):
        heartbeat.beat({"n": n})
    raise ValueError


@app.handler(max_attempts=1)
def fails_in_a_pool(state):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    pool.submit(count_and_raise, Heartbeat.bind()).result()


if "QUEUETY_IMPORT_FAILS_IF" in os.environ:
    assert not os.access(os.environ["QUEUETY_IMPORT_FAILS_IF"], os.F_OK), "the GPU is taken"
