"""The loops of one database. Each has its own connections, so a slow one delays no other."""

import asyncio
import contextlib
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from queuety.errors import QueuetyError, SchemaError, Unavailable
from queuety.store import credentials, fleet, schema
from queuety.store.session import Contended, Session
from queuety.store.sweep import sweep
from queuety_operator.loops.context import Context, pause
from queuety_operator.loops.inquiry import Inquiry
from queuety_operator.loops.requeues import Requeues
from queuety_operator.loops.tenant import Tenant
from queuety_operator.model.problem import Problem
from queuety_operator.plan.login import TLS_FILES, Login

log = logging.getLogger("queuety.operator")

_SWEEP_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_ANNOUNCE_SECONDS = 2.0
_COUNT_SECONDS = 3.0
_SCHEMA_SECONDS = 5.0
_COUNT_SHARE = 0.05  # of the time, at most, so that counting a huge backlog stays cheap
_PASS_DEADLINE = 60
_MIGRATION_DEADLINE = 660


class Database:
    def __init__(self, context: Context, login: Login) -> None:
        self.login = login
        self.tenants: set[Tenant] = set()
        self.problem: Problem | None = None
        self.known = False  # whether it works or not
        self._context = context
        self._sweep_now, self._count_now = asyncio.Event(), asyncio.Event()
        self._next_survey = asyncio.Event()
        self._inquiry = Inquiry(context, self.tenants, self._sweep_now)
        self._requeues = Requeues(context, self.tenants)

    def recount(self) -> None:
        self._count_now.set()

    async def survey_now(self) -> None:
        """Waits, but not for long, until the tenants' loads are newer than this call."""
        surveyed = self._next_survey
        self._sweep_now.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(surveyed.wait(), 2)

    async def run(self) -> None:
        with _conninfo(self.login) as dsn:
            quick, slow = Session(lambda: dsn), Session(lambda: dsn)
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._keep_sweeping(quick))
                    group.create_task(self._keep_counting(slow))
                    group.create_task(self._keep_announcing(slow))
                    group.create_task(self._inquiry.run())
            finally:
                await quick.close()
                await slow.close()

    async def _keep_sweeping(self, session: Session) -> None:
        healthy, migrated_at = False, 0.0
        while True:
            try:
                # Another cluster's operator may have moved the schema on.
                if not healthy or time.monotonic() - migrated_at > _SCHEMA_SECONDS:
                    migrated_at = time.monotonic()
                    async with self._step("migration", _MIGRATION_DEADLINE):
                        if applied := await schema.migrate(session):
                            log.info("database %s: applied %d migrations", self.login, applied)
                async with self._step("sweep", _PASS_DEADLINE):
                    await self._sweep(session)
                    await self._survey(session)
            except Contended as error:
                log.info("database %s: %s", self.login, error)
            except Exception as error:  # whatever one database does, the others go on
                if not healthy:  # one dropped connection is no news
                    self._report(_explain(error))
                    await asyncio.sleep(_RETRY_SECONDS)
                healthy = False
                continue
            else:
                healthy = True
                self._report(None)
            await pause(self._sweep_now, _SWEEP_SECONDS)

    async def _sweep(self, session: Session) -> None:
        outcome = await sweep(session, self._context.cluster, self._inquiry.take_evidence())
        self._inquiry.look_into(outcome.silent)
        for tenant in self.tenants:
            tenant.swept_at = time.monotonic()
        if outcome.more:
            self._sweep_now.set()
        if kills := [kill for tenant in self.tenants for kill in tenant.recent_oom_kills()]:
            await fleet.refine_crashes(session, kills)

    async def _survey(self, session: Session) -> None:
        surveyed, self._next_survey = self._next_survey, asyncio.Event()
        scaled = [tenant for tenant in self.tenants if tenant.worker.spec.autoscaling]
        asked = set(self.tenants)
        survey = await fleet.survey(session, self._context.cluster, [each.fleet for each in scaled])
        due = dict(zip(scaled, survey.due, strict=True))
        for tenant in asked & self.tenants:
            pods = self._context.cache.pods.all(tenant.worker.key)
            tenant.surveyed(pods, survey.pods, due.get(tenant, 0))
        surveyed.set()

    async def _keep_counting(self, session: Session) -> None:
        while True:
            await pause(self._count_now, _COUNT_SECONDS)
            if self.problem or not self.known:
                continue
            started, asked = time.monotonic(), set(self.tenants)
            try:
                async with self._step("count", _PASS_DEADLINE):
                    counts = await fleet.census(session, [tenant.fleet for tenant in asked])
            except Exception as error:
                log.warning("database %s: cannot count: %s", self.login, _explain(error).message)
            else:
                for tenant in asked & self.tenants:
                    tenant.counted(counts)
            await asyncio.sleep(min((time.monotonic() - started) / _COUNT_SHARE, 60))

    async def _keep_announcing(self, session: Session) -> None:
        while True:
            await asyncio.sleep(_ANNOUNCE_SECONDS)
            if self.problem or not self.known:
                continue
            try:
                async with self._step("Events", _PASS_DEADLINE):
                    await self._requeues.announce(session)
            except Exception as error:
                log.warning("database %s: no Events: %s", self.login, _explain(error).message)

    def _report(self, problem: Problem | None) -> None:
        if self.known and problem == self.problem:
            return
        self.known, self.problem = True, problem
        self.recount()
        for tenant in self.tenants:
            if problem:
                tenant.forget()
            tenant.wake.set()

    @contextlib.asynccontextmanager
    async def _step(self, name: str, seconds: float) -> AsyncIterator[None]:
        with self._context.health.step(f"the {name} of {self.login}", seconds + 30):
            async with asyncio.timeout(seconds):
                yield


class Databases:
    """Runs a database's loops for as long as any QueuetyWorker names it."""

    def __init__(self, context: Context, group: asyncio.TaskGroup) -> None:
        self._context, self._group = context, group
        self._running: dict[Login, tuple[Database, asyncio.Task[None]]] = {}

    def join(self, tenant: Tenant, login: Login) -> Database:
        if login not in self._running:
            database = Database(self._context, login)
            self._running[login] = database, self._group.create_task(database.run())
        database, _ = self._running[login]
        database.tenants.add(tenant)
        database.recount()
        return database

    def leave(self, tenant: Tenant, database: Database) -> None:
        database.tenants.remove(tenant)
        tenant.forget()
        if not database.tenants:
            _, task = self._running.pop(database.login)
            task.cancel()


@contextlib.contextmanager
def _conninfo(login: Login) -> Iterator[str]:
    """Points every file that libpq reads into a private folder, away from the operator's home."""
    with tempfile.TemporaryDirectory(prefix="queuety-") as name:
        folder = Path(name)
        for file, content in login.certificates:
            (folder / file).touch(0o600)
            (folder / file).write_bytes(content)
        paths = {file: str(folder / file) for file in ("passfile", "sslcrl", *TLS_FILES)}
        own = {"application_name": "queuety-operator", "gssencmode": "disable"}
        yield credentials.conninfo(paths | dict(login.parameters) | own)


def _explain(error: Exception) -> Problem:
    if isinstance(error, TimeoutError):
        return Problem("DatabaseUnreachable", "PostgreSQL gave no answer in time")
    if isinstance(error, Unavailable):
        return Problem("DatabaseUnreachable", str(error))
    if isinstance(error, SchemaError):
        return Problem("SchemaMismatch", str(error))
    if isinstance(error, QueuetyError):
        return Problem("DatabaseRefused", str(error))
    # Its message could quote anything.
    return Problem("DatabaseRefused", f"unexpected {type(error).__name__}")
