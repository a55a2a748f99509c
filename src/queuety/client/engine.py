"""The thread on which a process's clients talk to the store."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import msgspec
import uvloop

from queuety.client.backends import Backend, Direct, Relayed
from queuety.client.following import Cursor, Page
from queuety.client.watcher import Watcher
from queuety.errors import ConfigurationError, NotFound

T = TypeVar("T")

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited: list[object] = []


def _running_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = uvloop.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="queuety-client", daemon=True).start()
        return _loop


def _forget_in_child() -> None:
    """The parent's loop is kept from being collected, which would close what they share."""
    global _loop, _starting
    _inherited.append(_loop)
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_in_child)


class Engine:
    """One app's connections in one process. They open on first use."""

    def __init__(self, dsn: str | None) -> None:
        self._pid = os.getpid()
        self._watcher = Watcher(_choose_backend(dsn))
        self._loop = _running_loop()

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    def call(self, routine: str, request: bytes) -> Future[bytes]:
        return self._submit(self._call(routine, request))

    def next_page(self, cursor: Cursor, timeout: float | None = None) -> Future[Page]:
        return self._submit(self._next_page(cursor, timeout))

    def close(self) -> Future[None] | None:
        return None if self.inherited else self._submit(self._watcher.backend.close())

    def _submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _call(self, routine: str, request: bytes) -> bytes:
        answer = await self._watcher.backend.call(routine, request)
        self._watcher.reached = True
        return answer

    async def _next_page(self, cursor: Cursor, timeout: float | None) -> Page:
        try:
            async with asyncio.timeout(timeout):
                return await self._watcher.next_page(cursor)
        except TimeoutError:
            pass
        # However short the timeout, a job that has ended is found.
        late = TimeoutError(f"job {cursor.id} did not end within {timeout:g} s")
        try:
            answer = await asyncio.wait_for(self._call("page", msgspec.json.encode(cursor)), 1)
        except (TimeoutError, ConnectionError) as error:
            raise late from error
        page: Page | None = msgspec.json.decode(answer, type=Page | None)
        if page is None:
            raise NotFound(f"there is no job or workflow {cursor.id}")
        if not page.is_last:
            raise late
        return page


def _choose_backend(dsn: str | None) -> Callable[[Callable[[str], None]], Backend]:
    if dsn := dsn or os.environ.get("QUEUETY_DATABASE_URL", "").strip():
        return partial(Direct, dsn)
    if socket := os.environ.get("QUEUETY_SOCKET", "").strip():
        return lambda _on_change: Relayed(socket)
    raise ConfigurationError(
        "no database to talk to: pass Queuety(dsn), or set QUEUETY_DATABASE_URL "
        "(or QUEUETY_SOCKET, beside a sidecar)"
    )
