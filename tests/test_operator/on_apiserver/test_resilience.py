"""Operators that die, stall, overlap, or lose the API server."""

import signal
import time

import pytest

from tests.cluster.fixtures import eventually
from tests.support.proxy import Proxy
from tests.test_operator.harness import (
    connections,
    events_of,
    probe,
    wait_for_deployment,
    wait_for_reason,
    wait_for_replicas,
    wait_for_sweeps,
    worker,
)
from tests.test_operator.scene import causes, dispatch

pytestmark = pytest.mark.apiserver


@pytest.fixture(autouse=True)
def _stop_operators(release):
    yield
    release.stop_operators()


def test_a_standby_takes_over_from_a_frozen_leader_and_from_one_that_exits(release, kube, database):
    first = release.operator()
    eventually(lambda: release.leader() == first.name, "a leader")
    second = release.operator()
    kube.apply(worker("reports", database.ref))
    wait_for_deployment(kube, "reports")
    assert "leads" not in second.log

    first.process.send_signal(signal.SIGSTOP)
    frozen = time.monotonic()
    kube.apply(worker("reports", database.ref, replicas=2))
    wait_for_replicas(kube, "reports", 2)
    assert time.monotonic() - frozen <= 15
    assert release.leader() == second.name

    # It wakes up as a leader, with an old spec in its cache.
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: "stands by" in first.log, "the old leader to step down")
    eventually(lambda: len(connections(database)) == 2, "its connections to close")
    assert kube.get("deployment", "reports")["metadata"]["generation"] == 2

    second.process.terminate()
    eventually(lambda: release.leader() == first.name, "a handover", timeout=4)
    assert second.process.wait(10) == 0


def test_two_operators_that_both_act_do_everything_once(release, kube, database, start_pods):
    # The chart's account may use only its own Lease.
    both = [release.operator(), release.operator(QUEUETY_LEASE="rival", KUBECONFIG=kube.kubeconfig)]
    eventually(lambda: all("leads" in each.log for each in both), "two leaders")
    (pod,) = start_pods(spec={"autoscaling": {"minReplicas": 1}})
    eventually(lambda: len(connections(database)) == 4, "two detectors")

    dispatch(database, 3)
    wait_for_replicas(kube, "reports", 3)
    pod.claim(3)
    pod.vanish()
    pod.fall_silent(seconds_ago=4)
    kube.apply(worker("secretless", {"secretRef": {"name": "absent"}}))
    eventually(lambda: causes(database) and events_of(kube, "secretless"), "a requeue")

    wait_for_sweeps(database, 6)
    assert causes(database) == [("pod_lost", False)] * 3
    assert kube.get("deployment", "reports")["metadata"]["generation"] == 2
    assert len(events_of(kube, "secretless")) == 1


def test_fresh_lists_catch_what_silent_watches_miss(release, kube, database):
    with Proxy(*release.api_address()) as proxy:
        release.operator(through=proxy.port, QUEUETY_RESYNC_SECONDS="1")
        kube.apply(worker("old", database.ref))
        wait_for_reason(kube, "old", "PodsStarting")

        proxy.silence_existing()
        kube.kubectl("delete", "queuetyworker/old")
        kube.apply(worker("new", {"secretRef": {"name": "absent"}}))
        # In all, less than the 70 s after which kopf gives up on a silent watch.
        wait_for_deployment(kube, "new", timeout=45)
        eventually(lambda: not connections(database), "the deletion to be noticed", timeout=15)


def test_without_the_api_server_nothing_is_condemned_and_sweeps_go_on(
    release, kube, database, node, start_pods
):
    with Proxy(*release.api_address()) as proxy:
        operator = release.operator(through=proxy.port)
        silent, hung = start_pods(2)
        dispatch(database, 2)
        silent.claim()

        proxy.silence()
        node.renew(seconds_ago=60)  # no kubelet can renew either
        silent.fall_silent(seconds_ago=10)
        hung.claim(stale_timeout=1)
        eventually(lambda: hung.report() or causes(database), "a requeue")
        eventually(lambda: operator.log.count("cannot hold or read the Lease") >= 3, "the outage")
        assert probe(operator.port, "/healthz")[0] == 200

        proxy.restore()
        eventually(silent.vouched, "the operator to reconnect and vouch")
        assert causes(database) == [("stale", True)]
