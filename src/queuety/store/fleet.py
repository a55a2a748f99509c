"""What an operator asks about the pods that it runs. See `routines/fleet.sql`."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, json

from queuety.store.session import Session


class Fleet(Struct, frozen=True):
    """The pods of one QueuetyWorker."""

    revision: str | None
    queues: tuple[str, ...]
    most: int = 0  # how many due jobs are worth counting


class Activity(Struct, frozen=True):
    """A pod that runs jobs, or finished one within the last second."""

    running: int
    longest: float  # seconds that its oldest running attempt has lasted


class Survey(Struct, frozen=True):
    due: list[int]  # claimable jobs, for each fleet in turn
    pods: dict[str, Activity]  # by UID


class Counts(Struct, frozen=True):
    pending: int = 0
    processing: int = 0
    unclaimable: int = 0
    buried: int = 0
    due: int = 0  # of the pending ones
    oldest_wait: float = 0  # seconds, among the due jobs that some worker may claim


class OomKill(Struct, frozen=True):
    pod_uid: str
    killed_at: datetime  # on the node's clock


class Requeue(Struct, frozen=True):
    lease: str
    job_id: int
    handler: str
    pod: str | None
    charged: bool
    buried: bool
    head: str  # the start of the attempt's detail
    tail: str  # and its end


class RequeueGroup(Struct, frozen=True):
    revision: str
    cause: str
    count: int
    first: list[Requeue]


class _Requeues(Struct):
    until: int
    groups: list[RequeueGroup]


async def survey(session: Session, cluster: str, fleets: Sequence[Fleet]) -> Survey:
    request = json.encode({"cluster": cluster, "fleets": fleets})
    return json.decode(await session.call("survey", request), type=Survey)


async def census(session: Session, fleets: Sequence[Fleet]) -> dict[str, Counts]:
    """Counts the jobs in the fleets' queues. Empty queues are left out."""
    request = json.encode({"fleets": fleets})
    return json.decode(await session.call("census", request), type=dict[str, Counts])


async def refine_crashes(session: Session, kills: Sequence[OomKill]) -> int:
    """Turns `crashed` into `oom_killed` where a kill explains it. Returns for how many attempts."""
    return json.decode(await session.call("refine_crashes", json.encode(kills)), type=int)


async def requeues(
    session: Session, cluster: str, after: int | None
) -> tuple[int, list[RequeueGroup]]:
    """Returns the next call's `after`, and what ended since this one's."""
    request = json.encode({"cluster": cluster, "after": after})
    answer = json.decode(await session.call("requeues", request), type=_Requeues)
    return answer.until, answer.groups
