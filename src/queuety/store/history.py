"""How far along a job is, and why it ran again. See `routines/history.sql`.

An age is in seconds, on the database's clock.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct, json

from queuety.store.session import Session

Progress = dict[str, Any] | None

_BATCH = 1000


class JobEvent(Struct, frozen=True):
    """An attempt that ended without completing."""

    number: int  # from 1, charged or not
    cause: str
    charged: bool
    pod: str | None
    heartbeat_data: Progress
    detail: str
    started_at: datetime
    ended_at: datetime


class Summary(Struct, frozen=True):
    """A job as a list shows it: without its payload, and with large values cut."""

    id: int
    queue: str
    handler: str
    status: str
    attempts: int
    max_attempts: int | None
    workflow_id: int | None
    pod: str | None  # of the latest attempt
    heartbeat_data: Progress
    resumed_from: Progress  # what the running attempt inherited
    chunk_count: int
    error_message: str | None
    last_cause: str | None
    stale_timeout: float | None
    started_at: datetime | None
    age: float
    available_age: float  # negative until the job is due
    start_age: float | None
    beat_age: float | None
    progress_age: float | None
    finish_age: float | None

    @property
    def running(self) -> bool:
        return self.status == "processing"

    @property
    def silence(self) -> float:
        """The share of its stale timeout that a running job has used up."""
        return (self.beat_age or 0) / self.stale_timeout if self.stale_timeout else 0


class Story(Summary, frozen=True):
    priority: int
    unique_key: str | None
    timeout: float | None
    created_at: datetime
    available_at: datetime
    reserved_at: datetime | None
    finished_at: datetime | None
    payload: dict[str, Any]
    result: Any
    stack: str | None  # where a silent handler stands
    ended_attempts: list[JobEvent]


async def events(session: Session, job_id: int) -> list[JobEvent]:
    return json.decode(await session.call("events", b"%d" % job_id), type=list[JobEvent])


async def summaries(session: Session, ids: Sequence[int]) -> list[Summary]:
    """Leaves out the jobs that do not exist."""
    found: list[Summary] = []
    for start in range(0, len(ids), _BATCH):
        answer = await session.call("summaries", json.encode(ids[start : start + _BATCH]))
        found += json.decode(answer, type=list[Summary])
    return found


async def story(session: Session, job_id: int, *, whole: bool) -> Story | None:
    """Unless it is `whole`, large values and all but the latest ended attempts are left out."""
    answer = await session.call("story", json.encode({"id": job_id, "whole": whole}))
    found: Story | None = json.decode(answer, type=Story | None)
    return found
