"""The shapes of a sidecar's round trip. See `routines/exchange.sql`."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from queuety.store.session import Session


class Beat(Struct, omit_defaults=True, gc=False):
    id: int
    lease: str
    progress: Raw | None = None
    age: float = 0


class Append(Struct, gc=False):
    id: int
    lease: str
    index: int
    chunks: list[str]
    restart: bool


class Inspection(Struct, gc=False):
    id: int
    lease: str
    stack: str
    bystander: bool


class Result(Struct, gc=False):
    id: int
    lease: str
    result: Raw


class Failure(Struct, omit_defaults=True, gc=False):
    id: int
    lease: str
    cause: str
    message: str
    detail: str | None = None
    delay: float | None = None
    bury: bool = False
    shared: bool = False  # other jobs died in the same crash


class Place(Struct, frozen=True):
    """Where a sidecar runs."""

    pod: str
    cluster: str | None = None
    namespace: str | None = None
    pod_uid: str | None = None
    node: str | None = None
    revision: str | None = None


class Capacity(Struct):
    name: str
    slots: int
    queues: list[str]
    handlers: list[str] | None


class Announcement(Struct):
    queues: list[str]
    handlers: list[str] | None


class Report(Struct, omit_defaults=True):
    place: Place
    clock: float
    caught_up: bool  # with this exchange, every beat that the pod made before `as_of` is stored
    known: dict[str, int]  # lease: job id
    workers: list[Capacity]
    as_of: float | None = None  # on the database's clock
    delayed: list[str] = []  # except those of these leases
    announcement: Announcement | None = None


class Offer(Struct, omit_defaults=True):
    worker: str
    count: int
    queues: list[str]
    lanes: Raw | None = None  # [{handler, **settings}]
    defaults: dict[str, Any] | None = None  # the settings of a worker that takes any handler


class Claim(Struct, omit_defaults=True):
    offers: list[Offer]
    suspect_allowed: bool
    promote: bool = False  # also look for delayed jobs that are due


class Request(Struct, omit_defaults=True):
    sidecar: str
    appends: list[Append] = []
    beats: list[Beat] = []
    inspections: list[Inspection] = []
    results: list[Result] = []
    failures: list[Failure] = []
    report: Report | None = None
    claim: Claim | None = None


class Claimed(Struct, gc=False):
    id: int
    lease: str
    handler: str
    attempt: int
    progress: Raw
    chunk_count: int
    stale_timeout: float
    timeout: float | None = None
    workflow_id: int | None = None
    trace: dict[str, str] | None = None
    suspect: bool = False
    payload: Raw = Raw()  # it comes in a row of its own


class Batch(Struct):
    worker: str
    queue: str
    jobs: list[Claimed]


class ClaimReply(Struct):
    batches: list[Batch]
    again_in: float | None = None  # seconds until more jobs are due


class Lost(Struct):
    lease: str
    cause: str


class Held(Struct):
    """A lease that the database has for this sidecar."""

    id: int
    lease: str
    handler: str
    worker: str
    suspect: bool
    stale_timeout: float
    timeout: float | None
    age: float
    silence: float
    progress: Raw


class ReportReply(Struct):
    now: float  # the database's clock
    lost: list[Lost]
    unknown: list[Held]
    sweep_due: bool
    since_sweep: float | None


class Reply(Struct):
    missed: dict[str, str]  # lease: its fate, which is "held" if only a row lock was in the way
    report: ReportReply | None = None
    claim: ClaimReply | None = None


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Reply).decode


async def exchange(session: Session, request: Request) -> Reply:
    rows = await session.query(b"SELECT * FROM queuety_exchange($1)", _encode(request))
    reply = _decode(rows.get_value(0, 0) or b"")
    if reply.claim:
        jobs = (job for batch in reply.claim.batches for job in batch.jobs)
        for row, job in enumerate(jobs, 1):
            job.payload = Raw(rows.get_value(row, 1) or b"")
    return reply
