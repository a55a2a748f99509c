"""Probes. An answer proves that the event loop turns and the socket is served; PostgreSQL has no
part in it, since restarting a pod never mends a database."""

import asyncio
import contextlib

from queuety.errors import ConfigurationError

PATHS = (b"/healthz", b"/readyz")


async def serve(port: int) -> asyncio.Server:
    try:
        return await asyncio.start_server(_answer, port=port, limit=8192)
    except OSError as error:
        raise ConfigurationError(f"cannot serve probes on port {port}: {error.strerror}") from None


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    failures = (OSError, EOFError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), contextlib.suppress(*failures):
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
        path = head.partition(b" ")[2].partition(b" ")[0]
        status = b"200 OK" if path in PATHS else b"404 Not Found"
        writer.write(b"HTTP/1.1 %b\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status)
