"""Wires the sidecar together, and ends it without losing a write."""

import asyncio
import contextlib
import logging
import math
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import uvloop

from queuety import logs
from queuety.store import credentials
from queuety.store.session import Session
from queuety_sidecar import health, home
from queuety_sidecar.dispatcher import Dispatcher
from queuety_sidecar.peer import Peer
from queuety_sidecar.pod import Pod
from queuety_sidecar.relay import Relay
from queuety_sidecar.settings import Settings
from queuety_sidecar.supervisor import STOP_SIGNALS
from queuety_sidecar.uplink import Uplink
from queuety_sidecar.watchdog import Watchdog

log = logging.getLogger("queuety.sidecar")

# A forced delete leaves about a second between the sidecar's SIGTERM and its SIGKILL.
LAST_WORDS = 0.2
LAST_WRITES = 3.0


def run(settings: Settings) -> None:
    logs.configure()
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    source = _credentials(settings)
    place = home.place()
    sidecar_id, listener = home.move_in(settings.socket, in_pod=place.pod_uid is not None)

    def on_lease_ended(whose: str) -> None:
        if whose == sidecar_id:
            uplink.report_now()

    channels = {
        "queuety_work": lambda queue: uplink.work_arrived(queue),
        "queuety_later": lambda queue: uplink.work_delayed(queue),
        "queuety_lease": on_lease_ended,
    }
    wakeup = asyncio.Event()
    pod = Pod(settings, place.pod, wakeup.set)
    relay = Relay(Session(source, listen=channels))
    dispatcher = Dispatcher(pod, relay)
    uplink: Uplink = Uplink(
        Session(source), dispatcher, wakeup, sidecar_id, place, relay.sweep_soon
    )

    stop = asyncio.Event()
    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, stop.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    abandoned = asyncio.Event()

    def on_stdin_closed() -> None:
        loop.remove_reader(sys.stdin)
        abandoned.set()
        stop.set()

    if settings.private:
        loop.add_reader(sys.stdin, on_stdin_closed)

    # uvloop closes a server that nothing refers to.
    servers = [
        await loop.create_unix_server(partial(Peer, dispatcher), sock=listener, backlog=1024)
    ]
    if settings.health_port is not None:
        from queuety_sidecar.metrics import Metrics  # 2 MB that only a scraped sidecar needs

        servers.append(await health.serve(settings.health_port, Metrics(pod, uplink).render))
    if not settings.private:
        log.info("listening on %s", settings.socket)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(part.run()) for part in (uplink, relay, Watchdog(pod, uplink))]
        await stop.wait()
        uplink.claiming = False
        if abandoned.is_set():
            await _until(lambda: not any(one.running for one in pod.processes.values()), 2)
        await _wind_down(pod, uplink)
        for task in tasks:
            task.cancel()
    if abandoned.is_set():
        _remove_private_folder(Path(settings.socket))


async def _wind_down(pod: Pod, uplink: Uplink) -> None:
    """Jobs of a terminating pod are handed off. Others stay, for the next sidecar to adopt."""
    doomed = [
        lease
        for worker in pod.processes.values()
        if pod.handoff_at(worker) < math.inf and not worker.retired
        for lease in worker.running.values()
    ]
    for lease in doomed:
        pod.leases.interrupt(lease, "handoff")
    await _until(lambda: all(lease.ending or lease.over_at for lease in doomed), LAST_WORDS)
    for lease in doomed:
        pod.leases.end_interrupted(lease)

    if pod.leases.unwritten:
        uplink.report_now()
    await _until(lambda: not pod.leases.unwritten, LAST_WRITES)


async def _until(condition: Callable[[], bool], timeout: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not condition():
                await asyncio.sleep(0.002)


def _credentials(settings: Settings) -> credentials.Credentials:
    if settings.database_dir is not None:
        return partial(credentials.from_directory, settings.database_dir)
    dsn = settings.database_url or ""
    credentials.parse(dsn)
    return lambda: dsn


def _remove_private_folder(socket: Path) -> None:
    with contextlib.suppress(OSError):
        for file in socket.parent.glob(f"{socket.name}*"):
            file.unlink()
        socket.parent.rmdir()
