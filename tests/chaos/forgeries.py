"""For each property, small edits to a clean history that the checker must not accept."""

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


def ended_by(history, cause):
    return [attempt for attempt in history.attempts.values() if attempt.cause == cause]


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
    for attempt in ended_by(history, "error"):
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


@breaks("no requeue without a fault")
def forget_the_faults(history):
    history.faults.clear()


@breaks("no requeue without a fault")
def call_a_beating_job_stale(history):
    completed(history, "occupy").claims[-1].cause = "stale"


@breaks("no attempt charged to a bystander")
def charge_for_a_shared_crash(history):
    for attempt in ended_by(history, "crashed"):
        attempt.job.attempts += not attempt.charged
        attempt.event.charged = True


@breaks("one suspect at a time")
def run_suspects_together(history):
    for attempt in history.attempts.values():
        attempt.pod, attempt.ended_at = "one pod", attempt.ended_at + 3600


@breaks("no slot lost")
def leave_a_slot_empty(history):
    occupiers = (one for one in history.attempts.values() if one.job.handler == "occupy")
    del history.attempts[min(occupiers, key=lambda one: one.claimed_at).lease]


@breaks("no process fails by itself")
def log_a_traceback(history):
    history.logs["sidecar-0.log"] = 'Traceback (most recent call last):\n  File "x"\nKeyError: 1\n'
