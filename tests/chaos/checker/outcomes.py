"""What must hold of jobs, streams, workflows and slots, whatever the faults were.

Each rule yields its violations.
"""

import re
from collections import Counter, defaultdict

from tests.chaos.checker.history import FINAL


def lost_or_stuck(history):
    known = history.jobs.keys() | {flow.id for flow in history.workflows}
    for note in history.notes["dispatched"]:
        for missing in set(note.ids) - known:
            yield f"{missing} was dispatched and is gone"
    for job in history.jobs.values():
        if job.status not in FINAL:
            yield f"job {job.id} is still {job.status}"


def wrong_outcomes(history):
    asked = {note.id for note in history.notes["cancel"]}
    granted = {note.id for note in history.notes["cancelled"]}
    statuses = {one.id: one.status for one in (*history.jobs.values(), *history.workflows)}
    for target in granted:
        if statuses.get(target) != "cancelled":
            yield f"{target} was cancelled and is {statuses.get(target)}"
    for lease, starts in Counter(note.lease for note in history.notes["start"]).items():
        if starts > 1 or lease not in history.attempts:
            yield f"lease {lease} started {starts} times, and was claimed once at most"

    for job in history.jobs.values():
        if job.status not in FINAL:
            continue
        finals = [row for row in job.changes if row.change.get("status") in FINAL]
        if finals != job.changes[-1:] or not finals or finals[0].change["status"] != job.status:
            yield f"job {job.id} changed after its final status"
        elif job.status == "cancelled":
            if not {job.id, job.workflow_id} & asked:
                yield f"job {job.id} is cancelled, which nobody asked for"
        elif job.status != ("buried" if job.payload.get("fate") else "completed"):
            yield f"job {job.id} is {job.status}, against its plan"
        elif job.status == "completed":
            last = job.claims[-1]
            if last.ending != "return" or (job.result or {}).get("by") != last.lease:
                yield f"{last} completed with a result that it did not return"


def superseded_writes(history):
    for job in history.jobs.values():
        for row in job.changes:
            authors = [row.change.get("progress", {}).get("by"), row.change.get("result")]
            authors += [_author(content) for _, content in row.change.get("chunks", ())]
            for author in set(authors) - {None, row.holder}:
                yield f"job {job.id} took a write of {author} at {row.at:.3f}, held by {row.holder}"


def refused_results(history):
    """How often fencing had something to do: a handler returned, and another outcome stood."""
    return sum(
        attempt.ending == "return" and attempt.cause not in ("completed", "crashed")
        for attempt in history.attempts.values()
    )


def lost_progress(history):
    for attempt in history.attempts.values():
        notes = attempt.notes
        if "end" not in notes and "flushed" not in notes:
            continue
        if "steps" not in attempt.job.payload or _is_stream(attempt.job):
            continue
        if (notes["resume"].progress if "resume" in notes else None) != attempt.inherited:
            yield f"{attempt} did not resume from {attempt.inherited}"
        if attempt.event is None:
            continue
        due = notes["flushed"].done if "flushed" in notes else 0
        if attempt.cause in ("error", "handoff") and _ended_in_time(attempt):
            due = notes["end"].done or 0
        if (stored := (attempt.event.heartbeat_data or {}).get("done", 0)) < due:
            yield f"{attempt} ended as {attempt.cause} at step {due}, with step {stored} stored"
    for job in history.jobs.values():
        steps = [row.change.get("progress", {}).get("done") for row in job.changes]
        steps = [step for step in steps if step is not None]
        if steps != sorted(steps):
            yield f"the progress of job {job.id} went back: {steps}"


def _ended_in_time(attempt):
    return "end" in attempt.notes and attempt.notes["end"].at < attempt.ended_at


def broken_streams(history):
    for job in filter(_is_stream, history.jobs.values()):
        contents = [content for _, content in job.chunks]
        places = [(index, int(content.split()[0])) for index, content in job.chunks]
        if places != [(index, index) for index in range(len(places))]:
            yield f"job {job.id} has a gap or a chunk out of place"
        authors = {_author(content) for content in contents}
        if job.handler == "restarting" and len(authors) > 1:
            yield f"job {job.id} splices the answers of {sorted(authors)}"
        written = [index for row in job.changes for index, _ in row.change.get("chunks", ())]
        if job.handler == "seeking" and sorted(written) != list(range(len(contents))):
            yield f"job {job.id} stored a chunk twice or dropped one"
        if job.status == "completed":
            if len(contents) != job.payload["steps"] or job.result["chunks"] != contents:
                yield f"job {job.id} completed with other chunks than are stored"
            if job.handler == "restarting" and authors != {job.result["by"]}:
                yield f"job {job.id} completed with another attempt's answer"
    for note in history.notes["followed"]:
        job = history.jobs.get(note.id)
        if job and (note.chunks, note.status) != ([text for _, text in job.chunks], job.status):
            yield f"the follower of job {job.id} saw another stream than is stored"


def _is_stream(job):
    return job.handler in ("seeking", "restarting")


def _author(chunk):
    return chunk.split()[1]


def broken_workflows(history):
    steps = defaultdict(list)
    for job in sorted(history.jobs.values(), key=lambda job: job.id):
        steps[job.workflow_id].append(job)
    for flow in history.workflows:
        jobs, chain = steps[flow.id], flow.state["chain"]
        found = [(job.handler, job.status) for job in jobs]
        expected = [(name, "completed") for name in chain]
        if flow.status == "cancelled":
            expected[len(jobs) - 1 :] = [(name, "cancelled") for name in chain[len(jobs) - 1 :][:1]]
        trail = [job.result["by"] for job in jobs if job.status == "completed"]
        if found != expected or flow.status not in ("completed", "cancelled"):
            yield f"workflow {flow.id} is {flow.status} with the steps {found}"
        elif flow.state["trail"] != trail:
            yield f"the state of workflow {flow.id} is not what its steps returned"


def lost_slots(history):
    (census,) = history.notes["occupied"]
    taken = defaultdict(Counter)
    for attempt in history.attempts.values():
        occupies = attempt.job.handler == "occupy" and "start" in attempt.notes
        if occupies and attempt.claimed_at < census.at < attempt.ended_at:
            taken[attempt.pod][attempt.worker] += 1
    for pod, running in census.running.items():
        slots = list(taken[pod].values())
        if running != census.processes or slots != [census.concurrency] * census.processes:
            yield f"{pod} has {running} worker processes, which took {slots} jobs"


def failed_processes(history):
    if (status := history.notes["client"][0].exit) != 0:
        yield f"the client {'is still waiting' if status is None else f'exited with {status}'}"
    restarts = sum(log.count("starting it again") for log in history.logs.values())
    kills = sum(fault.kind == "kill_sidecar" for fault in history.faults)
    if restarts != kills:
        yield f"sidecars were killed {kills} times and died {restarts} times"
    for name, log in history.logs.items():
        # A traceback's last line is the first that is not indented.
        for error in re.findall(r"^Traceback .*\n(?:[ \t].*\n)+(.*)", log, re.MULTILINE):
            if not error.endswith("PlannedError"):
                yield f"{name}: {error}"
