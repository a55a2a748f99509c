"""Keeps one QueuetyWorker's Deployment as it should be, and writes only when it is not."""

import logging
import time
from typing import NamedTuple

from queuety_operator.kube.api import DEPLOYMENTS, WORKERS, ApiError, unless_changed
from queuety_operator.loops.context import Context
from queuety_operator.model.deployment import Deployment
from queuety_operator.model.problem import Problem
from queuety_operator.model.worker import Worker
from queuety_operator.plan import deployment as plan
from queuety_operator.plan.pod import Blueprint

log = logging.getLogger("queuety.operator")

# A template that is wrong stays wrong, but admission policies answer in the same way, and change.
_RETRY_SECONDS = {"InvalidTemplate": 600, "DeploymentRefused": 10, "DeploymentConflict": 5}


class _Inputs(NamedTuple):
    """Any change to a Deployment's spec raises its generation, which is how drift shows."""

    worker: tuple[str, int]
    deployment: tuple[str, int, bool] | None
    replicas: int

    @classmethod
    def of(cls, worker: Worker, deployment: Deployment | None, replicas: int) -> "_Inputs":
        own = (worker.metadata.uid, worker.metadata.generation)
        if deployment is None:
            return cls(own, None, replicas)
        meta = deployment.metadata
        return cls(own, (meta.uid, meta.generation, plan.is_intact(worker, deployment)), replicas)


class Deployer:
    def __init__(self, context: Context) -> None:
        self.problem: Problem | None = None
        self.retry_at = float("inf")
        self._context = context
        self._settled: _Inputs | None = None

    async def ensure(self, worker: Worker, blueprint: Blueprint, replicas: int) -> None:
        api, cache, key = self._context.api, self._context.cache, worker.key
        cached = cache.deployments.one(key)
        inputs = _Inputs.of(worker, cached, replicas)
        if inputs == self._settled and time.monotonic() < self.retry_at:
            return None

        # The cache may lag, and an old spec would roll the pods back.
        current = await api.get(DEPLOYMENTS, key)
        if current and not plan.may_manage(worker, current):
            message = f"the Deployment {key.name} exists and belongs to something else"
            return self._settle(inputs, Problem("DeploymentConflict", message))
        cache.deployments.correct(key, current)
        fresh = await api.get(WORKERS, key)
        cache.workers.correct(key, fresh)
        if not fresh or fresh.terminating or _Inputs.of(fresh, current, replicas) != inputs:
            raise ApiError(409, "the cache was behind")

        try:
            manifest = plan.build(worker, blueprint, replicas)
            applied = await api.apply(DEPLOYMENTS, key, unless_changed(current, manifest))
        except ApiError as error:
            return self._settle(inputs, _explain(error))
        if not current or applied.metadata.generation != current.metadata.generation:
            log.info("%s: applied its Deployment, with %d replicas", key, replicas)
        cache.deployments.put(applied)
        return self._settle(_Inputs.of(worker, applied, replicas), None)

    async def scale(self, worker: Worker, replicas: int) -> None:
        """While a new template is refused, the last good one is still scaled."""
        deployments, key = self._context.cache.deployments, worker.key
        current = deployments.one(key)
        if not current or not plan.is_intact(worker, current) or current.spec.replicas == replicas:
            return
        body = unless_changed(current, {"spec": {"replicas": replicas}})
        try:
            deployments.put(await self._context.api.patch(DEPLOYMENTS, key, body))
        except ApiError as error:
            log.warning("%s: cannot be scaled: %s", key, _explain(error).message)

    def _settle(self, inputs: _Inputs, problem: Problem | None) -> None:
        self._settled, self.problem = inputs, problem
        wait = _RETRY_SECONDS[problem.reason] if problem else float("inf")
        self.retry_at = time.monotonic() + wait


def _explain(error: ApiError) -> Problem:
    """Raises the error again if it says nothing about the Deployment."""
    message = str(error)
    # Server-side apply reports an unknown field or a wrong type as an internal error.
    misshapen = error.status == 500 and message.startswith("failed to c") and "object" in message
    if misshapen or error.status in (400, 422):
        return Problem("InvalidTemplate", message)
    if error.status in (403, 413, 500):
        return Problem("DeploymentRefused", message)
    raise error
