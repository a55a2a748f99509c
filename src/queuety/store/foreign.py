"""Calls a routine on the caller's own connection, inside the caller's transaction.

The libraries are recognised only if they are already imported, so none is a dependency.
"""

import inspect
import sys
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from queuety.errors import InvalidValue

_KINDS = "a psycopg connection, a SQLAlchemy session or connection, or a Django connection"


def call(connection: Any, routine: str, request: bytes) -> bytes:
    if _is_async(connection):
        raise InvalidValue("connection is asynchronous; await the method's twin, such as adispatch")
    if _is_sqlalchemy(connection):
        return _encoded(_execute_on_sqlalchemy(connection, routine, request).one())
    if isinstance(connection, psycopg.Connection):
        cursor = psycopg.Cursor(connection, row_factory=tuple_row)
    elif callable(getattr(connection, "cursor", None)):
        cursor = connection.cursor()
    else:
        raise InvalidValue(f"connection must be {_KINDS}, not {type(connection).__name__}")
    with cursor:
        cursor.execute(_statement(routine, "%s"), [request.decode()])
        return _encoded(cursor.fetchone())


async def acall(connection: Any, routine: str, request: bytes) -> bytes:
    if not _is_async(connection):
        raise InvalidValue(
            "connection must be a psycopg AsyncConnection, or a SQLAlchemy AsyncSession or "
            f"AsyncConnection, not {type(connection).__name__}"
        )
    if _is_sqlalchemy(connection):
        return _encoded((await _execute_on_sqlalchemy(connection, routine, request)).one())
    async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
        await cursor.execute(_statement(routine, "%s"), [request.decode()])
        return _encoded(await cursor.fetchone())


def _statement(routine: str, placeholder: str) -> str:
    """Text in and text out, whatever JSON adapters the caller has set up."""
    kind = "json" if routine == "dispatch_many" else "jsonb"
    return f"SELECT CAST(queuety_{routine}(CAST(CAST({placeholder} AS text) AS {kind})) AS text)"


def _execute_on_sqlalchemy(connection: Any, routine: str, request: bytes) -> Any:
    statement = sys.modules["sqlalchemy"].text(_statement(routine, ":request"))
    return connection.execute(statement, {"request": request.decode()})


def _is_sqlalchemy(connection: Any) -> bool:
    return hasattr(connection, "scalar") and "sqlalchemy" in sys.modules


def _is_async(connection: Any) -> bool:
    return isinstance(connection, psycopg.AsyncConnection) or (
        _is_sqlalchemy(connection) and inspect.iscoroutinefunction(connection.execute)
    )


def _encoded(row: Any) -> bytes:
    return str(row[0]).encode()
