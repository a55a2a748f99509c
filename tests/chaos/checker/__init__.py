"""Judges the records of a run. It imports nothing but the standard library."""

from collections import Counter

from tests.chaos.checker import blame, outcomes
from tests.chaos.checker.history import History, read

EXAMPLES = 5
PROPERTIES = {
    "no job lost or stuck": outcomes.lost_or_stuck,
    "one outcome each": outcomes.wrong_outcomes,
    "no superseded write": outcomes.superseded_writes,
    "no progress lost": outcomes.lost_progress,
    "no gap or splice in a stream": outcomes.broken_streams,
    "no step skipped or completed twice": outcomes.broken_workflows,
    "no requeue without a fault": blame.unexplained_requeues,
    "no attempt charged to a bystander": blame.unjust_charges,
    "one suspect at a time": blame.suspects_together,
    "no slot lost": outcomes.lost_slots,
    "no process fails by itself": outcomes.failed_processes,
}


def judge(history):
    """The violations of each property that has any."""
    return {name: found for name, rule in PROPERTIES.items() if (found := list(rule(history)))}


def report(folder):
    history = History(read(folder))
    violations = judge(history)
    attempts = history.attempts.values()
    for title, counts in {
        "jobs": Counter(job.status for job in history.jobs.values()),
        "workflows": Counter(flow.status for flow in history.workflows),
        "faults": Counter(fault.kind for fault in history.faults),
        "attempts": Counter(attempt.cause or "open" for attempt in attempts),
    }.items():
        parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        print(f"{counts.total():,} {title}: {parts}")
    last_fault = max((fault.at for fault in history.faults), default=0)
    print(
        f"{sum(one.claimed_at < last_fault for one in attempts):,} attempts began among the faults"
    )
    print(f"{blame.lived_through_faults(history):,} completed across a break in their link")
    print(f"{outcomes.refused_results(history):,} returned a result that was not to count")
    print(f"{sum(len(job.chunks) for job in history.jobs.values()):,} chunks")
    print(f"{len(history.notes['followed']):,} followers\n")
    for name in PROPERTIES:
        found = violations.get(name, [])
        print(f"{name}: {f'{len(found):,} VIOLATIONS' if found else 'ok'}")
        for example in found[:EXAMPLES]:
            print(f"    {example}")
    return violations
