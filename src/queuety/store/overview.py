"""The state of all queues and workers. See `routines/overview.sql`."""

from collections import defaultdict
from functools import cached_property

from msgspec import Struct, field, json

from queuety.store.session import Session

MINUTES = 60


class Ability(Struct, frozen=True):
    queues: list[str]
    handlers: list[str] | None  # None: any


class Worker(Ability, frozen=True):
    """One worker process."""

    name: str
    slots: int


class Pod(Struct, frozen=True):
    name: str | None
    namespace: str | None
    node: str | None
    cluster: str | None
    workers: list[Worker]
    running: int
    report_age: float
    silent: bool  # it still holds jobs, but has stopped reporting

    @property
    def slots(self) -> int:
        return sum(worker.slots for worker in self.workers)


class Workforce(Struct, frozen=True, dict=True):
    pods: list[Pod]
    standby: list[Ability]  # of deployed workers, which may be scaled to zero
    paused: list[str]
    sweep_age: float | None

    @cached_property
    def workers(self) -> list[Worker]:
        return [worker for pod in self.pods if not pod.silent for worker in pod.workers]

    def can_run(self, queue: str, handler: str) -> bool:
        return any(
            queue in one.queues and (one.handlers is None or handler in one.handlers)
            for one in (*self.standby, *self.workers)
        )


class Group(Struct, frozen=True):
    queue: str
    handler: str
    status: str
    scheduled: bool
    jobs: int
    oldest_wait: float


class Movement(Struct, frozen=True):
    queue: str
    kind: str  # "dispatched", or a final status
    minute: int  # the current one is MINUTES - 1
    jobs: int


class Tally(Struct, frozen=True):
    """Its cost grows with the backlog, so it is apart from the workforce, which is cheap."""

    groups: list[Group]
    movements: list[Movement]


class Queue(Struct):
    name: str
    paused: bool = False
    pending: int = 0
    scheduled: int = 0  # of the pending, those that are not due yet
    unclaimable: int = 0  # of the pending, those that no deployed worker can run
    unclaimable_handlers: list[str] = field(default_factory=list)
    processing: int = 0
    buried: int = 0
    completed_last_hour: int = 0
    cancelled_last_hour: int = 0
    oldest_wait: float | None = None
    workers: int = 0
    slots: int = 0

    def count(self, group: Group, claimable: bool) -> None:
        if group.status == "pending":
            self.pending += group.jobs
            if group.scheduled:
                self.scheduled += group.jobs
            else:
                self.oldest_wait = max(self.oldest_wait or 0, group.oldest_wait)
            if not claimable:
                self.unclaimable += group.jobs
                self.unclaimable_handlers = sorted({*self.unclaimable_handlers, group.handler})
        elif group.status == "processing":
            self.processing += group.jobs
        elif group.status == "buried":
            self.buried += group.jobs
        elif group.status == "completed":
            self.completed_last_hour += group.jobs
        else:
            self.cancelled_last_hour += group.jobs


class Trend(Struct, frozen=True):
    """A queue's last hour, a value for each minute."""

    backlog: list[int]  # unfinished jobs at the minute's end
    completed: list[int]
    buried: list[int]


async def tally(session: Session) -> Tally:
    return json.decode(await session.call("tally", b"null"), type=Tally)


async def workforce(session: Session) -> Workforce:
    return json.decode(await session.call("workforce", b"null"), type=Workforce)


def queues(counted: Tally, force: Workforce) -> list[Queue]:
    """Every queue that has jobs, has workers or is paused, by name."""
    names = {group.queue for group in counted.groups}.union(
        force.paused, *(one.queues for one in (*force.standby, *force.workers))
    )
    found = {name: Queue(name, name in force.paused) for name in sorted(names)}
    for group in counted.groups:
        claimable = group.status != "pending" or force.can_run(group.queue, group.handler)
        found[group.queue].count(group, claimable)
    for worker in force.workers:
        for name in set(worker.queues):
            found[name].workers += 1
            found[name].slots += worker.slots
    return list(found.values())


def trends(counted: Tally, listed: list[Queue]) -> dict[str, Trend]:
    """Works each backlog out backwards from its present size, so nothing has to be sampled."""
    series: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * MINUTES)
    for moved in counted.movements:
        series[moved.queue, moved.kind][moved.minute] = moved.jobs
    found = {}
    for queue in listed:
        came, completed, buried, cancelled = (
            series[queue.name, kind] for kind in ("dispatched", "completed", "buried", "cancelled")
        )
        backlog = [queue.pending + queue.processing] * MINUTES
        for minute in range(MINUTES - 1, 0, -1):
            went = completed[minute] + buried[minute] + cancelled[minute]
            backlog[minute - 1] = backlog[minute] - came[minute] + went
        found[queue.name] = Trend(backlog, completed, buried)
    return found
