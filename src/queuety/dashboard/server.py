"""Puts the application together, and serves it."""

import asyncio
import http
import signal
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from queuety.dashboard import access, rendering
from queuety.dashboard.pages import Pages
from queuety.errors import ConfigurationError, InvalidValue, NotFound, QueuetyError
from queuety.store.credentials import Credentials

# While PostgreSQL is away, requests queue behind attempts to connect.
DEADLINE = 15


def application(credentials: Credentials, token: str) -> web.Application:
    gate, pages = access.Gate(token), Pages(credentials)
    app = web.Application(middlewares=[_explain_errors, gate.guard])
    app.add_routes(pages.routes())
    app.router.add_post("/sign-in", gate.sign_in, name="sign_in")
    app.router.add_post("/sign-out", gate.sign_out)
    app.router.add_get("/healthz", _health, name="health")
    app.router.add_static("/static", Path(__file__).with_name("static"), name="static")
    app.on_response_prepare.append(access.add_headers)
    app.on_cleanup.append(pages.close)
    rendering.compile_templates()
    return app


async def serve(app: web.Application, host: str, port: int, ready: Callable[[int], None]) -> None:
    """Until SIGINT or SIGTERM. `ready` gets the port."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise ConfigurationError(
                f"cannot listen on {host}, port {port} ({error.strerror}); see --host and --port"
            ) from None
        ready(runner.addresses[0][1])
        await stop.wait()
    finally:
        await runner.cleanup()


async def _health(_request: web.Request) -> web.Response:
    """It leaves PostgreSQL out, since no restart of ours would mend that."""
    return web.Response(text="ok\n")


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        async with asyncio.timeout(DEADLINE):
            return await handler(request)
    except web.HTTPClientError as error:
        status, message = error.status, (error.text or "").removeprefix(f"{error.status}: ")
    except TimeoutError:
        status, message = 503, f"PostgreSQL gave no answer in {DEADLINE} s"
    except QueuetyError as error:
        status = {NotFound: 404, InvalidValue: 400}.get(type(error), 503)
        message = str(error)
    title = http.HTTPStatus(status).phrase
    return rendering.render(request, "error", status, code=status, title=title, message=message)
