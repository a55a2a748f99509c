"""Temporal on its development server, which keeps state in memory: that can only favour it."""

import socket
import uuid

from temporalio.client import Client

from benchmarks.contestants.base import Contestant
from queuety.dev.programs import conda_prefix
from tests.support.waiting import until

SERVER = "temporalio-cli=1.7.0"


class Temporal(Contestant):
    async def open(self):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        self._address = f"127.0.0.1:{port}"
        # Left to itself, the server reports to its makers' version service.
        command = [
            *("env", "TEMPORAL_VERSION_CHECK_DISABLED=1", conda_prefix(SERVER) / "bin/temporal"),
            *("server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
            *("--disable-config-file", "--disable-config-env"),
        ]
        server = self.arena.site.spawn("server", command)
        until(lambda: self._address in server.output or f"localhost:{port}" in server.output, 60)
        self._client = await Client.connect(self._address)

    def start_workers(self, handlers, pods=1, peer_timeout=30):
        for _ in range(pods):
            self.arena.spawn("benchmarks.workers.for_temporal", handlers, self._address)
        self._timeout = peer_timeout

    async def dispatch(self, handler, payload):
        return await self._client.start_workflow(
            "OneActivity",
            args=(handler, payload, self._timeout),
            id=str(uuid.uuid4()),
            task_queue="default",
        )

    async def finish(self, job):
        await job.result()
