"""One PostgreSQL connection that comes back by itself and never waits without a deadline."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, TypeVar

import psycopg
from psycopg import sql
from psycopg.adapt import Dumper

from queuety.errors import (
    InvalidValue,
    NotFound,
    QueuetyError,
    SchemaError,
    StoreError,
    Unavailable,
)
from queuety.store.credentials import Credentials, with_defaults

DEADLINE = 10.0
SLOWEST_BYTES_PER_SECOND = 1_000_000

T = TypeVar("T")
Connection = psycopg.AsyncConnection[Any]


class NotSent(Unavailable):
    """The request never left, so it is safe to repeat."""


class Contended(StoreError):
    """The statement met a lock or a deadlock and was rolled back."""


class Session:
    """Calls the store's routines, one at a time.

    `listen` maps channels to callbacks. A callback gets a notification's payload, or "" after
    each connect, since anything may have been missed.
    """

    def __init__(
        self, credentials: Credentials, listen: Mapping[str, Callable[[str], None]] | None = None
    ) -> None:
        self._credentials = credentials
        self._listen = listen or {}
        self._connection: Connection | None = None
        self._idle_fd: int | None = None
        self._turn = asyncio.Lock()

    @property
    def connected(self) -> bool:
        return self._connection is not None

    async def call(self, routine: str, request: bytes) -> bytes:
        """Runs `queuety_<routine>` on a JSON request and returns its JSON answer."""
        async with self.connection(DEADLINE + len(request) / SLOWEST_BYTES_PER_SECOND) as conn:
            cursor = await conn.execute(f"SELECT queuety_{routine}($1)".encode(), (request,))
        assert cursor.pgresult is not None
        return cursor.pgresult.get_value(0, 0) or b"null"

    @contextlib.asynccontextmanager
    async def connection(self, deadline: float = DEADLINE) -> AsyncIterator[Connection]:
        """Lends the connection for `deadline` seconds, and translates its errors."""
        async with self._turn:
            fresh = self._connection is None
            conn = self._connection = self._connection or await self._connect()
            self._stop_idling()
            loop = asyncio.get_running_loop()
            # Cancelling a query waits for the server. Shutting the socket does not.
            alarm = loop.call_later(deadline, _shut_down, conn)
            try:
                if fresh:
                    await self._subscribe(conn)
                yield conn
            except psycopg.Error as error:
                if loop.time() >= alarm.when() - 0.01:
                    self._discard()
                    raise Unavailable(f"PostgreSQL gave no answer in {deadline:.0f} s") from None
                problem = translate(error)
                if fresh or isinstance(problem, Unavailable):
                    self._discard()
                raise problem from None
            except asyncio.CancelledError:
                self._discard()
                raise
            finally:
                alarm.cancel()
                if self._connection is not None:
                    self._idle_fd = conn.fileno()
                    loop.add_reader(self._idle_fd, self._read_while_idle, conn)

    async def probe(self) -> None:
        async with self.connection() as conn:
            await conn.execute("SELECT")

    async def close(self) -> None:
        self._discard()

    async def _connect(self) -> Connection:
        try:
            conn = await Connection.connect(
                with_defaults(self._credentials()),
                autocommit=True,
                prepare_threshold=None,  # PgBouncer may hand each statement to another server
                cursor_factory=psycopg.AsyncRawCursor,
            )
        except psycopg.Error as error:
            raise NotSent(f"cannot connect to PostgreSQL: {_first_line(error)}") from None
        conn.adapters.register_dumper(bytes, _JsonDumper)
        conn.add_notify_handler(lambda note: self._listen[note.channel](note.payload))
        return conn

    async def _subscribe(self, conn: Connection) -> None:
        # The routines pass over or recheck rows that others changed, which needs this level.
        level = await (await conn.execute("SHOW default_transaction_isolation")).fetchone()
        if level != ("read committed",):
            await conn.execute("SET default_transaction_isolation = 'read committed'")
        for channel, callback in self._listen.items():
            await conn.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
            callback("")

    def _read_while_idle(self, conn: Connection) -> None:
        """Delivers notifications, and drops the connection as soon as the server closes it."""
        try:
            conn.pgconn.consume_input()
        except psycopg.OperationalError:
            self._discard()
            return
        while note := conn.pgconn.notifies():
            if callback := self._listen.get(note.relname.decode()):
                callback(note.extra.decode())

    def _stop_idling(self) -> None:
        if self._idle_fd is not None:
            asyncio.get_running_loop().remove_reader(self._idle_fd)
            self._idle_fd = None

    def _discard(self) -> None:
        self._stop_idling()
        if self._connection is not None:
            self._connection.pgconn.finish()
            self._connection = None


def run(dsn: str, task: Callable[[Session], Awaitable[T]]) -> T:
    """Runs one task on a connection of its own, for callers with no event loop."""

    async def main() -> T:
        session = Session(lambda: dsn)
        try:
            return await task(session)
        finally:
            await session.close()

    return asyncio.run(main())


def translate(error: psycopg.Error) -> QueuetyError:
    state = error.sqlstate or "08000"
    message = error.diag.message_primary or _first_line(error)
    if state.startswith(("08", "57P")) or state == "25006":  # 25006: a primary was demoted
        return Unavailable(f"lost the connection to PostgreSQL: {message}")
    if state in ("42883", "42P01") and "queuety_" in message:
        return SchemaError("this database has no Queuety schema; run `queuety migrate`")
    if state.startswith(("22", "54")):
        return InvalidValue(message)
    if state == "P0002":
        return NotFound(message)
    if state.startswith("40") or state == "55P03":
        return Contended(message)
    return StoreError(message)


def _first_line(error: psycopg.Error) -> str:
    return " ".join(str(error).partition("\n")[0].removeprefix("connection failed: ").split())


def _shut_down(conn: Connection) -> None:
    with contextlib.suppress(OSError, psycopg.Error), socket.fromfd(conn.fileno(), 0, 0) as twin:
        twin.shutdown(socket.SHUT_RDWR)


class _JsonDumper(Dumper):
    """Sends encoded JSON as it is, and lets the routine's signature give it its type."""

    def dump(self, obj: bytes) -> bytes:
        return obj
