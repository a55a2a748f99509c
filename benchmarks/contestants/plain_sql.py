"""What one would write with no library: a prepared statement for each beat or chunk, on asyncpg."""

import asyncio
import json
import time

import asyncpg

from benchmarks.contestants.base import POOL_SIZE, Contestant, url
from benchmarks.model import expect
from benchmarks.workers import work


class PlainSql(Contestant):
    async def _connect(self):
        conn = await asyncpg.connect(url(self.arena.dsn))
        self.cleanup.push_async_callback(conn.close)
        return conn

    async def beats(self, style, seconds):
        self.db.rows("CREATE TABLE jobs (id int PRIMARY KEY, beat_at timestamptz, progress jsonb)")
        self.db.rows("INSERT INTO jobs VALUES (1)")
        conn = await self._connect()
        update = await conn.prepare("UPDATE jobs SET beat_at = now(), progress = $1 WHERE id = 1")
        count, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            count += 1
            await update.fetch(json.dumps({"processed": count, "total": 1_000_000}))
        expect("the last beat", self.db.value("SELECT progress FROM jobs")["processed"], count)
        return {"cost": elapsed / count * 1e6}

    async def streams(self, handler, count, seconds):
        self.db.rows("CREATE TABLE chunks (job int, i int, content text, PRIMARY KEY (job, i))")
        # Cheaper than asyncpg's pool, which resets a connection after each use.
        free = asyncio.Queue()
        for _ in range(min(count, POOL_SIZE)):
            conn = await self._connect()
            free.put_nowait(await conn.prepare("INSERT INTO chunks VALUES ($1, $2, $3)"))

        async def stream(job):
            for index, chunk in enumerate(work.chunks({"until": began + seconds})):
                insert = await free.get()
                await insert.fetch(job, index, chunk)
                free.put_nowait(insert)
            return index + 1

        began = time.time()
        written = sum(await asyncio.gather(*map(stream, range(count))))
        elapsed = time.time() - began
        expect("stored chunks", self.db.value("SELECT count(*) FROM chunks"), written)
        return written, elapsed
