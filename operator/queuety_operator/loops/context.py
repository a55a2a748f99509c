"""What all of the leader's loops share."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from queuety_operator.health import Health
from queuety_operator.kube.api import Api
from queuety_operator.kube.cache import Cache
from queuety_operator.settings import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    cluster: str
    cache: Cache
    health: Health
    api: Api
    urgent_api: Api  # for evidence, which must not wait for hundreds of Deployments
    api_steady_seconds: Callable[[], float]


async def pause(wake: asyncio.Event, seconds: float) -> None:
    """Sleeps until the time is up or `wake` is set, and then clears it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()
    wake.clear()
