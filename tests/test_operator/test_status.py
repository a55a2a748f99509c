"""Conditions, and the Events that follow from their changes."""

from datetime import UTC, datetime

import msgspec
import pytest

from queuety_operator.model.deployment import Deployment
from queuety_operator.model.problem import Problem
from queuety_operator.model.worker import Jobs
from queuety_operator.plan.status import Snapshot, notices, status
from tests.test_operator.samples import metadata, pod, worker

SCALING = {"minReplicas": 0, "maxReplicas": 9, "idleSeconds": 60}
UNSCHEDULABLE = pod(
    "b", conditions=[{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
)
STALLED = {"updatedReplicas": 0, "conditions": [{"type": "Progressing", "status": "False"}]}
OUTAGE = Problem("DatabaseUnreachable", "no route")


def observe(pods=(), replicas=1, rollout=None, problem=None, before=None, year=2030, **spec):
    counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), replicas)
    state = {"observedGeneration": 1} | counts | (rollout or {})
    deployment = {"metadata": metadata(), "spec": {"replicas": replicas}, "status": state}
    return status(
        Snapshot(
            worker=worker(status=msgspec.to_builtins(before), **spec),
            deployment=msgspec.convert(deployment, Deployment),
            pods=pods,
            jobs=Jobs(pending=1),
            deploy_problem=None,
            database_problem=problem,
            now=datetime(year, 1, 1, tzinfo=UTC),
        )
    )


@pytest.mark.parametrize(
    ("facts", "ready", "progressing"),
    [
        ({"pods": [pod()]}, "True PodsReady", "False Complete"),
        ({"replicas": 0}, "True ScaledToZero", "False Complete"),
        ({"rollout": {"availableReplicas": 0}}, "False PodsStarting", "True RollingOut"),
        (
            {"pods": [pod()], "rollout": {"observedGeneration": 0}},
            "True PodsReady",
            "True RollingOut",
        ),
        ({"pods": [pod(), pod("b", terminating=True)]}, "True PodsReady", "True Draining"),
        ({"pods": [pod(), UNSCHEDULABLE], "rollout": STALLED}, "True PodsReady", "False Stalled"),
        ({"pods": [pod(), UNSCHEDULABLE], "replicas": 2}, "False PodsFailing", "False Complete"),
        (
            {"pods": [pod()], "replicas": 5, "autoscaling": SCALING},
            "True PodsReady",
            "False Complete",
        ),
        ({"pods": [pod()], "problem": OUTAGE}, "False DatabaseUnreachable", "False Complete"),
    ],
)
def test_conditions(facts, ready, progressing):
    found = [f"{each.status} {each.reason}" for each in observe(**facts).conditions]
    assert found == [ready, progressing]


def test_draining_pods_are_counted_apart():
    pods = [pod(), UNSCHEDULABLE, pod("c", terminating=True), pod("d", True, phase="Succeeded")]
    found = observe(pods)
    assert (found.replicas, found.ready_replicas, found.draining_replicas) == (2, 1, 1)


def test_time_alone_changes_nothing_and_a_transition_dates_only_its_own_condition():
    first = observe([pod()])
    assert observe([pod()], before=first, year=2031) == first
    later = observe([pod()], problem=OUTAGE, before=first, year=2031)
    assert [each.last_transition_time[:4] for each in later.conditions] == ["2031", "2030"]


def test_a_problem_gives_one_event_when_it_begins_and_one_when_it_ends():
    fine, broken = observe([pod()]), observe([pod()], problem=OUTAGE)
    assert notices(fine, broken) == [("Warning", "DatabaseUnreachable", "no route")]
    assert notices(broken, broken) == notices(fine, fine) == []
    assert [notice.reason for notice in notices(broken, fine)] == ["Recovered"]

    stalled = observe([pod(), UNSCHEDULABLE], rollout=STALLED)
    assert [notice.reason for notice in notices(fine, stalled)] == ["Stalled"]
    assert notices(stalled, stalled) == []
