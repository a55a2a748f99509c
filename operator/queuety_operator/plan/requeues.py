"""What the Event about a requeued job says, and how many such Events there may be."""

import re
from dataclasses import dataclass

from queuety.store.fleet import Requeue
from queuety_operator.plan.status import Notice

CAUSES = ("error", "crashed", "oom_killed", "stale", "timeout", "handoff", "pod_lost", "node_lost")

_BURST = 10
_REFILL_SECONDS = 30
_RAISED = re.compile(r'^  File ".*\n(?:  .*\n)*([A-Za-z_][\w.]*)(?::|$)', re.MULTILINE)


@dataclass
class Allowance:
    """A token bucket for one worker and one cause, so that a flood of errors hides no crash."""

    tokens: float = _BURST
    at: float = 0
    skipped: int = 0

    def spend(self, wanted: int, now: float) -> int:
        self.tokens = min(_BURST, self.tokens + (now - self.at) / _REFILL_SECONDS)
        granted = min(wanted, int(self.tokens))
        self.tokens, self.at = self.tokens - granted, now
        return granted


def notice(cause: str, requeue: Requeue, skipped: int) -> Notice:
    evidence = requeue.head.partition("\n")[0]
    if cause == "error":
        # An exception's text can hold anything, and more people may read Events than jobs.
        raised = _RAISED.findall(requeue.tail)
        evidence = f"the handler raised {raised[-1]}" if raised else "the handler failed"
    charge = "charged" if requeue.charged else "uncharged"
    message = (
        f"job {requeue.job_id} ({requeue.handler}) on pod {requeue.pod}: "
        f"{cause}, {charge}: {evidence}"
    )
    if skipped:
        message += f"; {skipped} more with this cause got no Event"
    routine = cause == "handoff" and not requeue.buried
    reason = "JobBuried" if requeue.buried else "JobRequeued"
    return Notice("Normal" if routine else "Warning", reason, message)
