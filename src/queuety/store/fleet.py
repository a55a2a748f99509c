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


class OomKill(Struct, frozen=True):
    pod_uid: str
    killed_at: datetime  # on the node's clock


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
