"""The number of pods follows the jobs, down to zero and back."""

import time

from tests.cluster.fixtures import eventually
from tests.support.waiting import throughout
from tests.test_pods.site import NAME, SLACK

QUICKLY = {"minReplicas": 0, "maxReplicas": 3, "idleSeconds": 2}


def asleep(site):
    eventually(lambda: site.status().get("desiredReplicas") == 0, "zero replicas")
    eventually(lambda: not site.pods.existing(), "the last pod to go")


def woken_at(site, since):
    """When the first pod after `since` appeared."""
    return eventually(lambda: [p for p in site.pods.history if p.seen_at > since], "a pod")[
        0
    ].seen_at


def test_a_dispatch_a_delayed_job_and_a_requeued_job_each_wake_a_pod(site, took):
    site.deploy(autoscaling=QUICKLY | {"idleSeconds": 0})
    site.jobs.wait(site.dispatch("quick"))

    asleep(site)
    now = time.time()
    job = site.dispatch("quick")
    assert took("from zero: dispatch to pod object", woken_at(site, now) - now) <= 2 + SLACK
    took("from zero: dispatch to result", site.jobs.wait(job) and time.time() - now)

    asleep(site)
    now = time.time()
    job = site.dispatch("fail_once", delay=3)
    due = site.jobs.row(job)["available_at"].timestamp()
    assert (
        0
        <= took("from zero: delayed job due to pod object", woken_at(site, now) - due)
        <= 2 + SLACK
    )

    _, requeued = site.jobs.requeue(job)
    asleep(site)
    woken = woken_at(site, time.time())
    assert (
        0
        <= took("from zero: retry due to pod object", woken - requeued["available_at"])
        <= 2 + SLACK
    )
    assert site.jobs.wait(job)["attempts"] == 2


def test_replicas_follow_jobs_over_slots_between_the_bounds(site):
    site.deploy(concurrency=2, autoscaling={"minReplicas": 1, "maxReplicas": 3, "idleSeconds": 6})
    site.ready(1)
    site.dispatch("quick", delay=3600)

    jobs = [site.start()[0] for _ in range(3)]
    assert site.replicas() == 2
    jobs += [site.start()[0] for _ in range(3)]
    backlog = [site.dispatch("quick") for _ in range(10)]
    eventually(
        lambda: site.status().get("jobs", {}).get("pending") == 11,
        "the operator to see the backlog",
    )
    assert site.replicas() == 3

    site.finish_once(jobs.pop())
    for job in backlog:
        site.jobs.wait(job)
    last_needed = time.time()  # the five jobs that are left still need three pods
    for job in jobs:
        site.finish_once(job)

    site.ready(1)
    first_removal = next(pod for pod in site.pods.history if pod.terminating)
    assert first_removal.seen_at - last_needed >= 5  # less the age of the operator's last count
    assert len(site.pods.ever()) == 3, "it flapped"
    throughout(3, lambda: len(site.pods.active()) == 1)


def test_a_busy_pod_stays_with_an_empty_queue_and_a_minimum_of_zero(site):
    site.deploy(autoscaling=QUICKLY)
    job, pod = site.start()

    site.jobs.advances(job, seconds=4 * QUICKLY["idleSeconds"])

    assert [p.name for p in site.pods.active()] == [pod]
    site.finish_once(job)
    asleep(site)


def test_an_unclaimable_job_keeps_no_pod_awake_until_a_new_revision_has_its_handler(site):
    site.deploy(autoscaling=QUICKLY)
    site.jobs.wait(site.dispatch("quick"))

    job = site.dispatch("added_in_version_2")
    eventually(
        lambda: site.status().get("jobs", {}).get("unclaimable") == 1, "status to report the job"
    )
    asleep(site)
    throughout(4, lambda: not site.pods.existing())

    site.change(image="probes:2")
    assert site.jobs.assert_ran_once(job)["version"] == "2"


def test_a_paused_queue_keeps_no_pod_awake(site):
    site.deploy(autoscaling=QUICKLY)
    site.jobs.wait(site.dispatch("quick"))

    site.jobs.app.pause("default")
    job = site.dispatch("quick")
    asleep(site)
    throughout(4, lambda: not site.pods.existing())

    site.jobs.app.resume("default")
    site.jobs.assert_ran_once(job)


def test_an_unreachable_database_holds_the_count(site):
    site.deploy(autoscaling=QUICKLY)
    jobs = dict(site.start() for _ in range(2))
    eventually(lambda: "jobs" in site.status(), "the operator to count the jobs")

    with site.jobs.refusing_others():
        eventually(lambda: "jobs" not in site.status(), "the operator to notice")
        throughout(4 * QUICKLY["idleSeconds"], lambda: len(site.pods.active()) == 2)

    for job in jobs:
        site.finish_once(job)
    asleep(site)


def test_without_autoscaling_kubectl_and_an_hpa_drive_the_count(site):
    site.deploy(replicas=0)
    site.kube.kubectl("scale", "queuetyworker", NAME, "--replicas=1")
    site.ready(1)

    # An HPA enforces its minimum even where no metrics server runs.
    target = {"apiVersion": "queuety.dev/v1alpha1", "kind": "QueuetyWorker", "name": NAME}
    site.kube.apply(
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": NAME},
            "spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 3},
        }
    )
    site.ready(2)

    eventually(lambda: site.status()["readyReplicas"] == 2, "status to agree")
    throughout(3, lambda: len(site.pods.active()) == len(site.pods.ever()) == 2)
