"""One connection on the socket: framing, flow control and nothing else."""

import asyncio
import contextlib
import logging
import socket
from typing import TYPE_CHECKING, cast

from queuety import protocol as p
from queuety.errors import ProtocolError
from queuety.values import MIB

if TYPE_CHECKING:
    from queuety_sidecar.dispatcher import Dispatcher
    from queuety_sidecar.state import Process

log = logging.getLogger("queuety.sidecar")

MAX_UNREAD_BYTES = 64 * MIB


class Peer(asyncio.Protocol):
    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.process: Process | None = None
        self.congested = False
        self._dispatcher = dispatcher
        self._parser = p.Parser[p.ToSidecar](p.ToSidecar)
        self._outgoing: list[p.Frame] = []
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(MIB)

    def data_received(self, data: bytes) -> None:
        try:
            self._dispatcher.receive(self, self._parser.feed(data))
        except ProtocolError as error:
            log.warning("dropping a client of the socket: %s", error)
            self.send(p.Error(error.code, str(error)))
            self.push()
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._dispatcher.disconnected(self)

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self._dispatcher.pod.wake()

    def send(self, frame: p.Frame) -> None:
        """The frames of one turn of the event loop leave in one write."""
        if not self._outgoing:
            self._loop.call_soon(self.push)
        self._outgoing.append(frame)

    def push(self) -> None:
        frames, self._outgoing = self._outgoing, []
        if not frames or self.transport.is_closing():
            return
        if self.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
            log.warning("dropping a client of the socket that does not read")
            self.transport.abort()
        else:
            self.transport.write(p.encode(frames))

    def eof_received(self) -> None:
        self.push()
        self.transport.abort()  # a plain close would wait for a dead reader

    def finish_reading(self) -> None:
        """Ends the connection after what has arrived, even if a fork holds the other end."""
        with contextlib.suppress(OSError):
            descriptor = self.transport.get_extra_info("socket").fileno()
            with socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as twin:
                twin.shutdown(socket.SHUT_RD)
