"""Kubernetes Events about a QueuetyWorker."""

import logging
import uuid
from datetime import UTC, datetime

from queuety_operator.kube.api import EVENTS, Api, ApiError
from queuety_operator.model.worker import API_VERSION, KIND, Worker
from queuety_operator.plan.status import Notice

log = logging.getLogger("queuety.operator")


async def post(api: Api, worker: Worker, notice: Notice, once: str | None = None) -> None:
    """Logs the notice as well. An Event that cannot be posted is not worth a retry.

    Of the Events that share a `once`, only the first is kept.
    """
    level = logging.WARNING if notice.type == "Warning" else logging.INFO
    log.log(level, "%s: %s: %s", worker.key, notice.reason, notice.message)
    meta, now = worker.metadata, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    event = {
        "metadata": {"name": f"{meta.name}.{once or uuid.uuid4()}"},
        "involvedObject": {
            "apiVersion": API_VERSION,
            "kind": KIND,
            "namespace": meta.namespace,
            "name": meta.name,
            "uid": meta.uid,
        },
        "source": {"component": "queuety-operator"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
        **notice._asdict(),
    }
    try:
        await api.create(EVENTS, meta.namespace, event)
    except ApiError as error:
        if not error.conflict:
            log.warning("%s: cannot post an Event: %s", worker.key, error)
