"""How many pods a worker should have."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from queuety.store.fleet import Activity
from queuety_operator.model.pod import Pod
from queuety_operator.model.worker import Spec

# A pod's marks change at most twice in this time, however many jobs it runs.
LONG_JOB_SECONDS = 10

History = tuple[tuple[float, int], ...]
"""The needs that may yet be the peak, highest first, each with the time at which it last held."""


@dataclass(frozen=True)
class Load:
    busy: frozenset[str]  # UIDs of the pods that run a job
    long: frozenset[str]  # and of those that have run one for LONG_JOB_SECONDS
    need: int  # pods, now
    peak: int  # the most pods needed within idleSeconds


def assess(
    spec: Spec,
    pods: Sequence[Pod],
    activity: Mapping[str, Activity],
    due: int,
    history: History,
    now: float,
) -> tuple[Load, History]:
    """Takes in one survey. Start with an empty history, also after a gap in the surveys."""
    working = {uid: activity[uid] for pod in pods if (uid := pod.metadata.uid) in activity}
    busy = frozenset(uid for uid, each in working.items() if each.running)
    long = frozenset(uid for uid, each in working.items() if each.longest >= LONG_JOB_SECONDS)
    if spec.autoscaling is None:
        return Load(busy, long, 0, 0), ()

    # A draining pod finishes its own jobs, so they call for no other.
    staying = {pod.metadata.uid for pod in pods if pod.active} & working.keys()
    jobs = due + sum(working[uid].running for uid in staying)
    need = max(
        math.ceil(jobs / spec.slots),
        len(long & staying),  # long jobs are not moved just to pack them more tightly
        min(len(staying), 1),  # jobs that start and end between two surveys
    )
    history = _remember(history, need, now, spec.autoscaling.idle_seconds)
    return Load(busy, long, need, peak=history[0][1]), history


def _remember(history: History, need: int, now: float, seconds: float) -> History:
    # The previous need may have held until just now. An unknown one may have been anything.
    previous = history[-1][1] if history else sys.maxsize
    older = (*history[:-1], (now, previous))
    return (*((at, n) for at, n in older if n > need and now - at < seconds), (now, need))


def replicas(spec: Spec, current: int, load: Load | None) -> int:
    """Without a load, which is while the database cannot be reached, the count holds."""
    if spec.autoscaling is None:
        return spec.replicas
    wanted = max(load.need, min(current, load.peak)) if load else current
    return min(max(wanted, spec.autoscaling.min_replicas), spec.autoscaling.max_replicas)
