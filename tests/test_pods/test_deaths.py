"""However a worker dies, its job resumes from its last beat, and the cause is on record."""

import time

from tests.cluster.fixtures import eventually
from tests.test_pods.site import SLACK

LIMITED = {
    "spec": {"containers": [{"name": "worker", "resources": {"limits": {"memory": "128Mi"}}}]}
}


def assert_explained(site, job, pod, cause):
    (attempt,) = site.show(job)["ended_attempts"]
    assert (attempt["pod"], attempt["cause"]) == (pod, cause)
    assert attempt["heartbeat_data"]["n"] == site.jobs.running(job, 2)["n"]


def test_sigkill_of_the_worker_process(site, took):
    site.deploy(replicas=2)
    (job, pod), (other, _) = site.start(), site.start()
    site.finish(other)  # a ready pod may still be importing its handlers, and this one is not

    pid = site.jobs.running(job)["pid"]
    killed_at = float(site.shell(pod, "worker", f"date +%s.%N; kill -KILL {pid}"))

    site.jobs.assert_resumed(job, "crashed", charged=1)
    _, requeued = site.jobs.requeue(job)
    claimed = next(row for row in site.jobs.history(job) if row["at"] > requeued["at"])
    assert took("SIGKILL to running again", claimed["at"] - killed_at) <= 1
    site.finish(job)


def test_sigkill_of_the_worker_container(site, machines):
    site.deploy()
    job, pod = site.start()

    machines.kill(site.pods[pod], "worker")

    site.jobs.assert_resumed(job, "crashed", charged=1)
    assert site.finish(job)["starts"][1]["pod"] == pod


def test_sigkill_of_worker_and_sidecar_together_does_not_wait_for_the_timeout(site, machines):
    site.deploy()
    job, pod = site.start()

    machines.kill(site.pods[pod], "sidecar", signal="STOP")  # so that it cannot see the worker die
    machines.kill(site.pods[pod], "worker", "sidecar")

    # The new sidecar and the operator both have evidence, and either may be first.
    site.jobs.requeue(job)
    (cause,) = site.jobs.causes(job)
    site.jobs.assert_resumed(job, cause, charged={"crashed": 1, "pod_lost": 0}[cause])
    assert site.finish(job)["starts"][1]["pod"] == pod


def test_an_oom_kill(site):
    site.deploy(template=LIMITED)
    job, pod = site.start()

    site.order(job, "hog")

    eventually(lambda: site.jobs.causes(job) == ["oom_killed"], "the cause to be oom_killed")
    site.jobs.assert_resumed(job, "oom_killed", charged=1)
    assert_explained(site, job, pod, "oom_killed")
    site.finish(job)


def test_an_eviction_for_the_pods_own_disk_use(site):
    limits = {"ephemeral-storage": "8Mi"}
    site.deploy(
        template={"spec": {"containers": [{"name": "worker", "resources": {"limits": limits}}]}}
    )
    job, pod = site.start()

    site.shell(pod, "worker", "head -c 16M /dev/zero > /tmp/ballast")

    # As for a forced delete, but the operator knows whose fault it was.
    site.jobs.requeue(job)
    (cause,) = site.jobs.causes(job)
    site.jobs.assert_resumed(job, cause, charged={"handoff": 0, "pod_lost": 1}[cause])
    # The pod's status may not say so, since both of its containers exit cleanly.
    evicted = f"--field-selector=involvedObject.name={pod},reason=Evicted"
    eventually(lambda: site.kube.items("events", evicted), "the eviction's Event")
    assert_explained(site, job, pod, cause)


def test_a_forced_pod_delete(site, took):
    site.deploy()
    job, pod = site.start()

    site.delete(pod, "--force", "--grace-period=0")
    deleted_at = time.time()

    # The kubelet kills both containers at about the same moment. The sidecar hands the job off
    # if it outlives the worker; otherwise the operator finds the pod gone.
    before, after = site.jobs.requeue(job)
    (cause,) = site.jobs.causes(job)
    assert cause in ("handoff", "pod_lost")
    took(f"forced delete to pending ({cause})", after["at"] - deleted_at)
    assert after["at"] - before["reserved_at"] <= 5 + SLACK
    site.jobs.assert_resumed(job, cause, charged=0)
    assert site.finish(job)["starts"][1]["pod"] != pod


def test_a_forced_pod_delete_that_the_sidecar_cannot_report(site, took):
    site.deploy()
    job, pod = site.start()

    site.signal_sidecar(pod, "STOP")
    site.delete(pod, "--force", "--grace-period=0")

    before, after = site.jobs.requeue(job)
    assert took("last beat to pod_lost", after["at"] - before["reserved_at"]) <= 5 + SLACK
    site.jobs.assert_resumed(job, "pod_lost", charged=0)


def test_a_memory_hog_is_buried_and_the_seven_jobs_beside_it_finish(site):
    site.deploy(concurrency=8, template=LIMITED)
    healthy = [site.dispatch("quick", {"seconds": 3}, max_attempts=1) for _ in range(7)]
    hog = site.dispatch("hog", max_attempts=2)

    site.jobs.wait(hog, "buried", timeout=120)
    for job in healthy:
        assert site.jobs.wait(job, timeout=120)["attempts"] == 1
        assert site.jobs.events(job), "this job never shared a crash with the hog"
    eventually(lambda: set(site.jobs.causes(hog)) == {"oom_killed"}, "the hog's causes")
