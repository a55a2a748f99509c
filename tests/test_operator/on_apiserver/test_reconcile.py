"""A QueuetyWorker becomes a Deployment and stays one."""

import json

import pytest

from tests.cluster.fixtures import eventually
from tests.test_operator.harness import (
    api_requests,
    api_writes,
    condition_of,
    connections,
    events_of,
    wait_for_deployment,
    wait_for_reason,
    wait_for_replicas,
    worker,
)

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("operator")]


def image_of(spec):
    return spec["template"]["spec"]["containers"][0]["image"]


def test_a_worker_gets_restricted_pods_a_schema_and_a_status(kube, database):
    kube.apply(worker("reports", database.ref, replicas=2))

    # The namespace enforces `restricted`, so that pods exist at all shows that they pass it.
    eventually(lambda: len(kube.items("pods", "-l=queuety.dev/worker=reports")) == 2, "two pods")
    pod = kube.items("pods")[0]["spec"]
    assert [each["name"] for each in pod["containers"]] == ["worker"]
    assert [(each["name"], each["restartPolicy"]) for each in pod["initContainers"]] == [
        ("sidecar", "Always")
    ]
    assert pod["initContainers"][0]["image"] == "queuety:0.1.0"
    assert [mount["name"] for mount in pod["containers"][0]["volumeMounts"]] == ["queuety-socket"]

    wait_for_reason(kube, "reports", "PodsStarting")
    database.query("INSERT INTO queuety_jobs (handler) SELECT 'Step' FROM generate_series(1, 3)")
    database.query("INSERT INTO queuety_jobs (handler, queue) VALUES ('Step', 'other')")

    def counted():
        resource = kube.get("queuetyworker", "reports")
        return resource["status"].get("jobs", {}).get("pending") == 3 and resource

    resource = eventually(counted, "the job counts")
    assert resource["status"]["observedGeneration"] == resource["metadata"]["generation"]
    assert resource["status"]["replicas"] == 2
    assert condition_of(resource, "Progressing")["reason"] == "RollingOut"
    assert "finalizers" not in resource["metadata"]
    header, row = (line.split() for line in kube.kubectl("get", "qw").splitlines())
    assert dict(zip(header, row, strict=True))["PENDING"] == "3"


def test_spec_changes_are_followed_and_drift_is_repaired(kube, database):
    kube.apply(worker("reports", database.ref))
    first = wait_for_deployment(kube, "reports")

    kube.apply(worker("reports", database.ref, image="reports:2"))
    wait_for_deployment(kube, "reports", lambda spec: image_of(spec) == "reports:2")

    kube.kubectl("set", "image", "deployment/reports", "worker=tampered:1")
    wait_for_deployment(kube, "reports", lambda spec: image_of(spec) == "reports:2")
    kube.kubectl("scale", "deployment/reports", "--replicas=4")
    wait_for_replicas(kube, "reports", 1)
    kube.kubectl("label", "deployment/reports", "queuety.dev/worker-")
    eventually(lambda: kube.items("deployments", "-l=queuety.dev/worker"), "the label")

    kube.kubectl("delete", "deployment/reports")
    assert wait_for_deployment(kube, "reports")["metadata"]["uid"] != first["metadata"]["uid"]


def test_scale_drives_the_replicas(kube, database):
    kube.apply(worker("reports", database.ref))
    kube.kubectl("scale", "queuetyworker/reports", "--replicas=3")
    wait_for_replicas(kube, "reports", 3)

    def scale():
        return json.loads(kube.kubectl("get", "qw/reports", "--subresource=scale", "-o=json"))

    eventually(lambda: scale()["status"].get("replicas") == 3, "/scale to report three pods")
    assert scale()["status"]["selector"] == "queuety.dev/worker=reports"

    kube.kubectl("scale", "queuetyworker/reports", "--replicas=0")
    assert wait_for_reason(kube, "reports", "ScaledToZero")["status"] == "True"


def test_a_horizontal_pod_autoscaler_is_not_fought(kube, database):
    kube.apply(worker("reports", database.ref))
    wait_for_reason(kube, "reports", "PodsStarting")
    kube.kubectl("autoscale", "queuetyworker/reports", "--min=3", "--max=5")
    wait_for_replicas(kube, "reports", 3, timeout=60)
    assert kube.get("queuetyworker", "reports")["spec"]["replicas"] == 3


def test_nothing_is_written_at_rest(kube, database):
    broken = {"spec": {"nodeSelectr": {}}}
    kube.apply(
        worker("idle", database.ref, autoscaling={}),
        worker("broken", database.ref, template=broken),
        worker("secretless", {"secretRef": {"name": "absent"}}, replicas=0),
    )
    wait_for_reason(kube, "idle", "Complete", "Progressing")
    wait_for_reason(kube, "secretless", "Complete", "Progressing")
    eventually(lambda: events_of(kube, "broken") and events_of(kube, "secretless"), "the Events")

    def lists():
        return api_requests(kube, ["LIST"], ["queuetyworkers"]).total()

    def quiet_for_two_resyncs():
        before, listed = api_writes(kube), lists()
        eventually(lambda: lists() >= listed + 3, "two resyncs")
        return api_writes(kube) == before

    # The metrics count everyone, and the namespaces of earlier tests may still be going.
    eventually(lambda: "Terminating" not in kube.kubectl("get", "namespaces"), "quiet")
    assert quiet_for_two_resyncs()


def test_deleting_a_worker_removes_its_deployment_and_detector(kube, database):
    kube.apply(worker("reports", database.ref))
    wait_for_reason(kube, "reports", "PodsStarting")
    assert connections(database)

    kube.kubectl("delete", "queuetyworker/reports", "--cascade=foreground", "--timeout=60s")
    eventually(lambda: not kube.items("deployments,pods"), "the Deployment and its pods to go")
    eventually(lambda: not connections(database), "the operator's connections to close")


def test_a_deployment_that_was_left_behind_is_adopted(kube, database):
    kube.apply(worker("reports", database.ref))
    before = wait_for_deployment(kube, "reports")["metadata"]
    kube.kubectl("delete", "queuetyworker/reports", "--cascade=orphan", "--timeout=60s")

    kube.apply(worker("reports", database.ref))
    wait_for_reason(kube, "reports", "PodsStarting")
    after = kube.get("deployment", "reports")["metadata"]
    assert (after["uid"], after["generation"]) == (before["uid"], before["generation"])
    owner = kube.get("queuetyworker", "reports")["metadata"]["uid"]
    assert [each["uid"] for each in after["ownerReferences"]] == [owner]
