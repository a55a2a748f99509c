"""The load: MIX SEED JOBS SECONDS. It dispatches jobs, follows streams and cancels some."""

import asyncio
import contextlib
import random
import sys
from collections import Counter
from typing import NamedTuple

from queuety import Chunk, Queuety, Reset, Unavailable
from tests.chaos.jobs import STEPS
from tests.chaos.journal import note

TICK = 0.1
SHORT_TIMEOUT = 3
# With the default timeout, a job that is stranded stays so, and no stale sweep hides it.
LONG_TIMEOUT = 600
FOLLOWED, CANCELLED = 0.1, 0.03


class Kind(NamedTuple):
    weight: float
    handler: str
    steps: int
    pause: float
    trouble: str | None = None
    fate: str | None = None  # how every attempt ends, if not well
    stale_timeout: float = SHORT_TIMEOUT


EVERYTHING = [
    Kind(400, "awaiting", 1, 0.01),
    Kind(200, "awaiting", 1, 0.01, stale_timeout=LONG_TIMEOUT),
    Kind(200, "threaded", 2, 0.005),
    Kind(20, "threaded", 4, 0.02, "flush"),
    Kind(10, "threaded", 6, 0.001, "raise"),
    Kind(10, "awaiting", 6, 0.001, "raise", stale_timeout=LONG_TIMEOUT),
    Kind(5, "awaiting", 30, 0.2),
    Kind(5, "threaded", 20, 0.2),
    Kind(5, "threaded", 20, 0.2, stale_timeout=LONG_TIMEOUT),
    Kind(1, "threaded", 2, 0.01, "block"),
    Kind(1, "awaiting", 2, 0.01, "stall"),
    Kind(0.3, "threaded", 2, 0.01, "hang"),
    Kind(2, "awaiting", 1, 0.01, fate="raise"),
    Kind(0.1, "threaded", 1, 0.01, fate="crash"),
    Kind(15, "seeking", 10, 0.002),
    Kind(15, "restarting", 10, 0.002),
    Kind(3, "seeking", 10, 0.01, "raise"),
    Kind(3, "restarting", 10, 0.01, "raise"),
    Kind(4, "seeking", 20, 0.2),
    Kind(4, "restarting", 10, 0.1),
    Kind(25, "workflow", 2, 0.05),
    Kind(3, "workflow", 2, 0.3, "raise"),
]
MIXES = {
    "everything": EVERYTHING,
    "steady": [Kind(1, "awaiting", 15, 0.2), Kind(1, "seeking", 15, 0.2)],
}

app = Queuety()


async def dispatch(kind, count):
    """Returns the ids that the database acknowledged."""
    plan = {key: value for key, value in kind._asdict().items() if value and key != "weight"}
    plan["max_attempts"] = 2 if kind.fate else 40
    options = {key: plan[key] for key in ("max_attempts", "stale_timeout")} | {"backoff": 0.02}
    if kind.handler != "workflow":
        return await app.adispatch_many(kind.handler, [plan] * count, **options)
    workflow = app.workflow("chaos")
    for step in STEPS:
        workflow = workflow.then(step, **options)
    return [await workflow.adispatch(plan | {"trail": [], "chain": STEPS})]


async def follow(job_id):
    seen = []
    async for event in app.afollow(job_id):
        if isinstance(event, Reset):
            seen.clear()
        elif isinstance(event, Chunk):
            seen.append(event.content)
    note("followed", id=job_id, chunks=seen, status=event.status)


async def cancel(job_id, delay):
    await asyncio.sleep(delay)
    note("cancel", id=job_id)
    with contextlib.suppress(Unavailable):
        if await app.acancel(job_id):
            note("cancelled", id=job_id)


def draw(rng, mix, jobs):
    """Every kind comes up once, and the rest go by weight."""
    kinds = mix + rng.choices(mix, [kind.weight for kind in mix], k=jobs - len(mix))
    rng.shuffle(kinds)
    return kinds


async def main(mix, seed, jobs, seconds):
    rng = random.Random(seed)
    kinds = draw(rng, MIXES[mix], jobs)
    per_tick = max(1, round(jobs * TICK / seconds))
    loop = asyncio.get_running_loop()
    started = loop.time()
    async with asyncio.TaskGroup() as tasks:
        for first in range(0, jobs, per_tick):
            await asyncio.sleep(started + seconds * first / jobs - loop.time())
            for kind, count in Counter(kinds[first : first + per_tick]).items():
                while count:
                    try:
                        ids = await dispatch(kind, count)
                    except Unavailable:  # it may have been stored; then it is judged like the rest
                        await asyncio.sleep(TICK)
                        continue
                    note("dispatched", ids=ids)
                    count -= len(ids)
                    duration = kind.steps * kind.pause
                    for job_id in ids:
                        if kind.handler in ("seeking", "restarting") and rng.random() < FOLLOWED:
                            tasks.create_task(follow(job_id))
                        if duration > 0.05 and rng.random() < CANCELLED:
                            tasks.create_task(cancel(job_id, rng.uniform(0, 1.5 * duration)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])))
