"""Nodes are drained, powered off and cut off, with Kubernetes' default timings."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.fixtures import eventually
from tests.test_pods.site import NAME
from tests.test_pods.watch import Pod

pytestmark = pytest.mark.usefixtures("whole_cluster", "machines")

SURVIVOR, VICTIM = "node-1", "node-2"  # the tests reach Services through node 1


def schedule_on(node, kube):
    kube.kubectl("cordon", SURVIVOR if node == VICTIM else VICTIM)
    kube.kubectl("uncordon", node)


def move_leader_to(node, release):
    """Leaves the leader on `node`, and the other replica on the surviving node."""
    schedule_on(node, release.kube)
    while (leader := release.settle()).node != node:
        release.kube.kubectl("delete", "pod", leader.name)
    schedule_on(SURVIVOR, release.kube)
    for pod in release.pods():
        if pod.name != leader.name and pod.node != SURVIVOR:
            release.kube.kubectl("delete", "pod", pod.name)
            release.settle()


def start_on_victim(site, **spec):
    """Nothing but the scheduler's own choice keeps the next pod off that node."""
    schedule_on(VICTIM, site.kube)
    site.deploy(**spec)
    job, pod = site.start()
    assert site.pods[pod].node == VICTIM
    site.kube.kubectl("uncordon", SURVIVOR)
    return job, pod


def assert_moves_to_survivor(site, job, lost_at, took, how):
    _, requeued = site.jobs.requeue(job)
    assert took(f"{how} to pending", requeued["at"] - lost_at) <= 20
    start = site.jobs.running(job, 2, timeout=90)
    took(f"{how} to running on the other node", time.time() - lost_at)
    assert site.pods[start["pod"]].node == SURVIVOR
    site.jobs.assert_resumed(job, "node_lost", charged=0)


def test_kubectl_drain_loses_and_charges_no_job(site):
    outlasting, pod = start_on_victim(site, concurrency=2, drain={"timeoutSeconds": 10})
    finishing, _ = site.start()

    with ThreadPoolExecutor() as pool:
        flags = (
            "--delete-emptydir-data",
            "--timeout=90s",
            f"--pod-selector=queuety.dev/worker={NAME}",
        )
        drain = pool.submit(site.kube.kubectl, "drain", VICTIM, *flags)
        eventually(lambda: site.pods[pod].terminating, "the eviction")
        site.jobs.advances(finishing, seconds=1)
        site.finish_once(finishing)
        drain.result()

    site.jobs.assert_resumed(outlasting, "handoff", charged=0)
    assert site.pods[site.finish(outlasting)["starts"][1]["pod"]].node == SURVIVOR


def test_a_node_is_powered_off_with_the_leading_operator_on_it(site, release, machines, took):
    move_leader_to(VICTIM, release)
    job, _ = start_on_victim(site)

    lost_at = time.time()
    machines.node(VICTIM, "stop")
    try:
        assert_moves_to_survivor(site, job, lost_at, took, "power-off")
        site.finish(job)
    finally:
        machines.node(VICTIM, "start")


def test_a_node_is_cut_off_and_its_worker_is_refused_afterwards(site, release, machines, took):
    move_leader_to(SURVIVOR, release)
    beating, name = start_on_victim(site, concurrency=2)
    finishing, _ = site.start()
    zombie = site.pods[name]

    lost_at = time.time()
    machines.node(VICTIM, "partition")
    try:
        assert_moves_to_survivor(site, beating, lost_at, took, "partition")
        site.jobs.assert_resumed(finishing, "node_lost", charged=0)
        machines.shell(zombie, "worker", f": > /dev/shm/finish-{finishing}")
        assert machines.runs(zombie, "worker")
    finally:
        machines.node(VICTIM, "heal")

    # Nobody lets `beating` finish there and the drain allows an hour: only a refusal stops it.
    healed_at = time.time()
    eventually(lambda: not machines.runs(zombie, "worker"), "the old worker to stop")
    took("partition healed to old worker ended", time.time() - healed_at)
    for job in (beating, finishing):
        history = site.jobs.history(job)
        starts = [len(row["progress"]["starts"]) for row in history if row["progress"]]
        assert starts == sorted(starts), "a beat of the old attempt was stored"
        assert len(site.finish(job)["starts"]) == 2
        assert site.jobs.causes(job) == ["node_lost"]


def test_an_outage_of_the_api_server_requeues_nothing(site, release, machines):
    site.deploy(staleTimeoutSeconds=5)
    job, pod = site.start()

    machines.apiserver("freeze")
    try:
        site.jobs.advances(job, seconds=32)  # longer than any silence that costs a job
    finally:
        machines.apiserver("thaw")

    release.settle()
    site.jobs.advances(job, seconds=5)
    assert not Pod(site.kube.get("pod", pod)).terminating
    site.finish_once(job)
