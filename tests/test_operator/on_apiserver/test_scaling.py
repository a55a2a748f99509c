"""Autoscaling, and the marks that keep scale-in away from busy pods."""

import time

import pytest

from queuety_operator.plan.marks import PROTECTED
from tests.cluster.fixtures import eventually
from tests.test_operator.harness import (
    api_writes,
    wait_for_reason,
    wait_for_replicas,
    wait_for_sweeps,
    worker,
)
from tests.test_operator.scene import RunningPod, dispatch, live_pods

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("operator")]


def replicas(kube):
    return kube.get("deployment", "reports")["spec"]["replicas"]


def start_at_zero(kube, database, **spec):
    kube.apply(worker("reports", database.ref, **spec))
    wait_for_reason(kube, "reports", "ScaledToZero")


def test_replicas_follow_the_jobs_from_zero_and_back(kube, database):
    scaling = {"maxReplicas": 4, "idleSeconds": 2}
    start_at_zero(kube, database, concurrency=2, processes=2, replicas=9, autoscaling=scaling)

    dispatch(database, 5)
    eventually(lambda: kube.items("pods"), "a pod", timeout=2)
    wait_for_replicas(kube, "reports", 2)
    dispatch(database, 100)
    wait_for_replicas(kube, "reports", 4)

    emptied = time.monotonic()
    database.query("DELETE FROM queuety_jobs")
    wait_for_replicas(kube, "reports", 0)
    assert time.monotonic() - emptied >= 2


def test_a_delayed_job_wakes_a_pod_when_it_falls_due(kube, database):
    start_at_zero(kube, database, autoscaling={})
    due = time.monotonic() + 2
    dispatch(database, delay=2)
    eventually(lambda: kube.items("pods"), "a pod")
    assert 0 <= time.monotonic() - due <= 2


def test_paused_and_unclaimable_jobs_wake_nothing_until_a_new_revision(
    kube, database, node, start_pods
):
    scaling = {"idleSeconds": 0}
    start_at_zero(kube, database, autoscaling=scaling)
    dispatch(database, handler="New")
    pod = RunningPod(kube, database, *live_pods(kube, "reports", 1), node, handlers=["Old"])
    wait_for_replicas(kube, "reports", 0)
    pod.vanish()

    database.query("INSERT INTO queuety_paused_queues VALUES ('default')")
    dispatch(database, handler="Old")
    jobs = {"pending": 2, "processing": 0, "unclaimable": 1, "buried": 0}
    eventually(lambda: kube.get("qw", "reports")["status"].get("jobs") == jobs, "the counts")
    assert replicas(kube) == 0

    database.query("DELETE FROM queuety_paused_queues")
    wait_for_replicas(kube, "reports", 1)
    kube.apply(worker("reports", database.ref, image="reports:2", autoscaling=scaling))
    wait_for_replicas(kube, "reports", 2)


def test_the_only_busy_pod_stays(kube, database, node, start_pods):
    start_at_zero(kube, database, autoscaling={"idleSeconds": 0})
    dispatch(database)
    pod = RunningPod(kube, database, *live_pods(kube, "reports", 1), node)
    pod.claim()
    wait_for_sweeps(database, 4)
    assert replicas(kube) == 1

    pod.complete()
    wait_for_replicas(kube, "reports", 0)


def test_scale_in_takes_the_idle_pods_even_when_the_jobs_have_just_begun(
    kube, database, start_pods
):
    pods = start_pods(6)
    wait_for_reason(kube, "reports", "PodsReady")
    dispatch(database, 2)
    busy = pods[1], pods[4]
    for pod in busy:
        pod.claim()
    kube.kubectl("scale", "queuetyworker/reports", "--replicas=2")

    survivors = {pod["metadata"]["name"] for pod in live_pods(kube, "reports", 2)}
    assert survivors == {pod.name for pod in busy}
    eventually(lambda: kube.get("qw", "reports")["status"]["drainingReplicas"] == 4, "the count")
    wait_for_reason(kube, "reports", "Draining", "Progressing")


def test_a_pod_is_protected_during_a_long_job_and_only_then(kube, database, start_pods):
    (pod,) = start_pods()
    before = api_writes(kube, ["pods"])["PATCH", "pods"]
    dispatch(database, 4)
    for _ in range(3):
        pod.claim()
        wait_for_sweeps(database, 2)
        pod.complete()
    assert api_writes(kube, ["pods"])["PATCH", "pods"] == before

    pod.claim()
    pod.backdate_claims(10)
    eventually(lambda: pod.metadata.get("annotations") == PROTECTED, "the protections")
    pod.complete()
    eventually(lambda: not pod.metadata.get("annotations"), "the protections to go")
    assert api_writes(kube, ["pods"])["PATCH", "pods"] == before + 2
