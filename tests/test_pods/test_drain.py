"""A terminating pod claims nothing more, and finishes its jobs or hands them off uncharged."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.fixtures import eventually
from tests.test_pods.site import NAME, SLACK


def test_a_terminating_pod_claims_nothing_and_finishes_its_job(site):
    site.deploy(concurrency=4, staleTimeoutSeconds=5)
    job, pod = site.start()
    # With no replacement, only the free slots of the draining pod could take new jobs.
    site.change(replicas=0)
    eventually(lambda: site.status().get("drainingReplicas") == 1, "status to count the pod")
    site.draining(pod)
    site.jobs.advances(job, seconds=1)

    waiting = site.dispatch("quick")
    site.jobs.advances(job, seconds=6)
    site.finish_once(job)
    site.gone(pod)

    assert site.jobs.history(waiting) == []
    eventually(lambda: site.status()["drainingReplicas"] == 0, "status to count no pod")


@pytest.mark.usefixtures("whole_cluster")  # the kubelet's share of the time depends on the load
def test_an_idle_pod_exits_within_two_seconds(site, took):
    site.deploy()
    pod = site.jobs.assert_ran_once(site.dispatch("quick"))["pod"]
    site.ready(1)

    # A program in the last container ends with it, well before the kubelet reports that.
    with ThreadPoolExecutor() as pool:
        witness = pool.submit(site.shell, pod, "sidecar", "touch /run/queuety/seen; sleep 60")
        site.shell(pod, "sidecar", "until test -e /run/queuety/seen; do sleep 0.05; done")
        site.change(replicas=0)
        assert witness.exception() is not None
    ended_at = time.time()
    site.gone(pod)

    began_at = site.pods.terminating_since(pod)
    took("idle pod: deletion to object gone", site.pods[pod].seen_at - began_at)
    assert took("idle pod: deletion to both containers ended", ended_at - began_at) <= 2 + SLACK
    assert site.pods[pod].exit_codes() == {"worker": 0, "sidecar": 0}


@pytest.mark.parametrize("timeout", [0, 10])
def test_a_job_is_handed_off_shortly_before_the_drain_timeout(site, took, timeout):
    site.deploy(drain={"timeoutSeconds": timeout})
    job, pod = site.start()

    signalled_at = site.drain(pod)  # a busy kubelet can take seconds to get that far

    _, requeued = site.jobs.requeue(job)
    waited = took(f"SIGTERM to handoff, drain timeout {timeout}", requeued["at"] - signalled_at)
    assert timeout - 2 - SLACK <= waited <= (timeout or SLACK)
    site.jobs.assert_resumed(job, "handoff", charged=0)
    assert site.finish(job)["starts"][1]["pod"] != pod


def test_a_grace_period_far_below_the_drain_timeout_charges_nothing(site):
    site.deploy(drain={"timeoutSeconds": 3600})
    job, pod = site.start()

    site.delete(pod, "--grace-period=3")

    site.jobs.requeue(job)
    (cause,) = site.jobs.causes(job)
    assert cause in ("handoff", "pod_lost")  # as for a forced delete
    site.jobs.assert_resumed(job, cause, charged=0)
    site.finish(job)


def test_a_job_with_three_attempts_survives_ten_drains_without_backoff(site):
    site.deploy(replicas=2, drain={"timeoutSeconds": 0})
    job, pod = site.start(max_attempts=3)

    for start in range(2, 12):
        site.delete(pod)
        pod = site.jobs.running(job, start)["pod"]

    site.jobs.assert_resumed(job, *["handoff"] * 10, charged=0)
    requeues = [row for row in site.jobs.history(job) if row["status"] == "pending"]
    assert [row["available_at"] <= row["at"] for row in requeues] == [True] * 10
    site.finish(job)


def test_beats_resume_when_the_sidecar_crashes_in_a_draining_pod(site):
    site.deploy(staleTimeoutSeconds=10, concurrency=2)
    job, pod = site.start()
    site.change(replicas=0)
    site.draining(pod)

    site.signal_sidecar(pod, "KILL")

    waiting = site.dispatch("quick")
    site.jobs.advances(job, seconds=12)
    site.finish_once(job)
    site.gone(pod)
    assert site.jobs.history(waiting) == [], "the new sidecar forgot that the pod drains"


def test_deleting_the_resource_drains_it(site):
    site.deploy(staleTimeoutSeconds=5)
    job, pod = site.start()

    site.kube.kubectl("delete", "queuetyworker", NAME, "--timeout=5s")

    site.draining(pod)
    site.jobs.advances(job, seconds=6)
    site.finish_once(job)
    site.gone(pod)
    assert site.kube.items("deployments,replicasets,pods") == []
