"""Fixtures for both Kubernetes tiers. A tier's conftest imports the ones that it uses.

The cluster is the one that QUEUETY_TEST_KUBECONFIG names, never the ambient one.
"""

import json
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psycopg
import pytest
from psycopg.rows import dict_row

REPO = Path(__file__).parents[2]
CHART = REPO / "charts" / "queuety"

T = TypeVar("T")
Manifest = dict[str, Any]


class CommandFailed(Exception):
    """kubectl or helm exited non-zero. The message holds its stderr."""


def environment() -> dict[str, str]:
    """Without HELM_KUBEAPISERVER and its like, which would override a kubeconfig."""
    return {name: value for name, value in os.environ.items() if not name.startswith("HELM_")}


def eventually(check: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Polls until `check` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while not (value := check()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)  # the pollers share two cores with the cluster
    return value


@dataclass(frozen=True)
class Kube:
    """kubectl and helm, aimed at one namespace of the test cluster."""

    kubeconfig: str
    namespace: str = "default"

    def within(self, namespace: str) -> "Kube":
        return replace(self, namespace=namespace)

    def kubectl(self, *args: object, stdin: str | None = None) -> str:
        return self._run("kubectl", args, stdin)

    def helm(self, *args: object) -> str:
        return self._run("helm", args, None)

    def apply(self, *manifests: Manifest) -> None:
        self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, manifests)))

    def get(self, kind: str, name: str) -> Manifest | None:
        found = self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json")
        return json.loads(found) if found else None

    def items(self, kind: str, *args: str) -> list[Manifest]:
        return json.loads(self.kubectl("get", kind, *args, "-o", "json"))["items"]

    def patch(self, kind: str, name: str, patch: Manifest, *args: str) -> None:
        self.kubectl("patch", kind, name, "--type=merge", "-p", json.dumps(patch), *args)

    def _run(self, program: str, args: tuple[object, ...], stdin: str | None) -> str:
        env = environment()
        command = [program, "--kubeconfig", self.kubeconfig, "-n", self.namespace, *map(str, args)]
        done = subprocess.run(command, input=stdin or "", env=env, capture_output=True, text=True)
        if done.returncode:
            raise CommandFailed(f"{program} {' '.join(map(str, args))}: {done.stderr.strip()}")
        return done.stdout


@dataclass(frozen=True)
class Database:
    """An empty database, and the Secret that names it."""

    dsn: str  # as the tests reach it
    pod_dsn: str  # as pods reach it; the Secret holds this under the key "uri"
    secret: str

    @property
    def ref(self) -> Manifest:
        """The value for a QueuetyWorker's `spec.database`."""
        return {"secretRef": {"name": self.secret, "key": "uri"}}

    def query(self, sql: str, *params: object) -> list[dict[str, Any]]:
        with psycopg.connect(self.dsn, autocommit=True, row_factory=dict_row) as conn:
            cursor = conn.execute(sql, params or None)
            return cursor.fetchall() if cursor.description else []


def _setting(name: str) -> str:
    return os.environ.get(name) or pytest.fail(f"{name} is not set; see docs/testing.md")


@pytest.fixture(scope="session")
def cluster() -> Kube:
    """The test cluster's default namespace. Skips the test when there is no cluster."""
    if kubeconfig := os.environ.get("QUEUETY_TEST_KUBECONFIG"):
        return Kube(kubeconfig)
    pytest.skip("needs a cluster: use `tests/cluster/run apiserver` or `tests/cluster/run pods`")


@pytest.fixture
def new_namespace(cluster: Kube) -> Iterator[Callable[[], Kube]]:
    """Makes namespaces that enforce the `restricted` Pod Security Standard."""
    names: list[str] = []

    def make() -> Kube:
        names.append(name := f"test-{secrets.token_hex(4)}")
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )
        return cluster.within(name)

    yield make
    if names:
        cluster.kubectl("delete", "namespace", *names, "--wait=false", "--ignore-not-found")


@pytest.fixture
def kube(new_namespace: Callable[[], Kube]) -> Kube:
    """A fresh namespace."""
    return new_namespace()


@pytest.fixture
def new_database(cluster: Kube) -> Iterator[Callable[..., Database]]:
    """Makes databases: `new_database(kube, secret="db")`."""
    server = Database(_setting("QUEUETY_TEST_CLUSTER_DSN"), _setting("QUEUETY_TEST_POD_DSN"), "")
    names: list[str] = []

    def make(kube: Kube, secret: str = "db") -> Database:
        name = f"test_{secrets.token_hex(4)}"
        server.query(f"CREATE DATABASE {name}")
        names.append(name)
        dsn, pod_dsn = (
            urlsplit(url)._replace(path=f"/{name}").geturl() for url in (server.dsn, server.pod_dsn)
        )
        kube.kubectl("create", "secret", "generic", secret, f"--from-literal=uri={pod_dsn}")
        return Database(dsn, pod_dsn, secret)

    yield make
    for name in names:
        server.query(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def database(kube: Kube, new_database: Callable[..., Database]) -> Database:
    """A fresh database, named by the Secret "db" in the test's namespace."""
    return new_database(kube)
