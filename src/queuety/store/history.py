"""Why a job ran again."""

from datetime import datetime
from typing import Any

import msgspec

from queuety.store.session import Session


class JobEvent(msgspec.Struct, frozen=True):
    """An attempt that ended without completing."""

    cause: str
    charged: bool
    pod: str | None
    heartbeat_data: dict[str, Any] | None
    detail: str
    started_at: datetime
    ended_at: datetime


async def events(session: Session, job_id: int) -> list[JobEvent]:
    return msgspec.json.decode(await session.call("events", b"%d" % job_id), type=list[JobEvent])
