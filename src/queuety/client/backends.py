"""The two ways to reach the store's routines: directly, or through the pod's sidecar."""

import asyncio
from collections.abc import Callable
from typing import Protocol, cast

from msgspec import Raw

from queuety import protocol as p
from queuety.errors import InvalidValue, Unavailable
from queuety.pod import guest

POOL_SIZE = 4
SIDECAR_PATIENCE = 30.0
RELAY_DEADLINE = 90.0


class Backend(Protocol):
    poll_interval: float

    async def call(self, routine: str, request: bytes) -> bytes: ...

    async def watch(self, request: bytes) -> bytes: ...

    async def close(self) -> None: ...


class Direct:
    """A small pool, and one more connection that listens for all waiters and followers."""

    poll_interval = 0.5

    def __init__(self, dsn: str, on_change: Callable[[str], None]) -> None:
        from queuety.store import schema  # psycopg stays out of worker containers' memory
        from queuety.store.session import Session

        self._check_schema = schema.check
        self._checked = False
        self._listener = Session(lambda: dsn, listen={"queuety_change": on_change})
        self._sessions = [Session(lambda: dsn) for _ in range(POOL_SIZE)]
        self._idle = list(self._sessions)
        self._vacancies = asyncio.Semaphore(POOL_SIZE)

    async def call(self, routine: str, request: bytes) -> bytes:
        async with self._vacancies:
            session = self._idle.pop()
            try:
                if not self._checked:
                    await self._check_schema(session)
                    self._checked = True
                return await session.call(routine, request)
            finally:
                self._idle.append(session)

    async def watch(self, request: bytes) -> bytes:
        return await self._listener.call("watch", request)

    async def close(self) -> None:
        for session in (self._listener, *self._sessions):
            await session.close()


class Relayed:
    poll_interval = 0.1

    def __init__(self, socket: str) -> None:
        self._socket = socket
        self._patience = guest.CONNECT_TIMEOUT

    async def call(self, routine: str, request: bytes) -> bytes:
        if len(request) > p.MAX_LINE_BYTES - 1024:
            raise InvalidValue("one call through the sidecar holds at most 16 MiB; split it")
        link = guest.shared_link(self._socket)
        if not link.channel.connected:
            await asyncio.to_thread(link.wait_until_connected, self._patience)
        self._patience = SIDECAR_PATIENCE  # it was there once, so it is only restarting
        name = cast(p.Routine, routine)
        number, answer = link.request(lambda number: p.Call(number, name, Raw(request)))
        try:
            return bytes(await asyncio.wait_for(asyncio.wrap_future(answer), RELAY_DEADLINE))
        except TimeoutError:
            raise Unavailable(f"the sidecar gave no answer in {RELAY_DEADLINE:.0f} s") from None
        finally:
            link.withdraw(number)

    async def watch(self, request: bytes) -> bytes:
        return await self.call("watch", request)

    async def close(self) -> None:
        """The link is the process's, not ours."""
