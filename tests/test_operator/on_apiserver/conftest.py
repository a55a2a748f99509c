# ruff: noqa: F401, F811
import pytest

from tests.cluster.fixtures import cluster, database, kube, new_database, new_namespace
from tests.test_operator.harness import Release, wait_for_reason, worker
from tests.test_operator.scene import Node, RunningPod, end_outage_grace, live_pods


@pytest.fixture(scope="module")
def release(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    release = Release(cluster.within("queuety"), folder, "replicas=0", "resyncSeconds=2")
    yield release
    release.uninstall()


@pytest.fixture(scope="module")
def running_operator(release):
    return release.operator()


@pytest.fixture
def operator(running_operator):
    """One operator for the whole module. It must get through every test without an exception."""
    start = len(running_operator.log)
    yield running_operator
    log = running_operator.log[start:]
    print(log)
    assert running_operator.process.poll() is None
    assert "Traceback" not in log


@pytest.fixture
def node(cluster):
    return Node(cluster)


@pytest.fixture
def start_pods(kube, database, node):
    """Applies the worker "reports" and starts its pods."""

    def start(count=1, spec=None, **options):
        kube.apply(worker("reports", database.ref, **({"replicas": count} | (spec or {}))))
        wait_for_reason(kube, "reports", "PodsStarting")
        end_outage_grace(database)
        pods = live_pods(kube, "reports", count)
        return [RunningPod(kube, database, pod, node, **options) for pod in pods]

    yield start
    # No kubelet will confirm that they have ended, and their namespace would wait for that.
    kube.kubectl("delete", "queuetyworkers,deployments,replicasets", "--all", "--wait=false")
    kube.kubectl("delete", "pods", "--all", "--force", "--grace-period=0", "--ignore-not-found")
