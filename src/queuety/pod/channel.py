"""A Unix socket that never blocks its callers and reconnects by itself, on one thread."""

import contextlib
import logging
import math
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Protocol

from queuety import protocol
from queuety.errors import ProtocolError
from queuety.protocol import Frame, FromSidecar

log = logging.getLogger("queuety.pod")

RECONNECT_INTERVAL = 0.02
LAST_WRITE_TIMEOUT = 2.0
READ_BYTES = 1 << 18


class Listener(Protocol):
    """All but `received` are called with the channel's lock held."""

    def greeting(self) -> list[Frame]:
        """Everything that a sidecar which knows nothing must be told."""

    def received(self, frames: list[FromSidecar]) -> None: ...

    def disconnected(self) -> None: ...


class Channel:
    def __init__(self, path: str, listener: Listener) -> None:
        self.lock = threading.RLock()
        self.problem = "it does not answer"
        self._path = path
        self._listener = listener
        self._socket: socket.socket | None = None
        self._backlog: deque[memoryview] = deque()
        self._timers: dict[Callable[[], None], float] = {}
        self._wakes_at = 0.0
        self._closed = False
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="queuety-channel", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def connected(self) -> bool:
        return self._socket is not None

    @property
    def congested(self) -> bool:
        return bool(self._backlog)

    def send(self, frames: Sequence[Frame]) -> None:
        """While the sidecar is away this does nothing: the next greeting makes up for it."""
        with self.lock:
            if self._socket is not None:
                self._backlog.append(memoryview(protocol.encode(frames)))
                if len(self._backlog) == 1 and not self._write():
                    self._ring()

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        """Runs `callback` on the channel's thread, with the lock held, once."""
        with self.lock:
            self._timers[callback] = when
            if when < self._wakes_at:
                self._wakes_at = when
                self._ring()

    def cancel(self, callback: Callable[[], None]) -> None:
        with self.lock:
            self._timers.pop(callback, None)

    def close(self) -> None:
        self._closed = True
        self._ring()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def abandon(self) -> None:
        """In a forked child: lets go of the parent's socket without disturbing it."""
        self.lock = threading.RLock()
        for held in (self._socket, self._alarm, self._bell):
            if held is not None:
                held.close()
        self._socket = None

    def _ring(self) -> None:
        with contextlib.suppress(OSError):
            self._bell.send(b"!")

    def _write(self) -> bool:
        assert self._socket is not None
        try:
            while self._backlog:
                sent = self._socket.send(self._backlog[0], getattr(socket, "MSG_NOSIGNAL", 0))
                self._backlog[0] = self._backlog[0][sent:]
                if not self._backlog[0]:
                    self._backlog.popleft()
        except OSError:  # full for now, or closed, which the next read will show
            return False
        return True

    def _run(self) -> None:
        with self._alarm, self._bell:
            while not self._closed:
                try:
                    with socket.socket(socket.AF_UNIX) as sock:
                        sock.setblocking(False)
                        sock.connect(self._path)
                        self._serve(sock)
                except OSError as error:
                    self.problem = error.strerror or str(error)
                    if error.filename:
                        self.problem += f": {error.filename}"
                except ProtocolError as error:
                    self.problem = str(error)
                    log.error("the sidecar broke the protocol: %s", error)
                self._wait(None, RECONNECT_INTERVAL)

    def _serve(self, sock: socket.socket) -> None:
        parser = protocol.Parser[FromSidecar](FromSidecar, trusted=True)
        buffer = memoryview(bytearray(READ_BYTES))  # recv() would map and unmap one for every read
        try:
            with self.lock:
                self._socket = sock
                self.send(self._listener.greeting())
            while not self._closed:
                events = self._wait(sock, math.inf)
                if events & ~select.POLLOUT:
                    if not (size := sock.recv_into(buffer)):
                        return
                    self._listener.received(list(parser.feed(bytes(buffer[:size]))))
                if events & select.POLLOUT:
                    with self.lock:
                        self._write()
            with self.lock:
                sock.settimeout(LAST_WRITE_TIMEOUT)
                self._write()
        finally:
            with self.lock:
                self._socket = None
                self._backlog.clear()
                self._listener.disconnected()

    def _wait(self, sock: socket.socket | None, longest: float) -> int:
        """Runs due timers, then sleeps until the socket, the bell or the next timer."""
        poller = select.poll()
        poller.register(self._alarm, select.POLLIN)
        with self.lock:
            now = monotonic()
            for callback in [callback for callback, when in self._timers.items() if when <= now]:
                self._timers.pop(callback, None)
                callback()
            self._wakes_at = min(now + longest, *self._timers.values(), now + 3600)
            timeout = max(0, self._wakes_at - now)
            if sock is not None:
                poller.register(sock, select.POLLIN | (select.POLLOUT if self._backlog else 0))
        ready = dict(poller.poll(timeout * 1000))
        self._wakes_at = 0
        if ready.pop(self._alarm.fileno(), 0):
            self._alarm.recv(4096)
        return next(iter(ready.values()), 0)
