"""One app's connections in one process. They open on first use."""

import os
import threading
from typing import TYPE_CHECKING

from queuety.client import backends
from queuety.client.following import Cursor, Page
from queuety.waiting import Waiter

if TYPE_CHECKING:
    from queuety.client.watcher import Watcher


class Engine:
    def __init__(self, dsn: str | None) -> None:
        self._pid = os.getpid()
        self._backend = backends.choose(dsn)
        self._watcher: Watcher | None = None
        self._starting = threading.Lock()
        self._reached = False

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    async def call(self, routine: str, request: bytes, waiter: Waiter) -> bytes:
        answer = await self._backend.call(routine, request, waiter)
        self._reached = True
        return answer

    async def next_page(self, cursor: Cursor, waiter: Waiter, timeout: float | None = None) -> Page:
        with self._starting:
            if self._watcher is None:
                from queuety.client.watcher import Watcher

                self._watcher = Watcher(self._backend)
        self._watcher.reached |= self._reached
        try:
            return await waiter.result(self._watcher.submit(cursor, timeout))
        except TimeoutError:
            raise TimeoutError(f"job {cursor.id} did not end within {timeout:g} s") from None

    def close(self) -> None:
        if not self.inherited:
            self._backend.disconnect()
            if self._watcher is not None:
                self._watcher.close()
