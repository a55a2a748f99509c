"""The soak's load: a process that dispatches, waits, follows and cancels at a steady rate."""

import asyncio
import itertools
import sys

from queuety import Queuety

ROUNDS_PER_SECOND = 2
ENDLESS_JOBS = 8
PAYLOAD = {"text": "x" * 200}

app = Queuety()
workflow = app.workflow("soak").then("step").then("step").then("stream")


async def completes(dispatching):
    outcome = await app.await_(await dispatching, timeout=60)
    assert outcome.status == "completed", outcome


async def follows():
    events = [event async for event in app.afollow(await app.adispatch("stream", PAYLOAD))]
    assert len(events) == 41 and events[-1].status == "completed", events


async def cancels():
    job_id = await app.adispatch("endless", {})
    await asyncio.sleep(0.3)
    assert await app.acancel(job_id)


async def one_round(number, extra_handlers):
    await asyncio.gather(
        *(completes(app.adispatch(name, PAYLOAD)) for name in ("beats", "flaky", *extra_handlers)),
        completes(app.adispatch("parent", PAYLOAD, delay=0.2, unique_key=str(number))),
        completes(workflow.adispatch(PAYLOAD)),
        app.adispatch_many("step", [PAYLOAD] * 6),
        follows(),
        cancels(),
    )


async def main(extra_handlers):
    await app.adispatch_many("endless", [{}] * ENDLESS_JOBS)
    loop = asyncio.get_running_loop()
    started = loop.time()
    async with asyncio.TaskGroup() as rounds:
        for number in itertools.count():
            await asyncio.sleep(started + number / ROUNDS_PER_SECOND - loop.time())
            rounds.create_task(one_round(number, extra_handlers))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
