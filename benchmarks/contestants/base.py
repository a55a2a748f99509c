"""What contestants share. Each has only the methods that its benchmarks call."""

import contextlib

from psycopg.conninfo import conninfo_to_dict

POOL_SIZE = 20


class Contestant:
    template = "template0"

    def __init__(self, arena):
        self.arena = arena
        self.db = arena.db
        self.cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self):
        try:
            await self.open()
        except BaseException:
            await self.cleanup.aclose()
            raise
        return self

    async def __aexit__(self, *_):
        await self.cleanup.aclose()

    async def open(self):
        """Installs its schema and connects."""

    async def run(self, handler, payload):
        await self.finish(await self.dispatch(handler, payload))

    async def warm_up(self, handlers, **settings):
        """Starts workers, and returns once they have run a job and are idle."""
        self.start_workers(handlers, **settings)
        await self.run(handlers[0], {"warm_up": True})
        self.arena.settle()

    async def beats(self, style, seconds):
        """What a handler measured in a tight loop of beats."""
        self.start_workers([f"beat_{style}"])
        self.arena.settle()
        await self.run(f"beat_{style}", {"seconds": seconds})
        return self.arena.hear()


def url(dsn):
    """For drivers that take no other form of DSN."""
    return "postgresql://{user}@/{dbname}?host={host}&port={port}".format(**conninfo_to_dict(dsn))
