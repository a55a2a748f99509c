"""DBOS streams, written from inside a step, where a write takes no checkpoint of its own."""

import asyncio
import time

from dbos import DBOS

from benchmarks.contestants.base import POOL_SIZE, Contestant, url
from benchmarks.model import expect
from benchmarks.workers import work


class Dbos(Contestant):
    async def open(self):
        # It opens no port, and with no Conductor key and no OTLP it talks only to PostgreSQL.
        config = {
            "name": "benchmark",
            "application_version": "1",
            "system_database_url": url(self.arena.dsn),
            "sys_db_pool_size": POOL_SIZE,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
        DBOS(config=config)
        self.cleanup.callback(DBOS.destroy, destroy_registry=True)

    async def streams(self, handler, count, seconds):
        """The clock starts once every workflow has reached its step."""
        ready, go, state = asyncio.Semaphore(0), asyncio.Event(), {}

        def write_blocking():
            written = 0
            for chunk in work.chunks(state):
                DBOS.write_stream("answer", chunk)
                written += 1
            return written

        @DBOS.step()
        async def write():
            ready.release()
            await go.wait()
            if count == 1:  # alone, a stream is faster with no hop to a thread for each chunk
                return await asyncio.to_thread(write_blocking), time.time()
            written = 0
            for chunk in work.chunks(state):
                await DBOS.write_stream_async("answer", chunk)
                written += 1
            return written, time.time()

        @DBOS.workflow()
        async def stream():
            return await write()

        DBOS.launch()
        workflows = asyncio.gather(*(stream() for _ in range(count)))
        for _ in range(count):
            await ready.acquire()
        began = time.time()
        state["until"] = began + seconds
        go.set()
        written, ended = zip(*await workflows, strict=True)
        expect("stored chunks", self.db.value("SELECT count(*) FROM dbos.streams"), sum(written))
        return sum(written), max(ended) - began
