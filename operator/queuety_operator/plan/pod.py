"""Builds a worker's pod template."""

import hashlib
from dataclasses import dataclass

import msgspec

from queuety_operator.model.meta import WORKER_LABEL, Key, Manifest
from queuety_operator.model.pod import SIDECAR, WORKER
from queuety_operator.model.worker import Spec, Worker
from queuety_operator.plan import credentials
from queuety_operator.plan.template import DATABASE_VOLUME, SOCKET_VOLUME, merge
from queuety_operator.settings import Sidecar

_SOCKET_DIR = "/run/queuety"
_DATABASE_DIR = "/etc/queuety/database"
_HEALTH_PORT = 9797
_IMAGE_USER = 10001

_HANDOFF_SECONDS = 2
_EXIT_SECONDS = 10  # after the drain timeout, for the worker and then the sidecar to end
# Kubernetes' own 300 s would leave a lost node's idle pods unreplaced for that long.
_LOST_NODE_SECONDS = 20


@dataclass(frozen=True)
class Blueprint:
    template: Manifest
    revision: str  # under which its pods announce their handlers


def build(worker: Worker, sidecar: Sidecar, cluster: str) -> Blueprint:
    """Raises Problem for a `template` that cannot be merged."""
    spec = worker.spec
    # The sidecar's version is left out, so that known handlers outlast an operator upgrade.
    identity = [cluster, spec.image, spec.app, spec.command, spec.queues, spec.template]
    digest = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()
    revision = f"{worker.key}/{digest[:16]}"

    theirs = spec.template.get("spec", {})
    ours = {
        "metadata": {"labels": {WORKER_LABEL: worker.metadata.name}},
        "spec": {
            "containers": [_worker(spec)],
            "initContainers": [_sidecar(spec, sidecar, cluster, revision)],
            "volumes": [
                # On disk, an emptyDir would stop the cluster autoscaler from removing the node.
                {"name": SOCKET_VOLUME, "emptyDir": {"medium": "Memory"}},
                {"name": DATABASE_VOLUME, "projected": credentials.projection(spec.database)},
            ],
            "terminationGracePeriodSeconds": spec.drain.timeout_seconds + _EXIT_SECONDS,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "enableServiceLinks": False,
            "tolerations": [
                {
                    "key": f"node.kubernetes.io/{taint}",
                    "operator": "Exists",
                    "effect": "NoExecute",
                    "tolerationSeconds": _LOST_NODE_SECONDS,
                }
                for taint in ("not-ready", "unreachable")
            ],
            **({} if "serviceAccountName" in theirs else {"automountServiceAccountToken": False}),
        },
    }
    return Blueprint(merge(ours, spec.template), revision)


def owner_of(revision: str) -> Key:
    namespace, _, rest = revision.partition("/")
    return Key(namespace, rest.partition("/")[0])


def _worker(spec: Spec) -> Manifest:
    return {
        "name": WORKER,
        "image": spec.image,
        "command": ["queuety", "work", spec.app] if spec.app else list(spec.command),
        "env": _env(spec, CONCURRENCY=spec.concurrency, PROCESSES=spec.processes),
        "volumeMounts": [{"name": SOCKET_VOLUME, "mountPath": _SOCKET_DIR}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def _sidecar(spec: Spec, sidecar: Sidecar, cluster: str, revision: str) -> Manifest:
    place = {
        "NAMESPACE": "metadata.namespace",
        "POD": "metadata.name",
        "POD_UID": "metadata.uid",
        "NODE": "spec.nodeName",
    }
    env = _env(
        spec,
        DATABASE_DIR=_DATABASE_DIR,
        HEALTH_PORT=_HEALTH_PORT,
        CLUSTER=cluster,
        REVISION=revision,
    ) + [
        {"name": f"QUEUETY_{name}", "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in place.items()
    ]
    return {
        "name": SIDECAR,
        "image": sidecar.image,
        "imagePullPolicy": sidecar.pull_policy,
        "restartPolicy": "Always",
        "command": ["queuety", "sidecar"],
        "env": env,
        "volumeMounts": [
            {"name": SOCKET_VOLUME, "mountPath": _SOCKET_DIR},
            {"name": DATABASE_VOLUME, "mountPath": _DATABASE_DIR, "readOnly": True},
        ],
        "resources": sidecar.resources,
        "ports": [{"name": "queuety-metrics", "containerPort": _HEALTH_PORT}],
        # A native sidecar gets SIGTERM only after the worker has gone, but preStop at once.
        "lifecycle": {"preStop": {"exec": {"command": ["queuety", "drain"]}}},
        # No readiness probe: scale-in removes unready pods first, however busy they are.
        "startupProbe": _probe("/readyz", period=1, failures=120),
        "livenessProbe": _probe("/healthz", period=5, failures=4),
        "securityContext": _sidecar_security(spec),
    }


def _sidecar_security(spec: Spec) -> Manifest:
    pod = spec.template.get("spec", {}).get("securityContext", {})
    context: Manifest = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    if pod.get("runAsUser") == 0:
        context["runAsUser"] = _IMAGE_USER
    if spec.database.tls.key and "fsGroup" not in pod:
        # The key is readable by its group, which is 0. Setting fsGroup instead would change the
        # ownership of the user's own volumes.
        context["runAsGroup"] = 0
    return context


def _env(spec: Spec, **more: object) -> list[Manifest]:
    timeout = spec.drain.timeout_seconds
    values = {
        "SOCKET": f"{_SOCKET_DIR}/queuety.sock",
        "QUEUES": ",".join(spec.queues),
        "STALE_TIMEOUT": spec.stale_timeout_seconds,
        "DRAIN_TIMEOUT": timeout - min(_HANDOFF_SECONDS, timeout // 2),
        **more,
    }
    return [{"name": f"QUEUETY_{name}", "value": str(value)} for name, value in values.items()]


def _probe(path: str, period: int, failures: int) -> Manifest:
    return {
        "httpGet": {"path": path, "port": _HEALTH_PORT},
        "periodSeconds": period,
        "timeoutSeconds": 3,
        "failureThreshold": failures,
    }
