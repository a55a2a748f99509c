"""Serves every waiter and follower of a process from one connection."""

import asyncio
import contextlib
import itertools
import logging
import os
import threading
from concurrent.futures import Future
from time import monotonic

import msgspec
import uvloop

from queuety.client.backends import Backend
from queuety.client.following import Cursor, Page
from queuety.errors import NotFound, QueuetyError, Unavailable

log = logging.getLogger("queuety.client")

JOBS_PER_READ = 100
RETRY_INTERVAL = 0.25
# A job's row was locked as we tried to mark it as watched.
MARK_AGAIN_AFTER = 0.01
# However short a timeout, the job is looked at once, if that takes no longer than this.
FIRST_LOOK = 1.0

_decode_pages = msgspec.json.Decoder(list[Page | None]).decode


_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited: list[object] = []


def _running_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = uvloop.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="queuety-watcher", daemon=True).start()
        return _loop


def _forget_in_child() -> None:
    """The parent's loop is kept from being collected, which would close what they share."""
    global _loop, _starting
    _inherited.append(_loop)
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_in_child)


class Watcher:
    """All but its public methods run on one thread, which a process's watchers share."""

    def __init__(self, backend: Backend) -> None:
        self.reached = False  # once it has been, an outage is waited out
        self._backend = backend
        self._watch = backend.watcher(self._changed)
        self._loop = _running_loop()
        self._waiting: dict[int, dict[asyncio.Future[Page], Cursor]] = {}
        self._looked_at: set[asyncio.Future[Page]] = set()
        self._stale: dict[int, None] = {}
        self._wakeup = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._outage = False

    def submit(self, cursor: Cursor, timeout: float | None) -> Future[Page]:
        """Resolves when there is something past the cursor."""
        return asyncio.run_coroutine_threadsafe(self._next_page(cursor, timeout), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._backend.stop_watching(), self._loop)

    async def _next_page(self, cursor: Cursor, timeout: float | None) -> Page:
        news: asyncio.Future[Page] = self._loop.create_future()
        self._waiting.setdefault(cursor.id, {})[news] = cursor
        self._look_at(cursor.id)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        try:
            if timeout is not None:
                patience = monotonic() + FIRST_LOOK
                await asyncio.wait([news], timeout=timeout)
                while not (news.done() or news in self._looked_at) and monotonic() < patience:
                    await asyncio.wait([news], timeout=0.005)
                if not news.done():
                    raise TimeoutError
            return await news
        finally:
            news.cancel()
            self._looked_at.discard(news)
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
        poll_at = monotonic() + self._backend.poll_interval
        while self._waiting:
            if not self._stale:
                self._wakeup.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(poll_at - monotonic()):
                        await self._wakeup.wait()
            if monotonic() >= poll_at - 0.002:  # notifications can be lost, or not pass a pooler
                poll_at = monotonic() + self._backend.poll_interval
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
            pages = _decode_pages(await self._watch(msgspec.json.encode(list(readers))))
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
                continue
            self._looked_at.update(news for news in waiters if not news.done())
            if not page.watched:
                self._loop.call_later(MARK_AGAIN_AFTER, self._look_at, cursor.id)


def _settle(news: asyncio.Future[Page], outcome: Page | Exception) -> None:
    if news.done():
        return
    if isinstance(outcome, Exception):
        news.set_exception(outcome)
    else:
        news.set_result(outcome)
