"""How many pods, and which of them carry marks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuety.store.fleet import Activity
from queuety_operator.plan import marks
from queuety_operator.plan.scaling import Load, assess, replicas
from tests.test_operator.samples import pod, worker


def autoscaled(least=0, most=20, idle=60, **spec):
    scaling = {"minReplicas": least, "maxReplicas": most, "idleSeconds": idle}
    return worker(autoscaling=scaling, **spec).spec


def simulate(spec, dues, current=0):
    """The replicas after each of one survey a second."""
    history, counts = (), []
    for now, due in enumerate(dues):
        load, history = assess(spec, [], {}, due, history, now)
        counts.append(current := replicas(spec, current, load))
    return counts


@pytest.mark.parametrize(
    ("pods", "activity", "due", "need"),
    [
        ([], {}, 0, 0),
        ([], {}, 9, 3),
        ([pod("a")], {"a": Activity(3, 1)}, 2, 2),
        ([pod("a")], {"a": Activity(0, 0)}, 0, 1),
        ([pod("a")], {"someone-elses": Activity(4, 99)}, 0, 0),
        ([pod("a", terminating=True)], {"a": Activity(4, 99)}, 0, 0),
        ([pod("a"), pod("b")], {"a": Activity(1, 1), "b": Activity(1, 1)}, 0, 1),
        ([pod("a"), pod("b")], {"a": Activity(1, 99), "b": Activity(1, 99)}, 0, 2),
    ],
    ids=["none", "due", "both", "just-finished", "foreign", "draining", "short", "long"],
)
def test_need(pods, activity, due, need):
    load, _ = assess(autoscaled(concurrency=2, processes=2), pods, activity, due, (), 0)
    assert load.need == need


def test_scale_out_is_immediate_and_scale_in_waits_for_each_step():
    dues = [0, 5, 2, 2, 0, 0, 0, 0, 0]
    assert simulate(autoscaled(idle=3), dues) == [0, 5, 5, 5, 5, 2, 2, 0, 0]


def test_a_new_leader_waits_the_whole_idle_time():
    assert simulate(autoscaled(idle=3), [0] * 5, current=4) == [4, 4, 4, 0, 0]


def test_without_a_load_the_count_holds_within_the_bounds():
    assert [replicas(autoscaled(1, 5), current, None) for current in (0, 3, 9)] == [1, 3, 5]


def test_without_autoscaling_the_spec_decides():
    assert replicas(worker(replicas=3).spec, 7, Load(frozenset(), frozenset(), 9, 9)) == 3


@given(st.lists(st.integers(0, 12), min_size=1, max_size=40), st.integers(0, 8))
def test_replicas_are_the_recent_peak_within_the_bounds(dues, idle):
    expected = [min(max(*dues[max(0, now - idle) : now + 1], 2), 10) for now in range(len(dues))]
    assert simulate(autoscaled(2, 10, idle), dues) == expected


IDLE = Load(frozenset(), frozenset(), 0, 0)
SHORT = Load(frozenset("a"), frozenset(), 0, 0)
LONG = Load(frozenset("a"), frozenset("a"), 0, 0)


@pytest.mark.parametrize(
    ("present", "load", "shrinking", "changes"),
    [
        ({}, IDLE, True, {}),
        ({}, SHORT, False, {}),
        ({}, SHORT, True, marks.BUSY),
        (marks.BUSY, SHORT, False, {}),
        (marks.BUSY, IDLE, False, {marks.COST: None}),
        ({}, LONG, False, marks.PROTECTED),
        (marks.PROTECTED, LONG, True, {}),
        (marks.PROTECTED, SHORT, False, dict.fromkeys(marks.PROTECTED)),
    ],
)
def test_marks(present, load, shrinking, changes):
    assert marks.changes(worker().spec, pod(annotations=present), load, shrinking) == changes


def test_an_annotation_from_the_template_is_left_alone():
    own = {"karpenter.sh/do-not-disrupt": "true"}
    spec = worker(template={"metadata": {"annotations": own}}).spec
    assert marks.changes(spec, pod(annotations=own), IDLE, False) == {}
