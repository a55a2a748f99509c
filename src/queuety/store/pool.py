"""A few sessions, shared by any number of threads and event loops."""

import threading
from collections import deque
from concurrent.futures import Future

from queuety.store import schema
from queuety.store.session import DEADLINE, NotSent, Session
from queuety.waiting import Waiter

SIZE = 4
PATIENCE = 3 * DEADLINE


class Pool:
    def __init__(self, dsn: str) -> None:
        self._lock = threading.Lock()
        self._idle = [Session(lambda: dsn) for _ in range(SIZE)]
        self._queue: deque[Future[Session]] = deque()
        self._schema_checked = False

    async def call(self, routine: str, request: bytes, waiter: Waiter) -> bytes:
        session = await self._take(waiter)
        try:
            if not self._schema_checked:
                await schema.check(session, waiter)
                self._schema_checked = True
            return await session.call(routine, request, waiter)
        finally:
            self._give(session)

    def disconnect(self) -> None:
        with self._lock:
            for session in self._idle:
                session.disconnect()

    async def _take(self, waiter: Waiter) -> Session:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            turn: Future[Session] = Future()
            self._queue.append(turn)
        try:
            return await waiter.result(turn, PATIENCE)
        except BaseException as error:
            if not turn.cancel():  # its turn came just as it gave up
                self._give(turn.result())
            if isinstance(error, TimeoutError):
                raise NotSent(
                    f"no connection to PostgreSQL came free in {PATIENCE:.0f} s"
                ) from None
            raise

    def _give(self, session: Session) -> None:
        with self._lock:
            while self._queue:
                if (turn := self._queue.popleft()).set_running_or_notify_cancel():
                    turn.set_result(session)
                    return
            self._idle.append(session)
