"""The loop of one QueuetyWorker: its database, its Deployment, its pods' marks and its status."""

import asyncio
import logging
import time
from datetime import UTC, datetime

import msgspec

from queuety_operator.kube import events
from queuety_operator.kube.api import PODS, WORKERS, ApiError, unless_changed
from queuety_operator.kube.secrets import Secrets
from queuety_operator.loops.context import Context, pause
from queuety_operator.loops.database import Database, Databases
from queuety_operator.loops.deployer import Deployer
from queuety_operator.loops.tenant import Tenant
from queuety_operator.model.meta import Key
from queuety_operator.model.problem import Problem
from queuety_operator.model.worker import Worker
from queuety_operator.plan import marks, pod, scaling, status

log = logging.getLogger("queuety.operator")

_RETRY_SECONDS = 2.0
_SECRET_RETRY_SECONDS = 4.0
_STATUS_SECONDS = 0.5  # between two writes
_PASS_DEADLINE = 900  # generous, since a pass may queue behind those of all other workers


class WorkerLoop:
    def __init__(
        self, context: Context, tenant: Tenant, secrets: Secrets, databases: Databases
    ) -> None:
        self._context, self._secrets, self._databases = context, secrets, databases
        self._key, self._tenant = tenant.worker.key, tenant
        self._deployer = Deployer(context)
        self._version: tuple[str, int] | None = None
        self._blueprint: pod.Blueprint | None = None
        self._template_problem: Problem | None = None
        self._database: Database | None = None
        self._secret_problem: Problem | None = None
        self._secret_read_at: float | None = None
        self._status_written_at = float("-inf")

    async def run(self) -> None:
        """Returns once the QueuetyWorker is gone. Its owner references do the rest."""
        try:
            while worker := self._context.cache.workers.one(self._key):
                try:
                    with self._context.health.step(str(self._key), _PASS_DEADLINE):
                        again_at = await self.reconcile(worker)
                except ApiError as error:
                    if not error.conflict:
                        log.warning("%s: %s", self._key, error)
                    await asyncio.sleep(0.05 if error.conflict else _RETRY_SECONDS)
                except Exception:  # whatever is wrong with this one, the others go on
                    log.exception("%s: cannot be reconciled", self._key)
                    await pause(self._tenant.wake, self._context.settings.resync_seconds)
                else:
                    await pause(self._tenant.wake, again_at - time.monotonic())
        finally:
            self._leave_database()

    async def reconcile(self, worker: Worker) -> float:
        """One pass. Returns the time of the next, unless something changes before."""
        self._take_spec(worker)
        if time.monotonic() >= self._secret_due():
            await self._find_database(worker)
        if worker.terminating:
            return self._secret_due()
        await self._deploy(worker)
        await self._mark_pods(worker, shrinking=False)
        status_due = await self._report(worker)
        retry_at = self._deployer.retry_at if self._blueprint else float("inf")
        return min(self._secret_due(), retry_at, status_due)

    def _take_spec(self, worker: Worker) -> None:
        previous, self._tenant.worker = self._tenant.worker, worker
        version = (worker.metadata.uid, worker.metadata.generation)
        if version == self._version:
            return
        self._version = version
        if worker.spec.database != previous.spec.database:
            self._secret_read_at = None
        if worker.spec.autoscaling != previous.spec.autoscaling:
            self._tenant.load = None  # it was worked out for other bounds, or for none
        try:
            self._blueprint = pod.build(
                worker, self._context.settings.sidecar, self._context.cluster
            )
            self._template_problem, self._tenant.revision = None, self._blueprint.revision
        except Problem as problem:
            self._blueprint, self._template_problem = None, problem
        if self._database:
            self._database.recount()

    @property
    def _deploy_problem(self) -> Problem | None:
        return self._template_problem or self._deployer.problem

    @property
    def _database_problem(self) -> Problem | None:
        return self._database.problem if self._database else self._secret_problem

    def _secret_due(self) -> float:
        if self._secret_read_at is None:
            return 0
        wait = self._context.settings.resync_seconds
        if self._database_problem:  # the Secret may be about to appear, or have a new password
            wait = min(wait, _SECRET_RETRY_SECONDS)
        # Each Secret has its own moment in the period: reads are spread, and its users share one.
        secret = (self._key.namespace, self._tenant.worker.spec.database.secret_ref.name)
        return self._secret_read_at + wait - (self._secret_read_at + hash(secret) % 9973 / 7) % wait

    async def _find_database(self, worker: Worker) -> None:
        try:
            login = await self._secrets.login(worker)
        except Problem as problem:
            self._leave_database()
            self._secret_problem = problem
        else:
            if not self._database or self._database.login != login:
                self._leave_database()
                self._database = self._databases.join(self._tenant, login)
        self._secret_read_at = time.monotonic()

    def _leave_database(self) -> None:
        if self._database:
            self._databases.leave(self._tenant, self._database)
            self._database = None

    async def _deploy(self, worker: Worker) -> None:
        current, wanted = self._replicas(worker)
        if wanted < current and self._database and not self._database.problem:
            # The ReplicaSet picks its victims at once, so the marks must be there and be new.
            await self._database.survey_now()
            current, wanted = self._replicas(worker)
            await self._mark_pods(worker, shrinking=wanted < current)
        if self._blueprint:
            await self._deployer.ensure(worker, self._blueprint, wanted)
        if self._deploy_problem:
            # The load is that of the new spec's queues and slots, which says little of idleness.
            least = current if worker.spec.autoscaling else 0
            await self._deployer.scale(worker, max(wanted, least))

    def _replicas(self, worker: Worker) -> tuple[int, int]:
        deployment = self._context.cache.deployments.one(self._key)
        current = deployment.spec.replicas if deployment else 0
        return current, scaling.replicas(worker.spec, current, self._tenant.load)

    async def _mark_pods(self, worker: Worker, shrinking: bool) -> None:
        api, pods, load = self._context.api, self._context.cache.pods, self._tenant.load
        if load is None:
            return
        for each in pods.all(self._key):
            if changes := marks.changes(worker.spec, each, load, shrinking):
                key = Key(self._key.namespace, each.metadata.name)
                body = {"metadata": {"uid": each.metadata.uid, "annotations": changes}}
                try:
                    pods.put(await api.patch(PODS, key, body))
                except ApiError as error:
                    # Marks are advice. A pod that refuses them must not hold up a rollout.
                    if error.missing:
                        pods.drop(each)
                    else:
                        log.warning("%s: cannot mark pod %s: %s", self._key, key.name, error)

    async def _report(self, worker: Worker) -> float:
        """Returns when a write that is being held back falls due."""
        api, cache = self._context.api, self._context.cache
        if not self._deploy_problem and not self._database_problem and self._tenant.load is None:
            return float("inf")  # the database's first answer wakes this loop
        seen = status.Snapshot(
            worker=worker,
            deployment=cache.deployments.one(self._key),
            pods=cache.pods.all(self._key),
            jobs=self._tenant.jobs or worker.status.jobs,
            deploy_problem=self._deploy_problem,
            database_problem=self._database_problem,
            now=datetime.now(UTC),
        )
        wanted = status.status(seen)
        if wanted == worker.status:
            return float("inf")
        if time.monotonic() < (due := self._status_written_at + _STATUS_SECONDS):
            return due
        body = unless_changed(worker, {"status": msgspec.to_builtins(wanted)})
        try:
            cache.workers.put(await api.patch(WORKERS, self._key, body, "status"))
        except ApiError as error:
            if error.conflict or error.missing:
                cache.workers.correct(self._key, await api.get(WORKERS, self._key))
                return 0
            raise
        self._status_written_at = time.monotonic()
        for notice in status.notices(worker.status, wanted):
            await events.post(api, worker, notice)
        return float("inf")
