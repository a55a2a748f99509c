"""Feeds the cache: from kopf's watches, and from fresh lists."""

import asyncio
import itertools
import logging
from collections.abc import Collection
from typing import Any

import kopf
import msgspec
from kubernetes.aio.client.api_client import ApiClient

from queuety_operator.health import Health
from queuety_operator.kube.api import Api, ApiError
from queuety_operator.kube.cache import Cache, Shelf
from queuety_operator.kube.client import new_session
from queuety_operator.settings import Settings

log = logging.getLogger("queuety.operator")

_LIST_DEADLINE = 300


async def relist(api: Api, cache: Cache, settings: Settings, health: Health) -> bool:
    """One pass over every namespace. Returns whether any of them could be listed."""
    listed = False
    for namespace in settings.watch_namespaces or (None,):
        try:
            with health.step("listing", _LIST_DEADLINE):
                for shelf in cache.shelves:
                    await shelf.relist(api, namespace)
            listed = True
        except ApiError as error:
            hint = "; is the QueuetyWorker CRD installed?" if error.status == 404 else ""
            log.warning("cannot list %s: %s%s", namespace or "the cluster", error, hint)
    return listed


async def keep_relisting(api: Api, cache: Cache, settings: Settings, health: Health) -> None:
    while True:
        await asyncio.sleep(settings.resync_seconds)
        await relist(api, cache, settings, health)


async def start_kopf(
    client: ApiClient, cache: Cache, settings: Settings, identity: str
) -> Collection[asyncio.Task[Any]]:
    """Only event handlers: the other kinds add finalizers, or keep state in annotations."""
    registry, options = kopf.OperatorRegistry(), kopf.OperatorSettings()
    options.scanning.disabled = True  # it would need the right to list CRDs and namespaces
    options.posting.enabled = False
    options.persistence.finalizer = "queuety.dev/never-added"  # kopf removes the one named here
    options.watching.server_timeout = 300
    options.watching.client_timeout = 330
    options.watching.connect_timeout = 10
    options.watching.reconnect_backoff = 0.5
    options.networking.request_timeout = 30
    # When retries run out kopf exits, and one deleted namespace must not stop the others.
    options.networking.error_backoffs = itertools.repeat(3.0)

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        server = client.configuration.host
        return kopf.AiohttpSession(server=server, aiohttp_session=new_session(client))

    for shelf in cache.shelves:
        _watch(shelf, registry, options)
    return await kopf.spawn_tasks(
        registry=registry,
        settings=options,
        identity=identity,  # type: ignore[arg-type]
        standalone=True,
        clusterwide=not settings.watch_namespaces,
        namespaces=settings.watch_namespaces,
    )


def _watch(
    shelf: Shelf[Any], registry: kopf.OperatorRegistry, options: kopf.OperatorSettings
) -> None:
    kind = shelf.kind
    if kind.selector:  # on the server; a handler's own filter would still receive every pod
        options.watching.label_selectors[kind.api_version, kind.plural] = kind.selector

    @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
    async def observe(event: kopf.RawEvent, **_: Any) -> None:
        item = msgspec.convert(event["object"], kind.model)
        if event["type"] == "DELETED":
            shelf.drop(item)
        else:
            shelf.put(item)
