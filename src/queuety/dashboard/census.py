"""Keeps counting off the path of a page, since it takes as long as the backlog is deep."""

import asyncio
from time import monotonic

from queuety.errors import QueuetyError
from queuety.store import overview
from queuety.store.session import Session

PATIENCE = 0.05
# After a count, the database is left alone for this many times as long as it took.
REST = 9


class Census:
    """It counts only while someone looks. A shallow backlog is counted for every page."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tally: overview.Tally | None = None
        self._problem: QueuetyError | None = None
        self._counted_at = self._due_at = 0.0
        self._counting: asyncio.Task[None] | None = None

    async def read(self) -> tuple[overview.Tally | None, float]:
        """The latest tally, which is None until the first is in, and its age."""
        if self._counting is None and monotonic() >= self._due_at:
            self._counting = asyncio.create_task(self._count())
            await asyncio.wait([self._counting], timeout=PATIENCE)
        elif self._counting is not None and self._tally is None:
            await asyncio.wait([self._counting], timeout=PATIENCE)
        if self._problem is not None and self._tally is None:
            raise self._problem.with_traceback(None)
        return self._tally, monotonic() - self._counted_at

    async def _count(self) -> None:
        start = monotonic()
        try:
            self._tally, self._problem = await overview.tally(self._session), None
            self._counted_at, took = start, monotonic() - start
            self._due_at = monotonic() + (took * REST if took > PATIENCE else 0)
        except QueuetyError as error:
            self._problem = error
        finally:
            self._counting = None
