"""Keeps one loop running for each QueuetyWorker."""

import asyncio

from queuety_operator.kube.secrets import Secrets
from queuety_operator.loops.context import Context
from queuety_operator.loops.database import Databases
from queuety_operator.loops.worker import WorkerLoop
from queuety_operator.model.meta import Key


async def lead(context: Context) -> None:
    cache, secrets = context.cache, Secrets(context.api)
    loops: dict[Key, WorkerLoop] = {}

    async def follow(key: Key) -> None:
        try:
            await loops[key].run()
        finally:
            del loops[key]

    def changed(key: Key) -> None:
        if key in loops:
            loops[key].notice_change()
        elif worker := cache.workers.one(key):
            loops[key] = WorkerLoop(context, worker, secrets, databases)
            group.create_task(follow(key))

    async with asyncio.TaskGroup() as group:
        databases = Databases(context, group)
        cache.listeners.append(changed)
        try:
            for key in cache.workers:
                changed(key)
            await asyncio.Future()
        finally:
            cache.listeners.remove(changed)
