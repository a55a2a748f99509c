"""Mistakes fail at `kubectl apply`."""

import json

import pytest

from tests.cluster.fixtures import CommandFailed
from tests.test_operator.harness import worker

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("release")]

SECRET = {"secretRef": {"name": "db", "key": "uri"}}


def submit(cluster, manifest):
    args = ("create", "--dry-run=server", "-o=json", "-f-")
    return json.loads(cluster.kubectl(*args, stdin=json.dumps(manifest)))["spec"]


def test_defaults(cluster):
    assert submit(cluster, worker("reports", SECRET, autoscaling={})) == {
        "image": "reports:1",
        "app": "reports.jobs:app",
        "database": SECRET,
        "queues": ["default"],
        "replicas": 1,
        "concurrency": 1,
        "processes": 1,
        "staleTimeoutSeconds": 600,
        "autoscaling": {"minReplicas": 0, "maxReplicas": 20, "idleSeconds": 60},
        "drain": {"timeoutSeconds": 3600},
    }


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"app": None}, "exactly one of app and command"),
        ({"command": ["loop"]}, "exactly one of app and command"),
        ({"app": "reports/jobs.py"}, "MODULE:NAME"),
        ({"image": ""}, "spec.image"),
        ({"concurency": 2}, "unknown field"),
        ({"concurrency": 0}, "spec.concurrency"),
        ({"staleTimeoutSeconds": 0}, "spec.staleTimeoutSeconds"),
        ({"queues": ["a,b"]}, "spec.queues"),
        ({"queues": []}, "spec.queues"),
        ({"autoscaling": {"minReplicas": 21}}, "must not exceed maxReplicas"),
        ({"database": SECRET | {"keys": {"host": "h"}}}, "not both"),
        ({"database": SECRET | {"tls": {"cert": {"name": "c"}}}}, "both cert and key"),
        ({"database": {"secretRef": {"name": "other/db"}}}, "secretRef.name"),
        ({"template": {"spec": {"containers": [{"image": "a"}]}}}, "name"),
        ({"template": {"spec": {"containers": [{"name": "worker", "env": {}}]}}}, "env"),
        ({"template": {"containers": []}}, "unknown field"),
    ],
)
def test_mistakes(cluster, spec, words):
    with pytest.raises(CommandFailed, match=words):
        submit(cluster, worker("reports", **{"database": SECRET} | spec))


def test_a_name_must_fit_in_a_label(cluster):
    submit(cluster, worker("a" * 63, SECRET))
    with pytest.raises(CommandFailed, match="at most 63"):
        submit(cluster, worker("a" * 64, SECRET))
