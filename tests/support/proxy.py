"""A network that misbehaves on demand: a TCP proxy to a TCP or Unix address."""

import contextlib
import socket
import threading
import time

from psycopg.conninfo import conninfo_to_dict, make_conninfo

READY_FOR_QUERY = b"Z\0\0\0\5I"  # PostgreSQL sends this once the transaction has ended


class Proxy:
    """`Proxy(host, port)`, `Proxy(socket_path)`, or `Proxy.to_database(dsn)`, which has a `dsn`."""

    def __init__(self, *target, listen="127.0.0.1"):
        self.latency = 0  # seconds added to each direction
        self._target = target
        self._server = socket.create_server((listen, 0))
        self.port = self._server.getsockname()[1]
        self._links = []
        self._mode = "forward"
        self._trap = None
        self._hold = None
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    @classmethod
    def to_database(cls, dsn):
        fields = conninfo_to_dict(dsn)
        host, port = fields["host"], int(fields.get("port", 5432))
        proxy = cls(f"{host}/.s.PGSQL.{port}") if host.startswith("/") else cls(host, port)
        proxy.dsn = make_conninfo(dsn, host="127.0.0.1", port=proxy.port, sslmode="disable")
        return proxy

    def silence_existing(self, containing=b""):
        """Connections stay open and forward nothing, for good. Returns how many fell silent."""
        links = self._select(containing)
        for link in links:
            link.silent = True
        return len(links)

    def silence(self):
        """The same for new connections too, until `restore`."""
        self._mode = "silent"
        self.silence_existing()

    def cut(self, containing=b""):
        """Closes the connections whose first requests contained these bytes, and counts them."""
        links = self._select(containing)
        for link in links:
            link.close()
        return len(links)

    def refuse(self):
        """Cuts every connection, and each new one until `restore`."""
        self._mode = "refuse"
        self.cut()

    def restore(self):
        """New connections work again. Those that fell silent stay so."""
        self._mode = "forward"

    def lose_reply(self, request=b"", reply=b""):
        """Cuts one connection between a commit and its reply, and then sets the returned event.

        It picks the next exchange whose request and reply contain the given bytes.
        """
        self._trap = trap = _Trap(request, reply)
        return trap.sprung

    def hold_up(self, request, seconds):
        """Delays the next request that contains these bytes."""
        self._hold = (request, seconds)

    def close(self):
        self.refuse()
        _close(self._server)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _select(self, containing):
        with self._lock:
            self._links = [link for link in self._links if not link.closed]
            return [link for link in self._links if containing in link.opening]

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._server.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with self._lock:
                    self._links.append(link := _Link(client, silent=self._mode == "silent"))
                    if self._mode == "refuse":
                        link.close()
                if not link.silent and not link.closed:
                    threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link):
        try:
            link.server = self._dial()
        except OSError:
            link.close()
            return
        threading.Thread(target=self._forward_replies, args=(link,), daemon=True).start()
        for data in self._receive(link, link.client):
            link.opening += data[: max(0, 4096 - len(link.opening))]
            if (trap := self._trap) and trap.request in data:
                link.trap = trap
            if (hold := self._hold) and hold[0] in data:
                self._hold = None
                time.sleep(hold[1])
            _send(link.server, data)

    def _dial(self):
        if len(self._target) == 2:
            server = socket.create_connection(self._target)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return server
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(str(self._target[0]))
            return server.dup()

    def _forward_replies(self, link):
        held = b""
        for data in self._receive(link, link.server):
            held += data
            if trap := link.trap:
                if READY_FOR_QUERY not in held:
                    continue
                link.trap = None
                if trap.reply in held and self._trap is trap:
                    self._trap = None
                    link.close()
                    trap.sprung.set()
                    return
            _send(link.client, held)
            held = b""

    def _receive(self, link, source):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 18)) and not link.silent:
                if self.latency:
                    time.sleep(self.latency)
                yield data
        if not link.silent:
            link.close()


class _Link:
    def __init__(self, client, silent):
        self.client = client
        self.server = None
        self.silent = silent
        self.closed = False
        self.opening = b""
        self.trap = None

    def close(self):
        self.closed = True
        for end in filter(None, (self.client, self.server)):
            _close(end)


class _Trap:
    def __init__(self, request, reply):
        self.request = request
        self.reply = reply
        self.sprung = threading.Event()


def _send(sink, data):
    with contextlib.suppress(OSError):
        sink.sendall(data)


def _close(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)  # wakes the thread that is blocked on it
    end.close()
