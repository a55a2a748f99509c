"""Handlers that beat from somewhere other than their own thread."""

import asyncio
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from queuety import Heartbeat, Queuety
from tests.support.jobs import beat_until, note

APP = f"{__name__}:app"

app = Queuety()
shared_pool = ThreadPoolExecutor(1)
both_running = threading.Barrier(2)


def outcome_of(call):
    try:
        call()
    except BaseException as error:
        return f"{type(error).__name__}: {error}"
    return "ok"


def on_a_thread(call):
    with ThreadPoolExecutor(1) as fresh:
        return fresh.submit(call).result()


def in_a_callback(call):
    """As a transfer library reports progress: from its own thread, once a part is done."""
    outcome, started = [], threading.Event()
    with ThreadPoolExecutor(1) as transfer:
        transfer.submit(started.wait).add_done_callback(lambda _: outcome.append(call()))
        started.set()
    return outcome[0]


@app.handler
def elsewhere(state):
    run = {
        "thread": on_a_thread,
        "shared pool": lambda call: shared_pool.submit(call).result(),
        "callback": in_a_callback,
    }[state["via"]]
    handle, mine = Heartbeat.bind(), {"job": Heartbeat.current_job_id()}
    both_running.wait()
    bound = run(lambda: outcome_of(lambda: handle.beat(mine)))
    bare = run(lambda: outcome_of(lambda: Heartbeat.beat({"job": "unknown"})))
    both_running.wait()
    return {"bound": bound, "bare": bare}


@app.handler
async def in_a_child_task(state):
    async def child(job):
        await asyncio.to_thread(both_running.wait)
        Heartbeat.beat({"job": job})

    await asyncio.create_task(child(Heartbeat.current_job_id()))


@app.handler
def beats_after_returning(state):
    handle = Heartbeat.bind()

    def straggle():
        while not Path(state["gate"]).exists():
            time.sleep(0.01)
        note(state, outcome_of(lambda: handle.beat({"job": "too late"})))

    threading.Thread(target=straggle).start()
    Heartbeat.beat({"job": Heartbeat.current_job_id()})


@app.handler
def next_on_the_thread(state):
    Heartbeat.beat({"job": Heartbeat.current_job_id()})
    beat_until(state["gate"])


def beat_for(handle, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        handle.beat({"child": os.getpid()})
        time.sleep(0.05)
    return os.getpid(), outcome_of(Heartbeat.beat)


@app.handler
def with_a_child(state):
    """While the child works, only the child beats."""
    Heartbeat.beat({"parent": os.getpid()})
    with ProcessPoolExecutor(1, multiprocessing.get_context(state["method"])) as pool:
        with Heartbeat.keepalive(30):
            pool.submit(beat_for, Heartbeat.bind(), 0).result()
        child, bare = pool.submit(beat_for, Heartbeat.bind(), state["seconds"]).result()
    note(state, child)
    beat_until(state["gate"])
    Heartbeat.flush()
    return {"child": child, "bare": bare}


@app.handler
def terminates_a_child(state):
    """As leaving `with multiprocessing.Pool()` does."""
    context = multiprocessing.get_context("fork")
    running = context.Event()
    child = context.Process(target=lambda: (running.set(), time.sleep(60)))
    child.start()
    running.wait()
    child.terminate()
    child.join(5)
    return {"pid": os.getpid(), "exitcode": child.exitcode}
