"""Model objects for the pure tests, made as the operator makes them: from manifests."""

import msgspec

from queuety_operator.model.pod import Pod
from queuety_operator.model.worker import Worker

SPEC = {
    "image": "reports:1",
    "app": "reports.jobs:app",
    "database": {"secretRef": {"name": "db", "key": "uri"}},
    "queues": ["default"],
    "replicas": 1,
    "concurrency": 1,
    "processes": 1,
    "staleTimeoutSeconds": 600,
    "drain": {"timeoutSeconds": 3600},
}


def metadata(name="reports", **fields):
    return {"name": name, "namespace": "team", "uid": name, "generation": 1} | fields


def worker(status=None, **spec):
    manifest = {"metadata": metadata(), "spec": SPEC | spec, "status": status or {}}
    return msgspec.convert(manifest, Worker)


def pod(name="a", terminating=False, annotations=None, **status):
    meta = metadata(name, labels={"queuety.dev/worker": "reports"}, annotations=annotations or {})
    if terminating:
        meta["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return msgspec.convert({"metadata": meta, "status": running | status}, Pod)
