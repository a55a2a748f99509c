"""Every attempt that did not complete needs a reason in the records, and so does every charge.

A fault excuses only the causes that it can bring about, on what it hit, and while it lasted.
"""

import itertools
import math
from collections import defaultdict

KILLS = {"kill_worker", "kill_worker_container", "kill_containers", "destroy_pod"}
# These keep a pod's beats from PostgreSQL.
CUT_OFF = {
    *("kill_sidecar", "kill_sidecar_container", "restart_sidecar", "freeze_sidecar"),
    *("cut", "lose_reply", "delay", "refuse", "silence", "silence_open_connections"),
    *("lose_node", "isolate_pod", "kill_containers", "destroy_pod", "crash_postgres", "outage"),
}

RECOVERY = 2.0  # to reconnect and report, after a fault has ended
BEAT_LAG = 1.5  # how old a healthy job's stored beat can be when a fault begins
SIDECAR_RESTART = 8  # a sidecar that is away for less costs no job
UNVOUCHED = 30
GRACE = 15


def unexplained_requeues(history):
    reasons = Reasons(history)
    for attempt in history.attempts.values():
        if attempt.cause == "completed" or attempt.ended_at == math.inf:
            continue
        explains = getattr(reasons, attempt.cause or "", None)
        if not (explains and explains(attempt)):
            detail = attempt.event and attempt.event.detail[:80]
            yield f"{attempt} ended as {attempt.cause}: {detail!r}"


class Reasons:
    """A method for each cause, which says whether the records bear it out."""

    def __init__(self, history):
        self._faults = sorted(history.faults, key=lambda fault: fault.start)
        self._drain_timeout = history.notes["settings"][0].drain_timeout
        self._pids = history.pids
        self._by_worker = defaultdict(list)
        for attempt in history.attempts.values():
            self._by_worker[attempt.worker].append(attempt)

    def cancelled(self, attempt):
        return attempt.job.status == "cancelled"

    def error(self, attempt):
        return attempt.ending == "PlannedError"

    def crashed(self, attempt):
        return self.crash(attempt) is not None

    def stale(self, attempt):
        timeout = attempt.job.payload.get("stale_timeout", math.inf)
        if attempt.ended_at - attempt.claimed_at < timeout:
            return False
        hung = attempt.trouble in ("hang", "stall")
        if hung and attempt.ended_at - attempt.notes["trouble"].at >= timeout:
            return True
        freezes = self._hits(attempt, {"freeze_worker"})
        seconds, faults = self._stretch(attempt, self._cut_offs(attempt) + freezes)
        if any(fault in freezes for fault in faults) and seconds >= timeout - BEAT_LAG:
            return True
        return self._silence(attempt)[0] >= max(timeout, SIDECAR_RESTART) - BEAT_LAG

    def pod_lost(self, attempt):
        seconds, _ = self._silence(attempt)
        return self._pod_destroyed(attempt) or seconds >= UNVOUCHED - BEAT_LAG

    def node_lost(self, attempt):
        return any(fault.kind == "lose_node" for fault in self._silence(attempt)[1])

    def handoff(self, attempt):
        if self._hits(attempt, {"drain_worker"}):
            return True
        if "start" in attempt.notes:
            return self._replaced(attempt, by=attempt.ended_at - self._drain_timeout)
        # The claim never reached a worker.
        return (
            self._stretch(attempt, self._cut_offs(attempt))[1]
            or self.crashed(attempt)
            or self._replaced(attempt, by=attempt.ended_at)
        )

    def crash(self, attempt):
        """What killed the attempt's process: a fault, or a job that crashes."""
        for fault in self._hits(attempt, KILLS):
            return fault.start
        for other in self._by_worker[attempt.worker]:
            if "crash" in other.notes and other.notes["crash"].at < attempt.ended_at:
                return other.notes["crash"].at
        return None

    def _replaced(self, attempt, by):
        """Whether its process had by then lost a job that could not stop, and got no more work."""
        others = self._by_worker[attempt.worker]
        if any(other.claimed_at > attempt.ended_at and "start" in other.notes for other in others):
            return False
        frozen = self._hits(attempt, {"freeze_worker"})
        return any(
            other.cause not in ("completed", "error")
            and other.ended_at < by
            and (
                other.trouble in ("hang", "block")
                or any(_overlap(other, fault) for fault in frozen)
            )
            for other in others
        )

    def _hits(self, attempt, kinds):
        pid = self._pids.get(attempt.worker)  # unknown if the process never started a job
        return [
            fault
            for fault in self._faults
            if fault.kind in kinds
            and fault.pod == attempt.pod
            and (pid in fault.pids if pid else fault.at + RECOVERY > attempt.claimed_at)
            and fault.start < attempt.ended_at
        ]

    def _cut_offs(self, attempt):
        return [
            fault
            for fault in self._faults
            if fault.kind in CUT_OFF
            and fault.pod in (attempt.pod, None)
            and fault.start < attempt.ended_at
        ]

    def _pod_destroyed(self, attempt):
        return any(fault.kind == "destroy_pod" for fault in self._cut_offs(attempt))

    def _silence(self, attempt):
        """How long its pod had been cut off when it ended, and by what. An outage is no silence."""
        seconds, faults = self._stretch(attempt, self._cut_offs(attempt))
        for outage in (fault for fault in faults if fault.kind == "outage"):
            back_at = outage.start + outage.seconds
            # A pod that was not cut off throughout may have reported since.
            if attempt.ended_at < back_at + GRACE and all(one.start < back_at for one in faults):
                return 0, []
        return seconds, faults

    @staticmethod
    def _stretch(attempt, faults):
        """The unbroken run of these faults in which the attempt ended, and its length by then."""
        run, until = [], -math.inf
        for fault in sorted(faults, key=lambda fault: fault.start):
            if fault.start > until:
                run = []
            run.append(fault)
            until = math.inf if fault.kind == "destroy_pod" else max(until, fault.at + RECOVERY)
        if until < attempt.ended_at:
            return 0, []
        return min(attempt.ended_at, until) - run[0].start, run


def _overlap(attempt, fault):
    return attempt.claimed_at < fault.at and fault.start < attempt.ended_at + RECOVERY


def unjust_charges(history):
    reasons = Reasons(history)
    crashes = defaultdict(list)
    for attempt in history.attempts.values():
        if attempt.cause == "crashed":
            crashes[attempt.pod, reasons.crash(attempt) or attempt.worker].append(attempt)
        elif attempt.event and attempt.charged and attempt.cause not in ("error", "stale"):
            yield f"{attempt} was charged for {attempt.cause}"
        elif attempt.cause == "error" and not attempt.charged:
            yield f"{attempt} raised and was not charged"
    for company in crashes.values():
        for attempt in company:
            if attempt.charged and len(company) > 1 and not _suspect(attempt):
                yield f"{attempt} was charged for a crash that {len(company)} jobs shared"

    for job in history.jobs.values():
        due = sum(one.charged or one.cause in ("completed", None) for one in job.claims)
        if job.attempts != due:
            yield f"job {job.id} counts {job.attempts} attempts, and its history {due}"
        if job.status == "buried" and job.attempts != job.payload["max_attempts"]:
            yield f"job {job.id} was buried after {job.attempts} attempts"


def _suspect(attempt):
    earlier = attempt.job.claims[: attempt.job.claims.index(attempt)]
    return any(one.cause == "crashed" and not one.charged for one in earlier)


def suspects_together(history):
    # A claim whose reply was lost is handed back: it never runs, and costs the job nothing.
    ran = (one for one in history.attempts.values() if one.notes or one.cause != "handoff")
    suspects = sorted(filter(_suspect, ran), key=lambda one: (one.pod, one.claimed_at))
    for first, second in itertools.pairwise(suspects):
        if first.pod == second.pod and second.claimed_at < first.ended_at:
            yield f"{second} ran beside the suspect job {first.job.id}"


def lived_through_faults(history):
    starts = defaultdict(list)
    for fault in history.faults:
        if fault.kind in CUT_OFF:
            starts[fault.pod].append(fault.start)
    return sum(
        attempt.cause == "completed"
        and any(
            attempt.claimed_at < at < attempt.ended_at for at in starts[attempt.pod] + starts[None]
        )
        for attempt in history.attempts.values()
    )
