import asyncio
import sys
from datetime import timedelta

import asyncpg
import msgspec
import uvloop
from pgqueuer.qm import QueueManager
from pgqueuer.queries import Queries

from benchmarks.workers import work

_decode = msgspec.json.Decoder().decode


async def noop_def(state):
    await asyncio.to_thread(work.noop_def, state)  # it takes only async entrypoints


def entrypoint(handler):
    async def run(job):
        await handler(_decode(job.payload))

    return run


async def main(dsn, batch_size, connections, timeout):
    if connections == 1:
        queries = Queries.from_asyncpg_connection(await asyncpg.connect(dsn))
    else:
        pool = await asyncpg.create_pool(dsn, min_size=connections, max_size=connections)
        queries = Queries.from_asyncpg_pool(pool)
    manager = QueueManager(queries)
    handlers = {"noop": work.noop, "noop_def": noop_def, "stamp": work.stamp, "hold": work.hold}
    for name, handler in work.chosen(handlers).items():
        manager.entrypoint(name)(entrypoint(handler))
    # It finds a dead worker's job only when it polls, so a short timeout comes with fast polling.
    timeouts = {
        "heartbeat_timeout": timedelta(seconds=timeout),
        "dequeue_timeout": timedelta(seconds=0.1),
    }
    await manager.run(
        batch_size=batch_size,
        log_aggregation_interval=timedelta(0),  # statistics are work that Queuety does not do
        **(timeouts if timeout else {}),
    )


uvloop.run(main(sys.argv[1], *map(int, sys.argv[2:])))
