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


class Claim(Struct):
    offers: list[Offer]
    suspect_allowed: bool


class Request(Struct, omit_defaults=True):
    sidecar: str
    appends: list[Append] = []
    beats: list[Beat] = []
    inspections: list[Inspection] = []
    results: list[Result] = []
    failures: list[Failure] = []
    report: Report | None = None
    promote: list[str] = []  # queues in which to look for delayed jobs that are due
    claim: Claim | None = None


class Claimed(Struct, gc=False):
    worker: str
    queue: str
    id: int
    lease: str
    handler: str
    attempt: int
    stale_timeout: float
    progress: Raw = Raw(b"null")
    chunk_count: int = 0
    priority: int = 0
    timeout: float | None = None
    workflow_id: int | None = None
    trace: dict[str, str] | None = None
    suspect: bool = False
    payload: Raw = Raw()  # it comes in a column of its own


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
    due_in: float | None = None  # seconds until the next delayed job is due
    claimed: list[Claimed] = []


_encode = msgspec.json.Encoder().encode
_decode_reply = msgspec.json.Decoder(Reply).decode
_decode_job = msgspec.json.Decoder(Claimed).decode


async def exchange(session: Session, request: Request) -> Reply:
    rows = await session.query(b"SELECT * FROM queuety_exchange($1)", _encode(request))
    last = rows.ntuples - 1
    reply = _decode_reply(rows.get_value(last, 0) or b"")
    for row in range(last):
        job = _decode_job(rows.get_value(row, 0) or b"")
        job.payload = Raw(rows.get_value(row, 1) or b"")
        reply.claimed.append(job)
    reply.claimed.sort(key=lambda job: (-job.priority, job.id))  # they come in any order
    return reply
