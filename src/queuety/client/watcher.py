"""Serves every waiter and follower of a process from one connection."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Callable
from time import monotonic

import msgspec

from queuety.client.backends import Backend
from queuety.client.following import Cursor, Page
from queuety.errors import NotFound, QueuetyError, Unavailable

log = logging.getLogger("queuety.client")

JOBS_PER_READ = 100
RETRY_INTERVAL = 0.25
# A job's row was locked as we tried to mark it as watched.
MARK_AGAIN_AFTER = 0.01

_decode_pages = msgspec.json.Decoder(list[Page | None]).decode


class Watcher:
    def __init__(self, backend: Callable[[Callable[[str], None]], Backend]) -> None:
        self.backend = backend(self._changed)
        self._waiting: dict[int, dict[asyncio.Future[Page], Cursor]] = {}
        self._stale: dict[int, None] = {}
        self._wakeup = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.reached = False  # once it has been, an outage is waited out
        self._outage = False

    async def next_page(self, cursor: Cursor) -> Page:
        """Waits until there is something past the cursor."""
        news: asyncio.Future[Page] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(cursor.id, {})[news] = cursor
        self._look_at(cursor.id)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        try:
            return await news
        finally:
            del self._waiting[cursor.id][news]
            if not self._waiting[cursor.id]:
                del self._waiting[cursor.id]

    def _changed(self, payload: str) -> None:
        for job_id in [int(payload)] if payload.isdecimal() else list(self._waiting):
            self._look_at(job_id)

    def _look_at(self, job_id: int) -> None:
        if job_id in self._waiting:
            self._stale[job_id] = None
            self._wakeup.set()

    async def _run(self) -> None:
        poll_at = monotonic() + self.backend.poll_interval
        while self._waiting:
            if not self._stale:
                self._wakeup.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(poll_at - monotonic()):
                        await self._wakeup.wait()
            if monotonic() >= poll_at - 0.002:  # notifications can be lost, or not pass a pooler
                poll_at = monotonic() + self.backend.poll_interval
                self._changed("")
            ids = list(itertools.islice(self._stale, JOBS_PER_READ))
            readers: dict[Cursor, list[asyncio.Future[Page]]] = {}
            for job_id in ids:
                del self._stale[job_id]
                for news, cursor in self._waiting.get(job_id, {}).items():
                    readers.setdefault(cursor, []).append(news)
            if readers:
                await self._read(readers)

    async def _read(self, readers: dict[Cursor, list[asyncio.Future[Page]]]) -> None:
        try:
            pages = _decode_pages(await self.backend.watch(msgspec.json.encode(list(readers))))
        except QueuetyError as error:
            if not (self.reached and isinstance(error, Unavailable)):
                for news in itertools.chain(*readers.values()):
                    _settle(news, error)
                return
            if not self._outage:
                log.warning("%s; trying again", error)
            self._outage = True
            await asyncio.sleep(RETRY_INTERVAL)
            self._changed("")
            return

        self.reached, self._outage = True, False
        for (cursor, waiters), page in zip(readers.items(), pages, strict=True):
            if page is None or page.is_news_to(cursor):
                for news in waiters:
                    _settle(news, page or NotFound(f"there is no job or workflow {cursor.id}"))
            elif not page.watched:
                asyncio.get_running_loop().call_later(MARK_AGAIN_AFTER, self._look_at, cursor.id)


def _settle(news: asyncio.Future[Page], outcome: Page | Exception) -> None:
    if news.done():
        return
    if isinstance(outcome, Exception):
        news.set_exception(outcome)
    else:
        news.set_result(outcome)
