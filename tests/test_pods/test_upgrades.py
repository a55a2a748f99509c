"""New code, a new operator or none at all: a running job notices none of it."""

import pytest

from tests.cluster.fixtures import eventually
from tests.test_pods.site import NAME

pytestmark = pytest.mark.usefixtures("whole_cluster")


def test_a_job_outlasts_two_new_images_and_an_upgrade_of_the_operator(site, release):
    site.deploy(concurrency=2, staleTimeoutSeconds=10)
    job, first_pod = site.start()

    for version in ("2", "3"):
        (old,) = site.ready(1)
        site.change(image=f"probes:{version}")
        if old.name != first_pod:
            site.gone(old.name)
        site.draining(first_pod)
        eventually(lambda: site.status()["drainingReplicas"] == 1, "status to count one pod")
        site.jobs.advances(job, seconds=1)
        for new in [site.dispatch("quick") for _ in range(5)]:
            assert site.jobs.assert_ran_once(new)["version"] == version

    second, second_pod = site.start()
    release.upgrade("next")
    eventually(lambda: site.status()["drainingReplicas"] == 2, "the new sidecar to roll out")
    (pod,) = site.ready(1)
    assert pod.raw["spec"]["initContainers"][0]["image"] == "queuety:next"

    assert site.finish_once(job)["starts"][0]["version"] == "1"
    assert site.finish_once(second)["starts"][0]["version"] == "3"
    site.gone(first_pod)
    site.gone(second_pod)


def test_workers_outlast_helm_uninstall_and_still_drain_when_deleted(site, release, took):
    site.deploy(concurrency=2, staleTimeoutSeconds=3)
    job, pod = site.start()

    release.uninstall()

    silent, _ = site.start()
    site.order(silent, "hang")
    before, after = site.jobs.requeue(silent)
    assert (
        3
        <= took("last beat to stale, T = 3, no operator", after["at"] - before["reserved_at"])
        <= 13
    )
    site.jobs.assert_resumed(silent, "stale", charged=1)
    site.finish(silent)
    assert not site.pods[pod].terminating

    site.kube.kubectl("delete", "queuetyworker", NAME, "--timeout=5s")  # no finalizer holds it
    site.draining(pod)
    site.jobs.advances(job, seconds=4)
    site.finish_once(job)
    site.gone(pod)
