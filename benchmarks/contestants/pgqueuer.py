"""pgqueuer as its tuning guide advises: asyncpg, uvloop, its autovacuum settings, logged tables."""

import time

import asyncpg
import msgspec
import psycopg
from pgqueuer.db import SyncPsycopgDriver
from pgqueuer.queries import Queries, SyncQueries

from benchmarks.arena import PATIENCE
from benchmarks.contestants.base import Contestant, url
from benchmarks.model import expect
from tests.support.waiting import until

_encode = msgspec.json.encode  # its payloads are bytes, so it gets the encoder that Queuety uses


class PgQueuer(Contestant):
    table = "pgqueuer"
    connections = 1

    async def open(self):
        self._conn = await asyncpg.connect(url(self.arena.dsn))
        self.cleanup.push_async_callback(self._conn.close)
        self._queries = Queries.from_asyncpg_connection(self._conn)
        await self._queries.install()
        await self._queries.optimize_autovacuum()
        unlogged = self.db.value("SELECT count(*) FROM pg_class WHERE relpersistence = 'u'")
        expect("unlogged tables", unlogged, 0)
        blocking = self.cleanup.enter_context(psycopg.connect(self.arena.dsn, autocommit=True))
        self._blocking_queries = SyncQueries(SyncPsycopgDriver(blocking))

    def start_workers(self, handlers, concurrency=1, processes=1, pods=1, peer_timeout=0):
        arguments = (url(self.arena.dsn), concurrency, self.connections, peer_timeout)
        for _ in range(processes * pods):
            self.arena.spawn("benchmarks.workers.for_pgqueuer", handlers, *arguments)

    async def dispatch(self, handler, payload):
        return (await self._queries.enqueue(handler, _encode(payload)))[0]

    def dispatch_blocking(self, handler, payload):
        return self._blocking_queries.enqueue(handler, _encode(payload))[0]

    async def dispatch_many(self, handler, payloads, priority=0):
        count = len(payloads)
        encoded = [_encode(payload) for payload in payloads]
        return await self._queries.enqueue([handler] * count, encoded, [priority] * count)

    async def finish(self, job_id):
        until(lambda: self.is_done(job_id), PATIENCE, f"job {job_id} to end")
        expect("completed jobs", self.completed([job_id])[0], 1)

    async def load(self, groups, analyze):
        ids = []
        async with self._conn.transaction():
            for handler, priority, payloads in groups:
                ids += await self.dispatch_many(handler, payloads, priority)
            if analyze:
                await self._conn.execute("ANALYZE pgqueuer")
        return ids, time.time()

    def is_done(self, job_id):
        return not self.db.rows("SELECT 1 FROM pgqueuer WHERE id = %s", job_id)

    def completed(self, ids):
        return self.db.rows(
            "SELECT count(*), extract(epoch FROM max(pg_xact_commit_timestamp(xmin)))::float8 "
            "FROM pgqueuer_log WHERE job_id BETWEEN %s AND %s AND status = 'successful'",
            *(min(ids), max(ids)),
        )[0]


class PooledPgQueuer(PgQueuer):
    """The guide advises one connection for a worker, and also a pool for high throughput."""

    connections = 5
