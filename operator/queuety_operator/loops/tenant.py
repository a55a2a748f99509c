"""A QueuetyWorker as its database's loops know it, with what they have found out for it."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from queuety.store.fleet import Activity, Counts, Fleet, OomKill
from queuety_operator.model.pod import Pod
from queuety_operator.model.worker import Jobs, Worker
from queuety_operator.plan import evidence, scaling
from queuety_operator.plan.requeues import Allowance

# The crash itself may be stored well after the kill, by a sidecar that was away.
_REFINE_SECONDS = 120


@dataclass(eq=False)
class Tenant:
    worker: Worker
    revision: str | None = None
    load: scaling.Load | None = None
    counts: Counts | None = None
    swept_at: float = field(default_factory=time.monotonic)
    requeues: Counter[str] = field(default_factory=Counter)
    allowances: defaultdict[str, Allowance] = field(default_factory=lambda: defaultdict(Allowance))
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    _history: scaling.History = ()
    _kills: dict[OomKill, float] = field(default_factory=dict)

    @property
    def fleet(self) -> Fleet:
        spec = self.worker.spec
        most = spec.autoscaling.max_replicas * spec.slots if spec.autoscaling else 0
        return Fleet(self.revision, spec.queues, most)

    @property
    def jobs(self) -> Jobs | None:
        if (counts := self.counts) is None:
            return None
        return Jobs(counts.pending, counts.processing, counts.unclaimable, counts.buried)

    def is_idle(self, pod: Pod) -> bool:
        return self.load is not None and pod.metadata.uid not in self.load.busy

    def surveyed(self, pods: Sequence[Pod], activity: Mapping[str, Activity], due: int) -> None:
        load, self._history = scaling.assess(
            self.worker.spec, pods, activity, due, self._history, time.monotonic()
        )
        if load != self.load:
            self.load = load
            self.wake.set()

    def counted(self, counts: Mapping[str, Counts]) -> None:
        own = [counts[queue] for queue in self.worker.spec.queues if queue in counts]
        before, self.counts = (
            self.jobs,
            Counts(
                pending=sum(each.pending for each in own),
                processing=sum(each.processing for each in own),
                unclaimable=sum(each.unclaimable for each in own),
                buried=sum(each.buried for each in own),
                due=sum(each.due for each in own),
                oldest_wait=max((each.oldest_wait for each in own), default=0),
            ),
        )
        if self.jobs != before:
            self.wake.set()

    def forget(self) -> None:
        """The database is away, or is another one: what it said no longer holds."""
        self.load, self.counts, self._history = None, None, ()

    def note_oom_kills(self, pods: Sequence[Pod]) -> None:
        """Kept here because a draining pod is deleted as soon as its worker has been killed."""
        now = time.monotonic()
        shown = {kill: now for pod in pods for kill in evidence.oom_kills(pod)}
        self._kills = shown | {
            kill: seen_at
            for kill, seen_at in self._kills.items()
            if kill in shown or now - seen_at < _REFINE_SECONDS
        }

    def recent_oom_kills(self) -> list[OomKill]:
        now = time.monotonic()
        return [kill for kill, seen_at in self._kills.items() if now - seen_at < _REFINE_SECONDS]
