"""Retries, cancels and deletes jobs in bulk. See `routines/steering.sql`."""

from collections.abc import AsyncIterator, Sequence
from typing import Literal

from msgspec import Struct, json

from queuety.store.listing import Filter
from queuety.store.session import Session

Action = Literal["retry", "cancel", "delete"]

_BATCH = 500


class Refusal(Struct, frozen=True):
    id: int
    reason: str


class Batch(Struct, frozen=True):
    changed: list[int]
    refused: list[Refusal]
    taken: int


async def steer(
    session: Session, action: Action, ids: Sequence[int], still: Filter | None = None
) -> AsyncIterator[Batch]:
    """Yields each batch once it is committed. Jobs that do not `still` match are passed over."""
    start = 0
    while some := ids[start : start + _BATCH]:
        request = json.encode({"action": action, "ids": some, "filter": still})
        batch = json.decode(await session.call("steer", request), type=Batch)
        start += batch.taken
        yield batch


async def set_paused(session: Session, queue: str, paused: bool) -> None:
    await session.call("pause" if paused else "resume", json.encode(queue))


async def retention(session: Session, seconds: float | None = None) -> float:
    """How long completed and cancelled jobs are kept, after setting it to `seconds` if given."""
    return json.decode(await session.call("retention", json.encode(seconds)), type=float)
