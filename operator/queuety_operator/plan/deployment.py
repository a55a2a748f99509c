"""Builds a worker's Deployment."""

from queuety_operator.model.deployment import Deployment
from queuety_operator.model.meta import WORKER_LABEL, Manifest
from queuety_operator.model.worker import API_VERSION, KIND, Worker
from queuety_operator.plan.pod import Blueprint


def build(worker: Worker, blueprint: Blueprint, replicas: int) -> Manifest:
    meta = worker.metadata
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": meta.name, "uid": meta.uid}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": meta.name,
            "namespace": meta.namespace,
            "labels": {WORKER_LABEL: meta.name, "app.kubernetes.io/managed-by": "queuety"},
            "ownerReferences": [{**owner, "controller": True}],
        },
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {WORKER_LABEL: meta.name}},
            # Recreate would run nothing until the last old job had finished.
            "strategy": {"type": "RollingUpdate"},
            # Code that dies on import is ready for a moment, and must not replace code that works.
            "minReadySeconds": 3,
            "revisionHistoryLimit": 2,
            "template": blueprint.template,
        },
    }


def may_manage(worker: Worker, deployment: Deployment) -> bool:
    """True for its own Deployment, and for one that an earlier worker of that name left."""
    owners = [owner for owner in deployment.metadata.owner_references if owner.controller]
    if owners:
        return owners[0].kind == KIND
    return deployment.metadata.labels.get(WORKER_LABEL) == worker.metadata.name


def is_intact(worker: Worker, deployment: Deployment) -> bool:
    """Whether it still has its label and its owner. Losing those changes no generation."""
    meta = deployment.metadata
    owned = any(owner.uid == worker.metadata.uid for owner in meta.owner_references)
    return owned and meta.labels.get(WORKER_LABEL) == worker.metadata.name
