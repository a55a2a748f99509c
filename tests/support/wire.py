"""A client of the sidecar's socket that shares no code with the product, and may break any rule."""

import json
import socket
import uuid


class Wire:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(path)
        self._lines = self.socket.makefile("rb")

    def send(self, op, **fields):
        self.socket.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")

    def hello(self, **fields):
        self.send("hello", **{"version": 1, "name": uuid.uuid4().hex, **fields})
        self.expect("welcome")
        return self

    def claim(self):
        self.send("slots", count=1)
        job = self.expect("job")
        self.send("slots", count=0)
        return job

    def frames(self):
        """Whatever arrives, until the sidecar hangs up."""
        try:
            yield from map(json.loads, self._lines)
        except ConnectionResetError:
            return

    def expect(self, op):
        return next(frame for frame in self.frames() if frame["op"] == op)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lines.close()
        self.socket.close()
