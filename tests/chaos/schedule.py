"""Which fault strikes what, and when."""

import asyncio
import contextlib
import random
import time
from collections import defaultdict
from typing import NamedTuple

from tests.chaos.faults import KINDS


class Strike(NamedTuple):
    at: float
    kind: str
    target: int = 0  # which pod or sweeper; it wraps around
    seconds: float = 0


def draw(seed, count, seconds, kinds=tuple(KINDS)):
    """Every kind comes up once, and the rest go by weight."""
    rng = random.Random(seed)
    weights = [KINDS[kind].weight for kind in kinds]
    chosen = [*kinds, *rng.choices(kinds, weights, k=max(0, count - len(kinds)))]
    return sorted(
        Strike(rng.uniform(0, seconds), kind, rng.randrange(840), rng.uniform(*KINDS[kind].seconds))
        for kind in rng.sample(chosen, count)
    )


async def play(strikes, fleet, journal):
    targets = {"pod": fleet.pods, "sweeper": fleet.sweepers, "postgres": [fleet.server]}
    locks = defaultdict(asyncio.Lock)

    async def strike(at, name, number, seconds):
        kind = KINDS[name]
        target = targets[kind.target][number % len(targets[kind.target])]
        await asyncio.sleep(at)
        async with contextlib.AsyncExitStack() as held:
            for part in kind.parts:
                await held.enter_async_context(locks[target, part])
            pod = target.name if kind.target == "pod" else None
            start = time.time()
            pids = await kind.inflict(target, seconds)
            journal.note("fault", kind=name, pod=pod, start=start, seconds=seconds, pids=pids or [])

    async with asyncio.TaskGroup() as tasks:
        for one in strikes:
            tasks.create_task(strike(*one))
