"""Asks the API server about one database's silent sidecars, apart from its sweeps."""

import asyncio
import logging
import time
from dataclasses import dataclass

from queuety.store.sweep import Evidence, SilentSidecar
from queuety_operator.kube import events
from queuety_operator.kube.api import LEASES, PODS, ApiError
from queuety_operator.loops.context import Context, pause
from queuety_operator.loops.tenant import Tenant
from queuety_operator.model.lease import Lease
from queuety_operator.model.meta import Key
from queuety_operator.plan.evidence import judge
from queuety_operator.plan.status import Notice

log = logging.getLogger("queuety.operator")

_NODE_LEASES = "kube-node-lease"
_ROUND_SECONDS = 0.5
# The scheduler goes on using a lost node until it is tainted, some 50 s after its last sign.
_CLEAR_AGAIN_SECONDS = 3
_TAINTED_SECONDS = 90


@dataclass
class _LostNode:
    lease: Lease
    since: float
    cleared_at: float = -_CLEAR_AGAIN_SECONDS


class Inquiry:
    """Every verdict rests on a fresh read. While the API server is away there is none."""

    def __init__(self, context: Context, tenants: set[Tenant], sweep_now: asyncio.Event) -> None:
        self._context, self._tenants, self._sweep_now = context, tenants, sweep_now
        self._silent: list[SilentSidecar] = []
        self._evidence: list[Evidence] = []
        self._lost: dict[str, _LostNode] = {}
        self._wake = asyncio.Event()

    def look_into(self, silent: list[SilentSidecar]) -> None:
        self._silent = silent
        if silent or self._lost:
            self._wake.set()

    def take_evidence(self) -> list[Evidence]:
        evidence, self._evidence = self._evidence, []
        return evidence

    async def run(self) -> None:
        while True:
            await pause(self._wake, _CLEAR_AGAIN_SECONDS)
            silent, self._silent = self._silent, []
            with self._context.health.step("an inquiry", 60 + 10 * len(silent)):
                steps = [*map(self._judge, silent), *map(self._clear, list(self._lost))]
                for outcome in await asyncio.gather(*steps, return_exceptions=True):
                    if outcome:
                        log.warning("cannot look into a silent sidecar: %s", outcome)
            # With many sidecars silent at once, ask about some 50 a second.
            await asyncio.sleep(min(max(_ROUND_SECONDS, len(silent) / 50), 5))

    async def _judge(self, sidecar: SilentSidecar) -> None:
        context = self._context
        if not (sidecar.pod and sidecar.namespace and context.settings.serves(sidecar.namespace)):
            return
        pod = await context.urgent_api.get(PODS, Key(sidecar.namespace, sidecar.pod))
        lease = await self._node_lease(pod.spec.node_name) if pod and pod.spec.node_name else None
        evidence = judge(sidecar, pod, lease, context.api_steady_seconds())
        self._evidence += evidence
        verdicts = {each.verdict for each in evidence}
        if verdicts - {"alive"}:
            self._sweep_now.set()
        if lease and "node_lost" in verdicts and lease.key.name not in self._lost:
            self._lost[lease.key.name] = _LostNode(lease, time.monotonic())

    async def _node_lease(self, node: str) -> Lease | None:
        try:
            return await self._context.urgent_api.get(LEASES, Key(_NODE_LEASES, node))
        except ApiError as error:
            if error.status == 403:  # installed without the right to read them
                return None
            raise

    async def _clear(self, node: str) -> None:
        """Deletes this database's pods on a lost node, so that their replacements start now.

        A pod that holds a job stays: either its sidecar reports, or the sweep has yet to agree.
        """
        context, lost, now = self._context, self._lost[node], time.monotonic()
        if now - lost.cleared_at < _CLEAR_AGAIN_SECONDS:
            return
        if now - lost.since > _TAINTED_SECONDS or await self._node_lease(node) != lost.lease:
            del self._lost[node]
            return
        for tenant in list(self._tenants):
            for pod in context.cache.pods.all(tenant.worker.key):
                if pod.active and pod.spec.node_name == node and tenant.is_idle(pod):
                    lost.cleared_at = now
                    await context.urgent_api.delete(PODS, pod)
                    message = f"deleted pod {pod.metadata.name}: node {node} is silent"
                    notice = Notice("Warning", "NodeLost", message)
                    await events.post(context.urgent_api, tenant.worker, notice)
