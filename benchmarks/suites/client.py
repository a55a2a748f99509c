"""Each call of the client, through its sync and its async interface."""

import inspect
import time
from functools import partial
from statistics import median

import psycopg

from benchmarks.model import Benchmark, Figure, expect, scaled

LABELS = {
    "dispatch": "dispatch",
    "options": "dispatch with a delay, a priority and a unique key",
    "transactional": "dispatch in the caller's transaction, and its commit",
    "in_handler": "dispatch from a handler, through the sidecar",
    "many": "dispatch 100 jobs",
    "job": "read a job",
    "cancel": "cancel",
    "retry": "retry",
    "pause": "pause a queue",
    "resume": "resume a queue",
    "wait": "dispatch a job and wait for it",
    "workflow": "dispatch three steps and wait for them",
    "workflow_run": "read a workflow",
    "follow": "follow 1,000 stored chunks",
}


async def _settled(answer):
    return await answer if inspect.isawaitable(answer) else answer


async def calls(contestant, scale, *, blocking):
    app, count = contestant.app, scaled(50, scale)
    dispatcher = "dispatch_sync" if blocking else "dispatch_async"
    await contestant.warm_up(["noop", "StreamSync", dispatcher])
    timings = {}

    def call(name, *arguments, on=app, **options):
        twin = "await_" if name == "wait" else f"a{name}"
        return _settled(getattr(on, name if blocking else twin)(*arguments, **options))

    async def measure(key, action, inputs=range(count)):
        answers, seconds = [], []
        for given in inputs:
            began = time.perf_counter()
            answers.append(await action(given))
            seconds.append(time.perf_counter() - began)
        timings[key] = median(seconds) * 1000
        return answers

    async def in_transaction(_):
        await call("dispatch", "unclaimed", connection=conn)
        await _settled(conn.commit())

    async def to_the_end(dispatched):
        outcome = await call("wait", await dispatched)
        expect("the outcome", outcome.status, "completed")
        return outcome.id

    async def follow(job_id):
        events = list(app.follow(job_id)) if blocking else [e async for e in app.afollow(job_id)]
        expect("chunks and the outcome", len(events), 1001)

    ids = await measure("dispatch", lambda _: call("dispatch", "unclaimed"))
    with_options = partial(call, "dispatch", "unclaimed", delay=60, priority=5)
    await measure("options", lambda i: with_options(unique_key=str(i)))
    await measure("many", lambda _: call("dispatch_many", "unclaimed", [{}] * 100))
    kind = psycopg.Connection if blocking else psycopg.AsyncConnection
    conn = await _settled(kind.connect(contestant.arena.dsn))
    await measure("transactional", in_transaction)
    await _settled(conn.close())
    await contestant.run(dispatcher, {"count": count})
    timings["in_handler"] = contestant.arena.hear()["seconds"] / count * 1000
    expect("pending jobs", contestant.db.count("pending"), 104 * count)

    queues = [f"queue-{i}" for i in range(count)]
    steering = {"job": ids, "cancel": ids, "retry": ids, "pause": queues, "resume": queues}
    for name, inputs in steering.items():
        expect(f"every {name}", all(await measure(name, partial(call, name), inputs)), True)

    await measure("wait", lambda _: to_the_end(call("dispatch", "noop")))
    chain = app.workflow("chain").then("noop").then("noop").then("noop")
    runs = await measure("workflow", lambda _: to_the_end(call("dispatch", on=chain)))
    await measure("workflow_run", partial(call, "workflow_run"), runs)
    stream = await to_the_end(call("dispatch", "StreamSync", {"count": 1000}))
    await measure("follow", follow, [stream] * count)
    return timings


FIGURES = tuple(Figure(key, "ms", label) for key, label in LABELS.items())
BENCHMARKS = [
    Benchmark("client-sync", "Sync", partial(calls, blocking=True), FIGURES),
    Benchmark("client-async", "Async", partial(calls, blocking=False), FIGURES),
]
