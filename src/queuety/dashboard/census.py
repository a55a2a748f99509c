"""Keeps counting off the path of a page, since it takes as long as the backlog is deep."""

import asyncio
from time import monotonic

from queuety.errors import QueuetyError
from queuety.store import overview
from queuety.store.session import Session

PATIENCE = 0.05
# After a count, the database is left alone for this many times as long as it took.
REST = 9
LONGEST_REST = 30.0


class Census:
    """It counts only while someone looks. A shallow backlog is counted for every page."""

    def __init__(self, session: Session) -> None:
        self.tally: overview.Tally | None = None  # None until the first count is in
        self.problem: str | None = None  # why the last count failed
        self._session = session
        self._counted_at = self._due_at = 0.0
        self._counting: asyncio.Task[None] | None = None

    @property
    def age(self) -> float:
        return monotonic() - self._counted_at

    async def refresh(self) -> None:
        """Starts a count if one is due, and waits for it only briefly."""
        if self._counting is None and monotonic() >= self._due_at:
            self._counting = asyncio.create_task(self._count())
            await asyncio.wait([self._counting], timeout=PATIENCE)

    async def _count(self) -> None:
        start = monotonic()
        try:
            self.tally = await overview.tally(self._session)
            self._counted_at, self.problem = start, None
        except QueuetyError as error:
            self.problem = str(error)
        finally:
            took = monotonic() - start
            self._due_at = monotonic() + (min(took * REST, LONGEST_REST) if took > PATIENCE else 0)
            self._counting = None
