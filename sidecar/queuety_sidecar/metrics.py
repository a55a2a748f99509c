"""The pod's Prometheus metrics. Their labels are bounded by the handlers that its code defines."""

from time import monotonic

import prometheus_client as prometheus

from queuety_sidecar.pod import Pod
from queuety_sidecar.state import Lease
from queuety_sidecar.uplink import Uplink

ATTEMPT_BUCKETS = (0.01, 0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
FLUSH_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)


class Metrics:
    def __init__(self, pod: Pod, uplink: Uplink) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        held = pod.leases.held.values()

        def silences() -> list[tuple[float, float]]:
            return [(monotonic() - lease.heard_at, lease.stale_timeout) for lease in held]

        for name, meaning, read in (
            ("running_jobs", "Attempts that this pod holds.", lambda: len(held)),
            (
                "slots",
                "Attempts that its workers can run at once.",
                lambda: sum(one.slots or 0 for one in pod.processes.values() if not one.retired),
            ),
            (
                "oldest_beat_seconds",
                "The longest that a running job has now gone without a beat.",
                lambda: max((age for age, _ in silences()), default=0),
            ),
            (
                "oldest_beat_ratio",
                "The largest share of its stale timeout that a running job has been silent for.",
                lambda: max((age / timeout for age, timeout in silences()), default=0),
            ),
            (
                "last_report_seconds",
                "Time since PostgreSQL last took this sidecar's report.",
                lambda: monotonic() - uplink.reported_at,
            ),
            (
                "last_sweep_seconds",
                "Time since anyone swept the database, as far as this sidecar knows.",
                lambda: monotonic() - uplink.swept_at,
            ),
        ):
            prometheus.Gauge(f"queuety_sidecar_{name}", meaning, registry=registry).set_function(
                read
            )

        self._attempts = prometheus.Counter(
            "queuety_sidecar_attempts",
            "Attempts that ended, by outcome: completed, or the cause.",
            ["handler", "outcome"],
            registry=registry,
        )
        self._durations = prometheus.Histogram(
            "queuety_sidecar_attempt_seconds",
            "How long attempts ran.",
            ["handler"],
            buckets=ATTEMPT_BUCKETS,
            registry=registry,
        )
        flushes = prometheus.Histogram(
            "queuety_sidecar_flush_seconds",
            "How long a round trip to PostgreSQL takes, with its commit.",
            buckets=FLUSH_BUCKETS,
            registry=registry,
        )
        pod.leases.on_closed = self._count
        uplink.on_exchanged = flushes.observe

    def render(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    def _count(self, lease: Lease, outcome: str) -> None:
        # A loop that takes any handler could meet any number of names.
        named = lease.owner is not None and lease.owner.handlers is not None
        handler = lease.handler if named else ""
        self._attempts.labels(handler, outcome).inc()
        self._durations.labels(handler).observe(monotonic() - lease.started_at)
