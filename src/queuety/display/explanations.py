"""Says in words why a job waits, why an attempt ended, and what needs attention."""

from collections.abc import Iterator

from queuety.display import text
from queuety.store.history import Summary
from queuety.store.overview import Queue, Workforce

# Sweeps come about once a second, from an operator or else from any sidecar.
OVERDUE_SWEEP = 30.0

CAUSES = {
    "error": "the handler raised",
    "crashed": "the worker process died",
    "oom_killed": "the worker ran out of memory",
    "stale": "the handler stopped beating",
    "timeout": "the attempt ran too long",
    "handoff": "the worker gave the job back",
    "retry_later": "the handler asked to run again",
    "cancelled": "someone cancelled the job",
    "pod_lost": "the pod was lost",
    "node_lost": "the node was lost",
}


def attempts(job: Summary) -> str:
    return f"{job.attempts}/{job.max_attempts}" if job.max_attempts else str(job.attempts)


def since(job: Summary) -> str:
    """How long the job has had its status."""
    if job.finish_age is not None:
        return text.ago(job.finish_age)
    if job.running:
        return f"for {text.duration(job.start_age or 0)}"
    if job.available_age < 0:
        return f"due in {text.duration(-job.available_age)}"
    return f"for {text.duration(job.available_age)}"


def obstacle(job: Summary, force: Workforce) -> str | None:
    """What, apart from its turn, keeps a pending job from running."""
    if job.status != "pending":
        return None
    if job.queue in force.paused:
        return "its queue is paused"
    if not force.can_run(job.queue, job.handler):
        return "no deployed worker has its handler and serves its queue"
    return None


def warnings(queues: list[Queue], force: Workforce) -> Iterator[str]:
    for queue in queues:
        if queue.unclaimable:
            handlers = text.clip(", ".join(queue.unclaimable_handlers), 200)
            yield (
                f"{text.plural(queue.unclaimable, 'job')} in {queue.name} cannot be claimed. "
                f"No deployed worker of that queue has the handler: {handlers}"
            )
    for pod in force.pods:
        if pod.silent:
            yield (
                f"{pod.name} holds {text.plural(pod.running, 'job')}, "
                f"and last reported {text.ago(pod.report_age)}."
            )
    overdue = force.sweep_age is None or force.sweep_age > OVERDUE_SWEEP
    if overdue and any(queue.processing for queue in queues):
        yield "Nothing is looking for dead jobs. Start the operator, or run `queuety recover`."
