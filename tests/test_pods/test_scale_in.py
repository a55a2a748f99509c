"""Kubernetes is told which pods are busy, so that it takes the others first."""

from tests.cluster.fixtures import eventually
from tests.test_pods.site import NAME

PROTECTIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
UNSTARTED = {"the job was claimed but never reached a worker", "the worker gave the job back"}


def protected(pod):
    return {key for key, value in PROTECTIONS.items() if pod.annotations.get(key) == value}


def test_scaling_four_pods_to_two_takes_the_idle_ones(site):
    site.deploy(replicas=4)
    pods = {pod.name for pod in site.ready(4)}
    busy = dict(site.start() for _ in range(2))
    # Until then they rank no higher than a pod that has just taken one of the arrivals.
    eventually(lambda: all(protected(site.pods[pod]) for pod in busy.values()), "long jobs")

    arrivals = [site.dispatch("quick", {"seconds": 0.2}, delay=n / 5) for n in range(25)]
    site.jobs.wait(arrivals[0])
    site.kube.kubectl("scale", "queuetyworker", NAME, "--replicas=2")

    for pod in pods - set(busy.values()):
        site.gone(pod)
    assert {pod.name for pod in site.pods.active()} == set(busy.values())
    for job in busy:
        site.finish_once(job)
    for job in arrivals:
        assert site.jobs.wait(job)["attempts"] == 1
        # A claim that was on its way as the drain began goes back unstarted.
        assert {event["detail"] for event in site.jobs.events(job)} <= UNSTARTED


def test_a_pod_is_protected_while_it_runs_a_long_job_and_only_then(site):
    site.deploy(replicas=2)
    site.ready(2)
    assert not any(protected(pod) for pod in site.pods.history)

    job, busy = site.start()
    eventually(lambda: protected(site.pods[busy]) == set(PROTECTIONS), "the protections")
    site.finish_once(job)
    eventually(lambda: not protected(site.pods[busy]), "the protections to go", timeout=15)

    assert {pod.name for pod in site.pods.history if protected(pod)} == {busy}


def test_short_jobs_cause_few_writes_and_no_protection(site):
    site.deploy()
    (pod,) = site.ready(1)
    before = len(site.pods.history)

    # The pod goes from idle to busy and back 30 times, over longer than makes a job long.
    for job in [site.dispatch("quick", {"seconds": 0.25}, delay=n / 2) for n in range(30)]:
        site.jobs.wait(job)

    assert len(site.pods.history) - before <= 4
    assert not any(protected(version) for version in site.pods.versions(pod.name))
