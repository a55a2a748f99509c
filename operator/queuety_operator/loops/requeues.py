"""Turns a database's ended attempts into Events and counters, whoever ended them."""

import time

from queuety.store import fleet
from queuety.store.session import Session
from queuety_operator.kube import events
from queuety_operator.loops.context import Context
from queuety_operator.loops.tenant import Tenant
from queuety_operator.plan.pod import owner_of
from queuety_operator.plan.requeues import CAUSES, notice


class Requeues:
    def __init__(self, context: Context, tenants: set[Tenant]) -> None:
        self._context, self._tenants = context, tenants
        self._after: int | None = None

    async def announce(self, session: Session) -> None:
        self._after, groups = await fleet.requeues(session, self._context.cluster, self._after)
        tenants = {tenant.worker.key: tenant for tenant in self._tenants}
        for group in groups:
            tenant = tenants.get(owner_of(group.revision))
            if tenant is None or group.cause not in CAUSES:
                continue
            tenant.requeues[group.cause] += group.count
            allowance = tenant.allowances[group.cause]
            chosen = group.first[: allowance.spend(len(group.first), time.monotonic())]
            allowance.skipped += group.count - len(chosen)
            for requeue in chosen:
                told, allowance.skipped = notice(group.cause, requeue, allowance.skipped), 0
                # Named after the attempt, so that a new leader repeats none.
                await events.post(self._context.api, tenant.worker, told, once=requeue.lease)
