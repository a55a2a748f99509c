"""For each property, small edits to a clean history that the checker must not accept."""

from functools import partial
from types import SimpleNamespace

FORGERIES = []


def breaks(name):
    def register(forge):
        FORGERIES.append((name, forge))
        return forge

    return register


def completed(history, handler):
    return next(
        job for job in history.jobs.values() if (job.handler, job.status) == (handler, "completed")
    )


def neighbours(history):
    """Two attempts that ran side by side in one process, after the last fault."""
    occupiers = [one for one in history.attempts.values() if one.job.handler == "occupy"]
    occupiers.sort(key=lambda one: one.claimed_at)
    return [one for one in occupiers if one.worker == occupiers[0].worker][:2]


@breaks("no job lost or stuck")
def lose_a_job(history):
    history.notes["dispatched"][0].ids.append(10**9)


@breaks("no job lost or stuck")
def strand_a_job(history):
    completed(history, "threaded").status = "processing"


@breaks("one outcome each")
def complete_twice(history):
    changes = completed(history, "threaded").changes
    changes.append(changes[-1])


@breaks("one outcome each")
def swap_a_result(history):
    completed(history, "threaded").result["by"] = "another"


@breaks("no superseded write")
def accept_a_late_chunk(history):
    changes = completed(history, "seeking").changes
    next(row for row in changes if "chunks" in row.change).holder = "another"


@breaks("no progress lost")
def drop_the_beat_before_an_error(history):
    for attempt in history.attempts.values():
        if attempt.cause == "error":
            attempt.event.heartbeat_data = None


@breaks("no gap or splice in a stream")
def drop_a_chunk(history):
    del completed(history, "seeking").chunks[3]


@breaks("no gap or splice in a stream")
def splice_two_answers(history):
    job = completed(history, "restarting")
    job.chunks[0] = (0, "0 another")
    job.result["chunks"][0] = "0 another"


@breaks("no step skipped or completed twice")
def skip_a_step(history):
    del history.jobs[completed(history, "second").id]


@breaks("no step skipped or completed twice")
def merge_a_step_twice(history):
    trail = next(flow for flow in history.workflows if flow.status == "completed").state["trail"]
    trail.append(trail[-1])


def requeue_as(cause, history):
    attempt = neighbours(history)[0]
    attempt.job.payload["stale_timeout"] = 3
    attempt.cause = cause
    attempt.ended_at += 60


for cause in ("error", "crashed", "stale", "handoff", "pod_lost", "node_lost", "cancelled"):
    breaks("no requeue without a fault")(partial(requeue_as, cause))


@breaks("no attempt charged to a bystander")
def charge_for_a_shared_crash(history):
    for attempt in neighbours(history):
        attempt.cause, attempt.event = "crashed", SimpleNamespace(charged=True)


@breaks("no attempt charged to a bystander")
def count_an_attempt_too_many(history):
    completed(history, "threaded").attempts += 1


@breaks("one suspect at a time")
def run_suspects_together(history):
    for attempt in neighbours(history):
        attempt.job.claims.insert(0, SimpleNamespace(cause="crashed", charged=False))


@breaks("no slot lost")
def leave_a_slot_empty(history):
    del history.attempts[neighbours(history)[0].lease]


@breaks("no process fails by itself")
def let_a_sidecar_die(history):
    history.logs["sidecar-0.log"] = "the sidecar ended with status -11; starting it again"


@breaks("no process fails by itself")
def log_a_traceback(history):
    history.logs["sidecar-0.log"] = 'Traceback (most recent call last):\n  File "x"\nKeyError: 1\n'
