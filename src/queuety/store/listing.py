"""Finds jobs and workflows. See `routines/listing.sql`."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from msgspec import Raw, Struct, json

from queuety.store import history
from queuety.store.session import Session

_IDS_PER_SEARCH = 10_000
_ROWS_PER_READ = 1000


class Filter(Struct, frozen=True, omit_defaults=True):
    statuses: tuple[str, ...] = ()
    queue: str | None = None
    handler: str | None = None
    error: str | None = None  # a part of the error message, in any case
    older_than: float | None = None  # seconds since it finished, or else since its dispatch


class Found(Struct, frozen=True):
    ids: list[int]
    next: int | None  # the `before` that goes on from here; None at the end


class Running(Struct, frozen=True):
    jobs: list[history.Summary]
    total: int


class Flow(Struct, frozen=True):
    """A workflow."""

    id: int
    name: str
    status: str
    steps: list[str]
    step: int
    job_ids: list[int]  # of the steps so far
    error_message: str | None
    age: float
    state: dict[str, Any] | None  # None in a list


class _Rows(Struct):
    rows: list[Raw]
    taken: int


async def find(session: Session, wanted: Filter, limit: int, before: int | None = None) -> Found:
    """One brief search, newest first. It may come back short of `limit` before the end."""
    request = json.encode({"filter": wanted, "limit": limit, "before": before})
    return json.decode(await session.call("find", request), type=Found)


async def find_all(session: Session, wanted: Filter, limit: int | None = None) -> Found:
    """Searches until it has `limit` jobs and knows whether there are more."""
    ids: list[int] = []
    before = None
    while True:
        missing = _IDS_PER_SEARCH if limit is None else min(limit + 1 - len(ids), _IDS_PER_SEARCH)
        found = await find(session, wanted, missing, before)
        ids += found.ids
        if limit is not None and len(ids) > limit:
            return Found(ids[:limit], ids[limit - 1])
        if (before := found.next) is None:
            return Found(ids, None)


async def rows(session: Session, ids: Sequence[int]) -> AsyncIterator[Raw]:
    """Each job's public columns as a JSON object, a few megabytes at a time."""
    start = 0
    while batch := ids[start : start + _ROWS_PER_READ]:
        page = json.decode(await session.call("rows", json.encode(batch)), type=_Rows)
        start += page.taken
        for row in page.rows:
            yield row


async def running(session: Session, wanted: Filter, limit: int) -> Running:
    """Jobs that are halfway to their stale timeout come first, then the oldest."""
    request = json.encode({"filter": wanted, "limit": limit})
    found = json.decode(await session.call("running", request))
    return Running(await history.summaries(session, found["ids"]), found["total"])


async def workflows(
    session: Session, status: str | None, limit: int, before: int | None = None
) -> list[Flow]:
    return await _workflows(session, status=status, limit=limit, before=before)


async def workflow(session: Session, id: int, *, whole: bool) -> Flow | None:
    return next(iter(await _workflows(session, id=id, whole=whole)), None)


async def _workflows(session: Session, **request: object) -> list[Flow]:
    return json.decode(await session.call("list_workflows", json.encode(request)), type=list[Flow])
