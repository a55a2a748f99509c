"""Verdicts on silent sidecars."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from queuety.store.fleet import OomKill
from queuety.store.sweep import SilentSidecar
from queuety_operator.model.lease import Lease
from queuety_operator.plan.evidence import judge, oom_kills
from tests.test_operator.samples import metadata, pod

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def verdicts(subject, silent=4, lease_age=1, duration=40, steady=600, node_behind=0):
    sidecar = SilentSidecar(
        id="s",
        namespace="team",
        pod="a",
        pod_uid="a",
        node="n",
        seen_at=ago(silent),
        silent_seconds=silent,
        clock_offset=node_behind,
    )
    lease = None
    if lease_age is not None:
        spec = {"leaseDurationSeconds": duration, "renewTime": ago(lease_age + node_behind)}
        lease = msgspec.convert({"metadata": metadata("n"), "spec": spec}, Lease)
    return judge(sidecar, subject, lease, steady)


def with_worker(**states):
    return pod(containerStatuses=[{"name": "worker", **states}])


@pytest.mark.parametrize("subject", [None, pod("namesake"), pod(phase="Succeeded")])
def test_a_pod_that_is_gone_replaced_or_finished_is_lost(subject):
    assert [(each.verdict, each.charged) for each in verdicts(subject)] == [("pod_lost", False)]


def test_a_draining_pod_is_alive():
    assert [each.verdict for each in verdicts(pod(terminating=True))] == ["alive"]


@pytest.mark.parametrize(
    ("reason", "message", "charged"),
    [
        ("Evicted", "Container worker exceeded its local ephemeral storage limit", True),
        ("Evicted", 'Usage of EmptyDir volume "data" exceeds the limit "1Mi". ', True),
        (
            "Evicted",
            "Container worker was using 9Gi, request is 1Gi, has larger consumption of",
            True,
        ),
        (
            "Evicted",
            "Container worker was using 40Mi, request is 0, has larger consumption of",
            False,
        ),
        ("Evicted", "The node was low on resource: memory. Threshold quantity: 100Mi", False),
        ("Terminated", "Pod was terminated in response to imminent node shutdown.", False),
        ("DeadlineExceeded", "Pod was active on the node longer than its deadline", False),
    ],
)
def test_only_a_pod_that_used_too_much_pays(reason, message, charged):
    (evidence,) = verdicts(pod(phase="Failed", reason=reason, message=message))
    assert (evidence.verdict, evidence.charged) == ("pod_lost", charged)
    assert message.strip() in evidence.detail


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"silent": 10, "lease_age": 15}, ["node_lost"]),
        ({"silent": 10, "lease_age": 15, "node_behind": -300}, ["node_lost"]),
        ({"silent": 99, "lease_age": 14}, ["alive"]),
        ({"silent": 99, "lease_age": 1, "node_behind": 300}, ["alive"]),
        ({"silent": 99, "lease_age": 30, "duration": 120}, ["alive"]),
        ({"silent": 5, "lease_age": 99}, ["alive"]),
        ({"silent": 99, "lease_age": 99, "steady": 5}, ["alive"]),
        ({"silent": 99, "lease_age": None}, []),
    ],
    ids=["lost", "fast-clock", "late", "slow-clock", "slow-kubelet", "restart", "outage", "unread"],
)
def test_a_node_is_lost_when_its_lease_and_the_sidecar_are_both_silent(facts, expected):
    assert [each.verdict for each in verdicts(pod(), **facts)] == expected


def test_an_ended_worker_container_condemns_only_its_own_claims():
    ended = {"terminated": {"reason": "Error", "exitCode": 1, "finishedAt": ago(9)}}
    cases = [
        (with_worker(state=ended), ago(8)),
        (with_worker(state={"waiting": {}}, lastState=ended), ago(8)),
        (with_worker(state={"running": {"startedAt": ago(5)}}, lastState=ended), ago(5)),
    ]
    for subject, before in cases:
        found = [(each.verdict, each.claimed_before) for each in verdicts(subject)]
        assert found == [("alive", None), ("pod_lost", before)]
    assert len(verdicts(with_worker(state={"running": {"startedAt": ago(5)}}))) == 1


def test_oom_kills_are_read_from_the_worker_container():
    def ended(reason):
        return {"terminated": {"reason": reason, "finishedAt": NOW}}

    subject = with_worker(state=ended("Error"), lastState=ended("OOMKilled"))
    assert oom_kills(subject) == [OomKill("a", NOW)]
    assert oom_kills(pod(containerStatuses=[{"name": "logs", "state": ended("OOMKilled")}])) == []
