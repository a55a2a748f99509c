"""Leadership by Lease.

It saves work, and correctness does not rest on it: sweeps are fenced in the database, and writes
to the API server name the version that they saw. So a leader that cannot reach the API server
goes on detecting dead jobs until it learns of a successor.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from queuety_operator.health import Health
from queuety_operator.kube.api import LEASES, Api, ApiError, unless_changed
from queuety_operator.model.lease import Lease
from queuety_operator.model.meta import Key, Manifest

log = logging.getLogger("queuety.operator")

_DURATION = 10
_RENEW_SECONDS = 2.0
_WATCH_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_OUTAGE_SECONDS = 7  # without an answer; one request that times out is not an outage


class Election:
    def __init__(self, api: Api, key: Key, identity: str, health: Health) -> None:
        self._api, self._key, self._identity, self._health = api, key, identity, health
        self._leading = False
        self._lease: Lease | None = None
        self._changed_at = self._steady_since = self._answered_at = time.monotonic()

    def api_steady_seconds(self) -> float:
        """How long the API server has been answering. Standbys know too, for their takeover."""
        return self._answered_at - self._steady_since

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead()` whenever this process is the leader."""
        try:
            while True:
                await self._while_leading_is(False, _WATCH_SECONDS)
                log.info("%s leads", self._identity)
                async with asyncio.TaskGroup() as group:
                    leader = group.create_task(lead())
                    await self._while_leading_is(True, _RENEW_SECONDS)
                    leader.cancel()
                log.warning("%s has lost the Lease and stands by", self._identity)
        finally:
            with contextlib.suppress(ApiError):
                await self._release()

    async def _while_leading_is(self, leading: bool, pause: float) -> None:
        while True:
            wait = pause
            try:
                with self._health.step("the election", 30):
                    await self._contend()
            except ApiError as error:
                if not error.conflict:
                    log.warning("cannot hold or read the Lease %s: %s", self._key, error)
                    wait = _RETRY_SECONDS
            if self._leading != leading:
                return
            await asyncio.sleep(wait)

    async def _contend(self) -> None:
        lease = await self._api.get(LEASES, self._key)
        now = time.monotonic()
        if now - self._answered_at > _OUTAGE_SECONDS:
            # The holder could not renew either, so its time starts again.
            self._steady_since = self._changed_at = now
        self._answered_at = now
        # Expiry is judged by how long the Lease has stood still here, never by another's clock.
        if lease != self._lease:
            self._lease, self._changed_at = lease, now

        holder = lease and lease.spec.holder_identity
        if lease is None:
            body = {"metadata": {"name": self._key.name}, "spec": self._claim(new=True)}
            await self._api.create(LEASES, self._key.namespace, body)
        elif not holder or holder == self._identity or now - self._changed_at >= _DURATION:
            await self._write(lease, self._claim(new=holder != self._identity))
        else:
            self._leading = False
            return
        self._leading = True

    def _claim(self, new: bool) -> Manifest:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": _DURATION}
        return spec | {"renewTime": now} | ({"acquireTime": now} if new else {})

    async def _release(self) -> None:
        lease = await self._api.get(LEASES, self._key) if self._leading else None
        if lease and lease.spec.holder_identity == self._identity:
            await self._write(lease, {"holderIdentity": None})

    async def _write(self, lease: Lease, spec: Manifest) -> None:
        await self._api.patch(LEASES, self._key, unless_changed(lease, {"spec": spec}))
