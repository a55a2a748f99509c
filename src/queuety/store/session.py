"""A connection to the store that comes back by itself."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from time import monotonic
from typing import TypeVar

from queuety.errors import QueuetyError, Unavailable
from queuety.store.credentials import Credentials, with_defaults
from queuety.store.wire import Contended, NotSent, Rows, Wire
from queuety.waiting import ON_LOOP, Waiter

__all__ = ["Contended", "NotSent", "Session", "run"]

DEADLINE = 10.0
SLOWEST_BYTES_PER_SECOND = 1_000_000

# The routines pass over or recheck rows that others changed, which needs this level. It is set
# only where it differs, since behind a pooler a setting reaches other clients.
_READ_COMMITTED = b"""
    SELECT set_config('default_transaction_isolation', 'read committed', false)
    WHERE current_setting('default_transaction_isolation') <> 'read committed';
"""

# A call waits for locks in short tries. It so lets others use the session, and is never left
# waiting on the server, to commit after its caller has given up.
_CALL = b"SELECT queuety_%b($1) WHERE set_config('lock_timeout', '250ms', true) IS NOT NULL"

T = TypeVar("T")


class Session:
    """Runs statements one at a time. Without `listen` it is tied to no thread or event loop.

    `listen` maps channels to callbacks. A callback gets a notification's payload, or "" after
    each connect, since anything may have been missed.
    """

    def __init__(
        self, credentials: Credentials, listen: Mapping[str, Callable[[str], None]] | None = None
    ) -> None:
        self._credentials = credentials
        self._listen = listen or {}
        self._wire: Wire | None = None
        self._listening_on: asyncio.AbstractEventLoop | None = None
        self._turn = asyncio.Lock()

    @property
    def connected(self) -> bool:
        return self._wire is not None

    async def call(self, routine: str, request: bytes, waiter: Waiter = ON_LOOP) -> bytes:
        """Runs `queuety_<routine>` on a JSON request and returns its JSON answer."""
        rows = await self.query(_CALL % routine.encode(), request, waiter)
        return rows.get_value(0, 0) or b"null"

    async def query(self, statement: bytes, request: bytes, waiter: Waiter = ON_LOOP) -> Rows:
        """Runs a statement with one parameter, and repeats it while locks are in its way."""
        timeout = DEADLINE + len(request) / SLOWEST_BYTES_PER_SECOND
        give_up_at = monotonic() + DEADLINE
        while True:
            try:
                return await self._run(statement, (request,), timeout, waiter)
            except Contended as error:
                if monotonic() > give_up_at:
                    raise Contended(f"another transaction held a lock too long: {error}") from None
                await waiter.sleep(0.01)

    async def execute(
        self, script: bytes, timeout: float = DEADLINE, waiter: Waiter = ON_LOOP
    ) -> bytes | None:
        """Returns the first value of the last statement."""
        rows = await self._run(script, (), timeout, waiter)
        return rows.get_value(0, 0) if rows.ntuples else None

    async def _run(
        self, statement: bytes, parameters: Sequence[bytes], timeout: float, waiter: Waiter
    ) -> Rows:
        async with self._turn:
            self._stop_listening()
            try:
                if self._wire is not None and self._wire.is_alive():
                    try:
                        return await self._wire.execute(statement, parameters, timeout, waiter)
                    except NotSent:
                        pass
                wire = await self._connect(waiter)
                return await wire.execute(statement, parameters, timeout, waiter)
            except BaseException as error:
                if isinstance(error, Unavailable) or not isinstance(error, QueuetyError):
                    self.disconnect()  # it is dead, or in the middle of a statement
                raise
            finally:
                self._start_listening()

    async def probe(self) -> None:
        await self.execute(b"SELECT 1")

    async def close(self) -> None:
        async with self._turn:
            self.disconnect()

    def disconnect(self) -> None:
        """For a session that nobody is using."""
        self._stop_listening()
        if self._wire is not None:
            self._wire.close()
            self._wire = None

    async def _connect(self, waiter: Waiter) -> Wire:
        self.disconnect()
        wire = self._wire = await Wire.open(with_defaults(self._credentials()), waiter)
        script = _READ_COMMITTED + "".join(f"LISTEN {name};" for name in self._listen).encode()
        try:
            await wire.execute(script, (), DEADLINE, waiter)
        except QueuetyError as error:
            raise NotSent(str(error)) from None
        for callback in self._listen.values():
            callback("")
        return wire

    def _start_listening(self) -> None:
        if self._wire is None:
            return
        self._deliver(self._wire)
        if self._listen:
            self._listening_on = asyncio.get_running_loop()
            self._listening_on.add_reader(self._wire.fd, self._read, self._wire)

    def _stop_listening(self) -> None:
        if self._listening_on is not None and self._wire is not None:
            self._listening_on.remove_reader(self._wire.fd)
            self._listening_on = None

    def _read(self, wire: Wire) -> None:
        if wire.is_alive():
            self._deliver(wire)
        else:
            self.disconnect()

    def _deliver(self, wire: Wire) -> None:
        for channel, payload in wire.notifications():
            if callback := self._listen.get(channel):  # a pooler also passes on those of others
                callback(payload)


def run(dsn: str, task: Callable[[Session], Awaitable[T]]) -> T:
    """Runs one task on a connection of its own, for callers with no event loop."""

    async def main() -> T:
        session = Session(lambda: dsn)
        try:
            return await task(session)
        finally:
            session.disconnect()

    return asyncio.run(main())
