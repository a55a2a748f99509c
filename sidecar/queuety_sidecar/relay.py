"""The sidecar's second connection: notifications, sweeps, and client calls from the pod.

Whatever is slow here delays no beat.
"""

import asyncio
import contextlib
import logging
from time import monotonic

from msgspec import Raw

from queuety import protocol as p
from queuety.errors import QueuetyError
from queuety.store.session import NotSent, Session
from queuety.store.sweep import sweep
from queuety_sidecar.state import Process

log = logging.getLogger("queuety.sidecar")

PROBE_INTERVAL = 5.0
RETRY_INTERVAL = 0.25
# How long a call waits for PostgreSQL to come back.
CALL_PATIENCE = 30.0
CALL_OVERHEAD = 4096


class Relay:
    def __init__(self, session: Session) -> None:
        self.weight = 0  # of the calls that wait here
        self._session = session
        self._sweep_wanted = asyncio.Event()
        self._calls: set[asyncio.Task[None]] = set()

    def sweep_soon(self) -> None:
        self._sweep_wanted.set()

    async def run(self) -> None:
        """Sweeps on request, and otherwise keeps the connection listening."""
        probed_at = 0.0
        while True:
            try:
                if self._sweep_wanted.is_set():
                    self._sweep_wanted.clear()
                    if (await sweep(self._session)).more:
                        self.sweep_soon()
                elif not self._session.connected or monotonic() > probed_at + PROBE_INTERVAL:
                    await self._session.probe()
                    probed_at = monotonic()
            except QueuetyError as error:
                # The uplink reports outages, and polls for whatever a notification would bring.
                log.log(
                    logging.DEBUG if isinstance(error, NotSent) else logging.WARNING, "%s", error
                )
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):  # wait_for() can swallow a cancellation
                    await self._sweep_wanted.wait()

    def call(self, caller: Process, frame: p.Call) -> None:
        self.weight += len(frame.argument) + CALL_OVERHEAD
        task = asyncio.create_task(self._answer(caller, frame))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def _answer(self, caller: Process, frame: p.Call) -> None:
        try:
            caller.send(p.Reply(frame.request, Raw(await self._call(frame))))
        except QueuetyError as error:
            caller.send(p.Error(error.code, str(error), frame.request))
        finally:
            self.weight -= len(frame.argument) + CALL_OVERHEAD

    async def _call(self, frame: p.Call) -> bytes:
        give_up_at = monotonic() + CALL_PATIENCE
        while True:
            try:
                answer = await self._session.call(frame.routine, bytes(frame.argument))
            except NotSent:
                if monotonic() > give_up_at:
                    raise
                await asyncio.sleep(RETRY_INTERVAL)
            else:
                return answer.replace(b"\n", b"")  # PostgreSQL breaks lines between JSON values
