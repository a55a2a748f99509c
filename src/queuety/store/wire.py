"""One open PostgreSQL connection, driven through libpq so that every wait has a deadline.

psycopg's cursors cost as much as a short statement does, and cancelling one waits for the server.
"""

import contextlib
import traceback
from collections.abc import Iterator, Sequence
from time import monotonic
from typing import Any

import psycopg
from psycopg import pq

from queuety.errors import (
    InvalidValue,
    NotFound,
    QueuetyError,
    SchemaError,
    StoreError,
    Unavailable,
)
from queuety.waiting import BLOCKING, Waiter

Rows = pq.abc.PGresult


class NotSent(Unavailable):
    """The request had no effect, so it is safe to repeat."""


class Contended(StoreError):
    """The statement met a lock or a deadlock and was rolled back."""


class Wire:
    def __init__(self, connection: psycopg.BaseConnection[Any]) -> None:
        self._connection = connection  # it complains if it is collected while open
        self._pgconn = connection.pgconn
        self._was_writable = self._writable
        self.fd = connection.fileno()

    @classmethod
    async def open(cls, conninfo: str, waiter: Waiter) -> "Wire":
        try:
            if waiter is BLOCKING:
                return cls(psycopg.connect(conninfo))
            return cls(await psycopg.AsyncConnection.connect(conninfo))
        except (psycopg.Error, UnicodeError) as error:  # the latter for a host such as a..b
            # psycopg's frames and errors form a cycle, which would keep the callers' requests.
            traceback.clear_frames(error.__traceback__)
            raise NotSent(f"cannot connect to PostgreSQL: {_first_line(str(error))}") from None

    async def execute(
        self, statement: bytes, parameters: Sequence[bytes], timeout: float, waiter: Waiter
    ) -> Rows:
        """Returns the last statement's rows. With no parameters it takes a script."""
        pgconn, deadline = self._pgconn, monotonic() + timeout
        results = []
        try:
            if parameters:
                pgconn.send_query_params(statement, parameters)
            else:
                pgconn.send_query(statement)
            while True:
                while (writing := bool(pgconn.flush())) or pgconn.is_busy():
                    if not await waiter.ready(self.fd, deadline - monotonic(), writing=writing):
                        raise Unavailable(f"PostgreSQL gave no answer in {timeout:.0f} s")
                    pgconn.consume_input()
                if (result := pgconn.get_result()) is None:
                    break
                results.append(result)
        except psycopg.OperationalError as error:
            raise _lost(str(error)) from None

        if self._was_writable and not self._writable:
            raise NotSent("PostgreSQL has become read-only")  # a failover left it behind
        last = results[-1]
        if last.status == pq.ExecStatus.FATAL_ERROR:
            raise _translate(last)
        return last

    def is_alive(self) -> bool:
        """Reads whatever came while it was idle. A closing server sends a message, then EOF."""
        with contextlib.suppress(psycopg.OperationalError):
            self._pgconn.consume_input()
            self._pgconn.consume_input()
            return True
        return False

    def notifications(self) -> Iterator[tuple[str, str]]:
        while note := self._pgconn.notifies():
            yield note.relname.decode(), note.extra.decode()

    def close(self) -> None:
        self._pgconn.finish()

    @property
    def _writable(self) -> bool:
        return self._pgconn.parameter_status(b"default_transaction_read_only") != b"on"


def _translate(result: pq.abc.PGresult) -> QueuetyError:
    state = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08000").decode()
    said = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    message = said.decode(errors="replace")
    if state == "25006":
        return NotSent(f"PostgreSQL is read-only: {message}")
    if state.startswith(("08", "57P")):
        return _lost(message)
    if state in ("42883", "42P01") and "queuety_" in message:
        return SchemaError("this database has no Queuety schema; run `queuety migrate`")
    if state.startswith(("22", "54")):
        return InvalidValue(message)
    if state == "P0002":
        return NotFound(message)
    if state.startswith("40") or state == "55P03":
        return Contended(message)
    return StoreError(message)


def _lost(message: str) -> Unavailable:
    return Unavailable(f"lost the connection to PostgreSQL: {_first_line(message)}")


def _first_line(message: str) -> str:
    return " ".join(message.partition("\n")[0].removeprefix("connection failed: ").split())
