"""Probes and metrics over HTTP.

An answer to a probe proves that the event loop turns and the socket is served. PostgreSQL has no
part in it, since restarting a pod never mends a database.
"""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from queuety.errors import ConfigurationError

_RESPONSE = (
    b"HTTP/1.1 %b\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
    b"Content-Length: %d\r\nConnection: close\r\n\r\n%b"
)

Pages = dict[bytes, Callable[[], bytes]]


async def serve(port: int, metrics: Callable[[], bytes]) -> asyncio.Server:
    pages: Pages = {b"/healthz": lambda: b"ok", b"/readyz": lambda: b"ok", b"/metrics": metrics}
    try:
        return await asyncio.start_server(partial(_answer, pages), port=port, limit=8192)
    except OSError as error:
        raise ConfigurationError(f"cannot serve probes on port {port}: {error.strerror}") from None


async def _answer(pages: Pages, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    failures = (OSError, EOFError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), contextlib.suppress(*failures):
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
        target = head.partition(b" ")[2].partition(b" ")[0]
        page = pages.get(target.partition(b"?")[0])
        status, body = (b"200 OK", page()) if page else (b"404 Not Found", b"")
        writer.write(_RESPONSE % (status, len(body), body))
