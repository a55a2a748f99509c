"""The two ways to reach the store's routines: directly, or through the pod's sidecar."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Protocol, cast

from msgspec import Raw

from queuety import protocol as p
from queuety.errors import ConfigurationError, InvalidValue, Unavailable
from queuety.pod import guest
from queuety.waiting import BLOCKING, ON_LOOP, Waiter

SIDECAR_PATIENCE = 30.0
RELAY_DEADLINE = 90.0

Watch = Callable[[bytes], Awaitable[bytes]]


class Backend(Protocol):
    poll_interval: float

    async def call(self, routine: str, request: bytes, waiter: Waiter) -> bytes: ...

    def watcher(self, on_change: Callable[[str], None]) -> Watch:
        """What calls the `watch` routine, for one event loop."""

    def disconnect(self) -> None:
        """Closes the idle connections that calls use."""

    async def stop_watching(self) -> None: ...


def choose(dsn: str | None) -> Backend:
    if dsn := dsn or os.environ.get("QUEUETY_DATABASE_URL", "").strip():
        return Direct(dsn)
    if socket := os.environ.get("QUEUETY_SOCKET", "").strip():
        return Relayed(socket)
    raise ConfigurationError(
        "no database to talk to: pass Queuety(dsn), or set QUEUETY_DATABASE_URL "
        "(or QUEUETY_SOCKET, beside a sidecar)"
    )


class Direct:
    poll_interval = 0.5

    def __init__(self, dsn: str) -> None:
        from queuety.store.pool import Pool  # psycopg stays out of worker containers' memory

        self._dsn = dsn
        # One for each kind of caller. A blocking call on an event loop's thread would otherwise
        # wait forever for the connections of that loop's tasks.
        self._pools = {BLOCKING: Pool(dsn), ON_LOOP: Pool(dsn)}

    async def call(self, routine: str, request: bytes, waiter: Waiter) -> bytes:
        return await self._pools[waiter].call(routine, request, waiter)

    def watcher(self, on_change: Callable[[str], None]) -> Watch:
        from queuety.store.session import Session

        self._listener = Session(lambda: self._dsn, listen={"queuety_change": on_change})
        return partial(self._listener.call, "watch")

    def disconnect(self) -> None:
        for pool in self._pools.values():
            pool.disconnect()

    async def stop_watching(self) -> None:
        await self._listener.close()


class Relayed:
    """It uses the process's link to the sidecar, so it has nothing of its own to close."""

    poll_interval = 0.1

    def __init__(self, socket: str) -> None:
        self._socket = socket
        self._patience = guest.CONNECT_TIMEOUT

    async def call(self, routine: str, request: bytes, waiter: Waiter) -> bytes:
        if len(request) > p.MAX_LINE_BYTES - 1024:
            raise InvalidValue("one call through the sidecar holds at most 16 MiB; split it")
        link = guest.shared_link(self._socket)
        give_up_at = monotonic() + self._patience
        while not link.channel.connected:
            if monotonic() > give_up_at:
                link.wait_until_connected(0)
            await waiter.sleep(0.005)
        self._patience = SIDECAR_PATIENCE  # it was there once, so it would only be restarting
        name = cast(p.Routine, routine)
        try:
            answer = await link.request(
                lambda n: p.Call(n, name, Raw(request)), waiter, RELAY_DEADLINE
            )
        except TimeoutError:
            raise Unavailable(f"the sidecar gave no answer in {RELAY_DEADLINE:.0f} s") from None
        return bytes(answer)

    def watcher(self, on_change: Callable[[str], None]) -> Watch:
        return partial(self.call, "watch", waiter=ON_LOOP)

    def disconnect(self) -> None:
        pass

    async def stop_watching(self) -> None:
        pass
