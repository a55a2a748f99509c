"""Starts the operator's parts, and stops them on SIGTERM."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version

import kopf

from queuety import logs
from queuety_operator import health as probes
from queuety_operator.health import Health
from queuety_operator.kube import watches
from queuety_operator.kube.api import Api, ApiError
from queuety_operator.kube.cache import Cache
from queuety_operator.kube.client import connect
from queuety_operator.kube.election import Election
from queuety_operator.loops.context import Context
from queuety_operator.loops.leader import lead
from queuety_operator.loops.metrics import Metrics
from queuety_operator.model.meta import Key
from queuety_operator.settings import Settings, from_environment

log = logging.getLogger("queuety.operator")

_RETRY_SECONDS = 2


def main() -> None:
    """Runs until SIGTERM or SIGINT. Raises ConfigurationError for a bad setting."""
    settings = from_environment(os.environ, version("queuety"))
    # libpq would use these to fill whatever a user's connection string leaves out.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    logs.configure()
    logging.getLogger("kopf").setLevel(logging.WARNING)  # it logs every event that it handles
    with contextlib.suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(_run(settings))


async def _run(settings: Settings) -> None:
    loop, this = asyncio.get_running_loop(), asyncio.current_task()
    assert this is not None
    loop.add_signal_handler(signal.SIGTERM, this.cancel)  # until kopf installs its own
    # Name lookups block a thread each, and those of dead databases must leave some over.
    loop.set_default_executor(ThreadPoolExecutor(256))

    health, cache, metrics = Health(), Cache(), Metrics()
    async with (
        probes.serve(health, metrics.render, settings.health_port),
        await connect() as client,
    ):
        api, lists = Api(client, width=16, timeout=10), Api(client, width=1, timeout=15)
        cluster = await _cluster_id(api, settings)
        while not await watches.relist(lists, cache, settings, health):
            await asyncio.sleep(_RETRY_SECONDS)

        identity = settings.pod or f"{socket.gethostname()}-{os.getpid()}"
        lease = Key(settings.namespace, settings.lease)
        election = Election(Api(client, width=1, timeout=3), lease, identity, health)
        urgent_api = Api(client, width=32, timeout=3)
        context = Context(
            settings, cluster, cache, health, api, urgent_api, election.api_steady_seconds
        )
        tasks = [
            *await watches.start_kopf(client, cache, settings, identity),
            asyncio.create_task(watches.keep_relisting(lists, cache, settings, health)),
            asyncio.create_task(election.run(partial(lead, context, metrics))),
        ]
        health.ready = True
        log.info("%s serves %s", identity, ", ".join(settings.watch_namespaces) or "the cluster")
        await kopf.run_tasks(tasks, ignored={this})  # when one ends, it stops the others


async def _cluster_id(api: Api, settings: Settings) -> str:
    """The UID of the operator's namespace: unique, lasting, and readable with a mere Role."""
    while True:
        try:
            return await api.namespace_uid(settings.namespace)
        except ApiError as error:
            log.warning("cannot read the namespace %s: %s", settings.namespace, error)
            await asyncio.sleep(_RETRY_SECONDS)
