"""Keeps one loop running for each QueuetyWorker."""

import asyncio

from queuety_operator.kube.secrets import Secrets
from queuety_operator.loops.context import Context
from queuety_operator.loops.database import Databases
from queuety_operator.loops.metrics import Metrics
from queuety_operator.loops.tenant import Tenant
from queuety_operator.loops.worker import WorkerLoop
from queuety_operator.model.meta import Key


async def lead(context: Context, metrics: Metrics) -> None:
    cache, secrets = context.cache, Secrets(context.api)
    tenants: dict[Key, Tenant] = {}

    async def follow(key: Key) -> None:
        try:
            await WorkerLoop(context, tenants[key], secrets, databases).run()
        finally:
            del tenants[key]

    def changed(key: Key) -> None:
        if key not in tenants and (worker := cache.workers.one(key)):
            tenants[key] = Tenant(worker)
            group.create_task(follow(key))
        if tenant := tenants.get(key):
            tenant.note_oom_kills(cache.pods.all(key))
            tenant.wake.set()

    async with asyncio.TaskGroup() as group:
        databases = Databases(context, group)
        cache.listeners.append(changed)
        metrics.leading, metrics.tenants = True, tenants
        try:
            for key in cache.workers:
                changed(key)
            await asyncio.Future()
        finally:
            cache.listeners.remove(changed)
            metrics.leading, metrics.tenants = False, {}
