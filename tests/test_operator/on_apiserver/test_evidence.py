"""What the operator tells the database about silent sidecars."""

import pytest

from tests.cluster.fixtures import eventually
from tests.test_operator.harness import events_of, wait_for_sweeps
from tests.test_operator.scene import Node, RunningPod, causes, dispatch, live_pods

pytestmark = [pytest.mark.apiserver, pytest.mark.usefixtures("operator")]


@pytest.fixture
def busy_pod(start_pods, database):
    (pod,) = start_pods()
    dispatch(database)
    pod.claim()
    return pod


def test_a_silent_job_goes_stale_within_two_seconds_of_its_timeout(start_pods, database):
    (pod,) = start_pods()
    dispatch(database)
    pod.claim(stale_timeout=1)
    eventually(lambda: pod.report() or causes(database), "a requeue")
    assert causes(database) == [("stale", True)]
    (row,) = database.query("SELECT ended_at - started_at AS took FROM queuety_job_events")
    assert 1 <= row["took"].total_seconds() <= 3


def test_a_live_pod_is_vouched_for_until_it_is_gone(busy_pod, database):
    busy_pod.fall_silent(seconds_ago=4)
    eventually(busy_pod.vouched, "the operator to vouch")
    busy_pod.fall_silent(seconds_ago=40)
    wait_for_sweeps(database, 2)
    assert causes(database) == []

    busy_pod.vanish()
    assert eventually(lambda: causes(database), "a requeue", timeout=3) == [("pod_lost", False)]


def test_a_pod_that_was_evicted_for_its_own_disk_use_pays(busy_pod, database):
    message = "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi. "
    busy_pod.set_status(phase="Failed", reason="Evicted", message=message)
    busy_pod.fall_silent(seconds_ago=4)
    assert eventually(lambda: causes(database), "a requeue") == [("pod_lost", True)]


def test_a_restarted_worker_loses_only_its_older_claims(busy_pod, database):
    busy_pod.backdate_claims(60)
    older = busy_pod.jobs[0]["id"]
    dispatch(database)
    busy_pod.claim()
    busy_pod.restart_worker("Error", seconds_ago=30)
    busy_pod.fall_silent(seconds_ago=4)

    eventually(lambda: causes(database) and busy_pod.vouched(), "a requeue")
    wait_for_sweeps(database, 2)
    assert database.query("SELECT job_id FROM queuety_job_events") == [{"job_id": older}]


def test_another_clusters_sidecar_is_left_alone(start_pods, database):
    (pod,) = start_pods(place={"cluster": "another", "pod": "unknown-here"})
    dispatch(database)
    pod.claim()
    pod.fall_silent(seconds_ago=4)
    wait_for_sweeps(database, 4)
    assert (causes(database), pod.vouched()) == ([], False)


def test_a_crash_is_refined_from_the_pods_status(busy_pod, database):
    busy_pod.crash()
    busy_pod.restart_worker("OOMKilled")
    eventually(lambda: causes(database) == [("oom_killed", True)], "the refined cause")


def test_a_pod_that_still_reports_from_a_silent_node_is_left_alone(start_pods, database, node):
    silent, alive = start_pods(2)
    for pod in (silent, alive):
        dispatch(database)
        pod.claim()
    node.renew(seconds_ago=16)
    silent.fall_silent(seconds_ago=11)
    eventually(lambda: alive.report() or "deletionTimestamp" in silent.metadata, "a deletion")
    assert "deletionTimestamp" not in alive.metadata
    assert causes(database) == [("node_lost", False)]


def test_a_lost_node_loses_its_jobs_and_its_pods(busy_pod, kube, database, node):
    node.renew(seconds_ago=16)
    busy_pod.fall_silent(seconds_ago=11)
    assert eventually(lambda: causes(database), "a requeue") == [("node_lost", False)]
    eventually(lambda: "deletionTimestamp" in busy_pod.metadata, "the pod's deletion")
    eventually(lambda: "NodeLost" in [each["reason"] for each in events_of(kube, "reports")], "it")

    # Until it is tainted, the scheduler may choose the lost node again.
    unlucky = RunningPod(kube, database, *live_pods(kube, "reports", 1), node)
    eventually(lambda: "deletionTimestamp" in unlucky.metadata, "the replacement's deletion")
    lucky = RunningPod(kube, database, *live_pods(kube, "reports", 1), Node(kube))
    wait_for_sweeps(database, 8)
    assert "deletionTimestamp" not in lucky.metadata
