"""The operator's Prometheus metrics: a fixed number of series for each QueuetyWorker."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from queuety.store.fleet import Counts
from queuety_operator.loops.tenant import Tenant
from queuety_operator.model.meta import Key, find
from queuety_operator.plan.requeues import CAUSES

T = TypeVar("T")

_LABELS = ["namespace", "worker"]

_COUNTS: dict[str, tuple[str, Callable[[Counts], float]]] = {
    "backlog_jobs": ("Pending jobs that are due.", lambda counts: counts.due),
    "backlog_age_seconds": (
        "The longest that a due job has waited, apart from paused and unclaimable ones.",
        lambda counts: counts.oldest_wait,
    ),
    "running_jobs": ("Jobs that are processing.", lambda counts: counts.processing),
    "unclaimable_jobs": (
        "Pending jobs whose handler no deployed worker has.",
        lambda counts: counts.unclaimable,
    ),
    "buried_jobs": ("Jobs that are out of attempts.", lambda counts: counts.buried),
}
_STATES: dict[str, tuple[str, Callable[[Tenant], float]]] = {
    "last_sweep_seconds": (
        "Time since this operator last swept the worker's database.",
        lambda tenant: time.monotonic() - tenant.swept_at,
    ),
    "worker_ready": (
        "1 if the worker's Ready condition is True.",
        lambda tenant: find(tenant.worker.status.conditions, "Ready").status == "True",
    ),
    "ready_pods": ("Pods that are ready.", lambda tenant: tenant.worker.status.ready_replicas),
    "draining_pods": ("Pods that drain.", lambda tenant: tenant.worker.status.draining_replicas),
}


class Metrics(Collector):
    def __init__(self) -> None:
        self.leading = False
        self.tenants: dict[Key, Tenant] = {}
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        prometheus.ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        meaning = "1 on the replica that leads. Only that one reports on workers."
        yield GaugeMetricFamily("queuety_operator_leader", meaning, self.leading)
        yield from _gauges(_STATES, self.tenants)
        # While a database is away its counts are unknown, which is not zero.
        counts = {key: tenant.counts for key, tenant in self.tenants.items() if tenant.counts}
        yield from _gauges(_COUNTS, counts)

        meaning = "Attempts on the worker's pods that were cut short, by cause."
        counter = CounterMetricFamily(
            "queuety_operator_requeues", meaning, labels=[*_LABELS, "cause"]
        )
        for key, tenant in self.tenants.items():
            for cause in CAUSES:  # zeros too, or increase() would miss each cause's first
                counter.add_metric([*key, cause], tenant.requeues[cause])
        yield counter


def _gauges(
    table: Mapping[str, tuple[str, Callable[[T], float]]], sources: Mapping[Key, T]
) -> Iterator[Metric]:
    for name, (meaning, read) in table.items():
        gauge = GaugeMetricFamily(f"queuety_operator_{name}", meaning, labels=_LABELS)
        for key, source in sources.items():
            gauge.add_metric(key, read(source))
        yield gauge
