"""The operator's probes. It is alive while every step of every loop ends in time.

A step that fails has ended: an outage of the API server or of a database restarts nothing.
"""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator

from aiohttp import web

from queuety.errors import ConfigurationError

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Health:
    def __init__(self) -> None:
        self.ready = False
        self._steps: dict[object, tuple[str, float]] = {}

    @contextlib.contextmanager
    def step(self, name: str, seconds: float) -> Iterator[None]:
        token = object()
        self._steps[token] = (name, time.monotonic() + seconds)
        try:
            yield
        finally:
            del self._steps[token]

    def overdue(self) -> list[str]:
        now = time.monotonic()
        return [name for name, deadline in self._steps.values() if deadline < now]


@contextlib.asynccontextmanager
async def serve(
    health: Health, metrics: Callable[[], bytes], port: int | None, host: str | None = None
) -> AsyncIterator[None]:
    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics(), headers={"Content-Type": _METRICS_TYPE})

    async def alive(_: web.Request) -> web.Response:
        if stuck := health.overdue():
            return web.Response(status=503, text=f"stuck: {', '.join(stuck)}\n")
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        if not health.ready:
            return web.Response(status=503, text="waiting for the API server\n")
        return await alive(request)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", scrape)]
    )
    runner = web.AppRunner(app, access_log=None, keepalive_timeout=1)
    await runner.setup()
    try:
        if port:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise ConfigurationError(f"QUEUETY_HEALTH_PORT: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
