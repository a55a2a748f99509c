"""One pass of dead-job detection and retention, for operators, sidecars and `queuety recover`."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal

import msgspec

from queuety.store import schema
from queuety.store.session import Session

log = logging.getLogger("queuety.sweep")


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    """What an operator knows about the pod of a silent sidecar."""

    sidecar: str
    seen_at: datetime  # the report that was judged; a newer one voids the verdict
    verdict: Literal["alive", "pod_lost", "node_lost"]
    charged: bool = False
    claimed_before: datetime | None = None  # on the node's clock; spares later claims
    detail: str = ""


class SilentSidecar(msgspec.Struct, frozen=True):
    id: str
    namespace: str | None
    pod: str | None
    pod_uid: str | None
    node: str | None
    seen_at: datetime
    silent_seconds: float
    clock_offset: float  # the database's clock minus the node's, in seconds


class Requeue(msgspec.Struct, frozen=True):
    job_id: int
    handler: str
    queue: str
    status: Literal["pending", "buried"]
    cause: str
    message: str
    pod: str | None


class Sweep(msgspec.Struct, frozen=True):
    requeued: list[Requeue]
    silent: list[SilentSidecar]  # those of the given cluster that hold jobs
    more: bool  # the batch was full
    grace: float  # seconds that sidecars still have to report after an outage
    excused: bool  # some job is spared only by that grace
    retention_error: str | None


async def sweep(
    session: Session, cluster: str | None = None, evidence: Sequence[Evidence] = ()
) -> Sweep:
    request = msgspec.json.encode({"cluster": cluster, "evidence": evidence})
    outcome = msgspec.json.decode(await session.call("sweep", request), type=Sweep)
    if outcome.retention_error:
        log.warning("old jobs cannot be deleted: %s", outcome.retention_error)
    for job in outcome.requeued:
        log.warning(
            "the attempt ended, and the job is %s: %s",
            *(job.status, job.message),
            extra={"job_id": job.job_id, "pod": job.pod, "cause": job.cause},
        )
    return outcome


async def recover(session: Session, on_wait: Callable[[float], None]) -> list[Requeue]:
    """Sweeps until nothing is left. After an outage, that means sitting out the grace."""
    await schema.check(session)
    requeued: list[Requeue] = []
    waited = False
    while True:
        outcome = await sweep(session)
        requeued += outcome.requeued
        if outcome.more:
            continue
        if not outcome.excused:
            return requeued
        if not waited:
            waited = True
            on_wait(outcome.grace)
        await asyncio.sleep(0.5)
