"""A QueuetyWorker's status, and the Events that its changes call for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, get_args

from queuety_operator.model.deployment import Deployment
from queuety_operator.model.meta import WORKER_LABEL, Condition, find
from queuety_operator.model.pod import Pod
from queuety_operator.model.problem import Problem, Reason
from queuety_operator.model.worker import Jobs, Status, Worker

_LONGEST_MESSAGE = 1000
_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class Snapshot:
    worker: Worker
    deployment: Deployment | None
    pods: Sequence[Pod]
    jobs: Jobs | None
    deploy_problem: Problem | None
    database_problem: Problem | None
    now: datetime


class Notice(NamedTuple):
    type: str
    reason: str
    message: str


class _Verdict(NamedTuple):
    holds: bool
    reason: str
    message: str


def status(seen: Snapshot) -> Status:
    return Status(
        observed_generation=seen.worker.metadata.generation,
        selector=f"{WORKER_LABEL}={seen.worker.metadata.name}",
        desired_replicas=seen.deployment.spec.replicas if seen.deployment else 0,
        replicas=sum(pod.active for pod in seen.pods),
        ready_replicas=sum(pod.ready for pod in seen.pods),
        draining_replicas=sum(pod.terminating and not pod.finished for pod in seen.pods),
        jobs=None if seen.database_problem else seen.jobs,
        conditions=(
            _condition(seen, "Ready", _ready(seen)),
            _condition(seen, "Progressing", _progressing(seen)),
        ),
    )


def notices(before: Status, after: Status) -> list[Notice]:
    """One Event when a problem appears and one when it ends, however long it lasts."""
    old, new = find(before.conditions, "Ready"), find(after.conditions, "Ready")
    problems = get_args(Reason)
    found = []
    if new.reason in problems:
        if (old.reason, old.observed_generation) != (new.reason, new.observed_generation):
            found.append(Notice("Warning", new.reason, new.message))
    elif old.reason in problems:
        found.append(Notice("Normal", "Recovered", f"{old.reason} is over"))
    old, new = find(before.conditions, "Progressing"), find(after.conditions, "Progressing")
    if new.reason == "Stalled" != old.reason:
        found.append(Notice("Warning", new.reason, new.message))
    return found


def _ready(seen: Snapshot) -> _Verdict:
    if problem := seen.deploy_problem or seen.database_problem:
        return _Verdict(False, problem.reason, problem.message)
    if seen.deployment is None:
        return _Verdict(False, "PodsStarting", "the Deployment is being created")
    refusal = find(seen.deployment.status.conditions, "ReplicaFailure")
    if refusal.status == "True":
        return _Verdict(False, "PodsRefused", refusal.message)

    desired, ready = seen.deployment.spec.replicas, sum(pod.ready for pod in seen.pods)
    if desired == 0:
        return _Verdict(True, "ScaledToZero", "no pod is wanted")
    # An autoscaled worker stays ready while it grows.
    scaling = seen.worker.spec.autoscaling
    enough = min(desired, max(scaling.min_replicas, 1)) if scaling else desired
    summary = f"{ready} of {desired} pods are ready"
    if ready >= enough:
        return _Verdict(True, "PodsReady", summary)
    if trouble := _trouble(seen.pods):
        return _Verdict(False, "PodsFailing", trouble)
    return _Verdict(False, "PodsStarting", summary)


def _progressing(seen: Snapshot) -> _Verdict:
    if seen.deploy_problem:
        return _Verdict(False, seen.deploy_problem.reason, seen.deploy_problem.message)
    if seen.deployment is None:
        return _Verdict(True, "RollingOut", "the Deployment is being created")
    state, desired = seen.deployment.status, seen.deployment.spec.replicas
    current = state.observed_generation >= seen.deployment.metadata.generation
    counts = {state.replicas, state.updated_replicas, state.available_replicas}
    if not current or counts != {desired}:
        message = _trouble(seen.pods) or f"moving to {desired} up-to-date pods"
        if current and find(state.conditions, "Progressing").status == "False":
            return _Verdict(False, "Stalled", message)
        return _Verdict(True, "RollingOut", message)
    if any(pod.terminating and not pod.finished for pod in seen.pods):
        return _Verdict(True, "Draining", "old pods are finishing their jobs")
    return _Verdict(False, "Complete", "every pod is up to date")


def _trouble(pods: Sequence[Pod]) -> str | None:
    """Why the first pod that cannot start cannot."""
    for pod in sorted(pods, key=lambda each: each.metadata.name):
        if not pod.active or pod.ready:
            continue
        name = pod.metadata.name
        scheduled = find(pod.status.conditions, "PodScheduled")
        if scheduled.status == "False":
            return f"pod {name}: {scheduled.reason}: {scheduled.message}"
        for container in (*pod.status.init_container_statuses, *pod.status.container_statuses):
            where, state = f"pod {name}, container {container.name}", container.state
            if state.waiting and state.waiting.reason not in _ON_ITS_WAY:
                return f"{where}: {state.waiting.reason}: {state.waiting.message}"
            if state.terminated and state.terminated.exit_code:
                return f"{where}: {state.terminated.reason} ({state.terminated.exit_code})"
    return None


def _condition(seen: Snapshot, kind: str, verdict: _Verdict) -> Condition:
    previous = find(seen.worker.status.conditions, kind)
    unchanged = previous.status == str(verdict.holds)
    return Condition(
        type=kind,
        status=str(verdict.holds),
        reason=verdict.reason,
        message=verdict.message[:_LONGEST_MESSAGE],
        observed_generation=seen.worker.metadata.generation,
        last_transition_time=(
            previous.last_transition_time if unchanged else f"{seen.now:%Y-%m-%dT%H:%M:%SZ}"
        ),
    )
