import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from queuety import InvalidValue, Queuety
from tests.support.waiting import throughout, until

PAYLOAD = {"text": "100% :name 'é'"}
offline = Queuety()  # it needs no DSN of its own


@contextlib.contextmanager
def with_psycopg(db):
    with psycopg.connect(db.dsn, row_factory=psycopg.rows.dict_row) as conn:
        yield conn


@contextlib.contextmanager
def with_sqlalchemy(db):
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(db.dsn),
        poolclass=sqlalchemy.NullPool,
    )
    with Session(engine) as session, session.begin():
        yield session


@contextlib.contextmanager
def with_django(db):
    import django
    from django.conf import settings
    from django.db import connection, transaction

    if not settings.configured:
        settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql"}})
        django.setup()
    given = conninfo_to_dict(db.dsn)
    connection.settings_dict.update(NAME=given["dbname"], USER=given["user"], HOST=given["host"])
    with contextlib.closing(connection), transaction.atomic():
        yield connection


@contextlib.asynccontextmanager
async def with_async_psycopg(db):
    async with await psycopg.AsyncConnection.connect(db.dsn) as conn:
        yield conn


@contextlib.asynccontextmanager
async def with_async_sqlalchemy(db):
    engine = create_async_engine(
        "postgresql+psycopg://",
        async_creator=lambda: psycopg.AsyncConnection.connect(db.dsn),
        poolclass=sqlalchemy.NullPool,
    )
    async with AsyncSession(engine) as session, session.begin():
        yield session


def payloads(db):
    return db.column("SELECT payload FROM queuety_jobs")


@pytest.mark.parametrize("transaction", [with_psycopg, with_sqlalchemy, with_django])
def test_jobs_commit_and_roll_back_with_the_caller(db, transaction):
    def dispatch(conn):
        offline.dispatch("h", PAYLOAD, connection=conn, unique_key="k")
        offline.dispatch_many("h", [PAYLOAD], connection=conn)
        offline.workflow("w").then("h").dispatch(PAYLOAD, connection=conn)
        assert payloads(db) == []

    with contextlib.suppress(ZeroDivisionError), transaction(db) as conn:
        dispatch(conn)
        raise ZeroDivisionError
    assert db.value("SELECT count(*) FROM queuety_workflows") == 0
    with transaction(db) as conn:
        dispatch(conn)
    assert payloads(db) == [PAYLOAD] * 3


@pytest.mark.parametrize("transaction", [with_async_psycopg, with_async_sqlalchemy])
def test_async_jobs_commit_and_roll_back_with_the_caller(db, transaction):
    async def main():
        with contextlib.suppress(ZeroDivisionError):
            async with transaction(db) as conn:
                await offline.adispatch("h", {"rolled": "back"}, connection=conn)
                raise ZeroDivisionError
        async with transaction(db) as conn:
            with pytest.raises(InvalidValue, match="adispatch"):
                offline.dispatch("h", connection=conn)
            return await offline.adispatch("h", PAYLOAD, connection=conn)

    assert db.job(asyncio.run(main())).payload == PAYLOAD
    assert payloads(db) == [PAYLOAD]


def test_something_else_is_refused(db):
    with pytest.raises(InvalidValue, match="connection must be a psycopg connection"):
        offline.dispatch("h", connection=db.dsn)


def test_a_dispatch_that_waits_for_an_open_transactions_key_gets_its_job(app, db):
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
    with ThreadPoolExecutor() as pool, with_psycopg(db) as conn:
        holder = offline.dispatch("h", connection=conn, unique_key="k")
        rival = pool.submit(app.dispatch, "h", unique_key="k")
        until(lambda: db.value(waiting))
        throughout(1, lambda: not rival.done())
    assert rival.result() == holder
