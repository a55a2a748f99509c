"""Queuety with its defaults, laid out as in a pod: `queuety sidecar` beside `queuety work`."""

import time

import queuety
from benchmarks.arena import PATIENCE
from benchmarks.contestants.base import Contestant
from benchmarks.model import expect
from tests.support.database import TEMPLATE


class Queuety(Contestant):
    template = TEMPLATE
    table = "queuety_jobs"

    async def open(self):
        self.app = queuety.Queuety(self.arena.dsn)
        self.cleanup.callback(self.app.close)
        self.workers = []

    def start_workers(
        self, handlers, concurrency=1, processes=1, pods=1, peer_timeout=0, **settings
    ):
        for _ in range(pods):
            pod = self.arena.site.pod()
            worker = pod.worker(
                "benchmarks.workers.for_queuety:app",
                concurrency=concurrency,
                processes=processes,
                **settings,
                **self.arena.worker_settings(handlers),
            )
            worker.pod = pod
            self.workers.append(worker)

    async def dispatch(self, handler, payload):
        return await self.app.adispatch(handler, payload)

    def dispatch_blocking(self, handler, payload):
        return self.app.dispatch(handler, payload)

    async def dispatch_many(self, handler, payloads):
        return await self.app.adispatch_many(handler, payloads)

    async def finish(self, job_id):
        job = await self.app.await_(job_id, PATIENCE)
        expect(f"the outcome ({job.error_message})", job.status, "completed")

    async def load(self, groups, analyze):
        """Queues (handler, priority, payloads) groups in one transaction, and returns the ids."""
        ids = []
        with self.db.connect() as conn:
            for handler, priority, payloads in groups:
                ids += self.app.dispatch_many(handler, payloads, priority=priority, connection=conn)
            if analyze:
                conn.execute("ANALYZE queuety_jobs")
            conn.commit()
            return ids, time.time()

    def is_done(self, job_id):
        return self.db.value("SELECT status = 'completed' FROM queuety_jobs WHERE id = %s", job_id)

    def completed(self, ids):
        """How many of these jobs are, all at their first attempt, and when the last committed."""
        expect("attempts that failed", self.db.value("SELECT count(*) FROM queuety_job_events"), 0)
        return self.db.rows(
            "SELECT count(*), extract(epoch FROM max(pg_xact_commit_timestamp(xmin)))::float8 "
            "FROM queuety_jobs WHERE id BETWEEN %s AND %s AND status = 'completed'",
            *(min(ids), max(ids)),
        )[0]

    async def beats(self, style, seconds):
        measured = await super().beats(style, seconds)
        stored = self.db.value("SELECT heartbeat_data FROM queuety_jobs")
        expect("the last stored beat", stored["processed"], measured["count"])
        return measured

    async def streams(self, handler, count, seconds):
        """How many chunks `count` streams stored, and in what time."""
        await self.warm_up([handler], concurrency=count)
        began = time.time()
        ids = await self.dispatch_many(handler, [{"until": began + seconds}] * count)
        for job_id in ids:
            await self.finish(job_id)
        return self.stored_chunks(ids), self.completed(ids)[1] - began

    def stored_chunks(self, ids):
        stored = self.db.value("SELECT count(*) FROM queuety_chunks WHERE job_id = ANY (%s)", ids)
        reported = self.db.value(
            "SELECT sum((heartbeat_data ->> 'streaming_chunks')::int) FROM queuety_jobs "
            "WHERE id = ANY (%s)",
            ids,
        )
        expect("stored chunks", stored, reported)
        return stored
