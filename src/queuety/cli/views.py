"""Queues, jobs and workflows, laid out for a terminal."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from queuety.cli import output
from queuety.cli.output import block, line
from queuety.display import explanations, text
from queuety.display.progress import Gauge, gauge, measure
from queuety.store.history import JobEvent, Story, Summary
from queuety.store.listing import Flow
from queuety.store.overview import Queue, Workforce

LONGEST_VALUE = 2000


def status(queues: list[Queue], force: Workforce) -> Iterator[Text | str]:
    def count(value: int, style: str = "") -> Text:
        return Text(f"{value:,}", style if value else "dim")

    rows = [
        (
            line(queue.name) + Text(" (paused)" * queue.paused, "yellow"),
            Text(f"({queue.scheduled:,} later) " if queue.scheduled else "", "dim")
            + count(queue.pending),
            count(queue.unclaimable, "red"),
            line("-" if queue.oldest_wait is None else text.duration(queue.oldest_wait)),
            count(queue.processing, "cyan"),
            count(queue.buried, "red"),
            count(queue.completed_last_hour, "green"),
            count(queue.workers),
            count(queue.slots),
        )
        for queue in queues
    ]
    headings = "QUEUE|>PENDING|>UNCLAIMABLE|>WAIT|>RUNNING|>BURIED|>DONE/H|>WORKERS|>SLOTS"
    yield output.table(headings, rows) if rows else "No queue has jobs or workers."
    pods = [pod for pod in force.pods if not pod.silent]
    yield (
        f"\n{text.plural(len(force.workers), 'worker')} in {text.plural(len(pods), 'pod')}, "
        f"{sum(pod.running for pod in pods):,} of "
        f"{text.plural(sum(pod.slots for pod in pods), 'slot')} busy. "
        f"Last sweep for dead jobs: {text.ago(force.sweep_age)}."
    )
    for warning in explanations.warnings(queues, force):
        yield line(warning, "yellow")


def jobs(listed: Iterable[Summary]) -> Text:
    rows = (
        (
            line(job.id),
            _name(job.queue),
            _name(job.handler),
            output.status(job.status) + Text(f" {explanations.since(job)}", "dim"),
            line(explanations.attempts(job)),
            output.progress(job.heartbeat_data, measure(job.heartbeat_data), bar=False),
            line(_last_ending(job)),
            line(job.pod),
        )
        for job in listed
    )
    return output.table(">ID|QUEUE|HANDLER|STATUS|>TRY|~PROGRESS|~LAST ENDING|~POD", rows)


def bars(watched: Iterable[tuple[Summary, Gauge | None]]) -> Text:
    rows = (
        (
            line(job.id),
            _name(job.handler),
            output.progress(job.heartbeat_data, reading, bar=True),
            line(reading and reading.pace),
            line(reading and reading.left),
            output.beat(job) or output.status(job.status),
            line(explanations.attempts(job)),
            line(job.pod, "dim"),
        )
        for job, reading in watched
    )
    return output.table(">ID|~HANDLER|PROGRESS|>RATE|>LEFT|>BEAT/LIMIT|>TRY|~POD", rows)


def story(job: Story, obstacle: str | None) -> Iterator[Text | str]:
    yield Text.assemble(
        line(f"Job {job.id}  {job.handler}  ", "bold"),
        output.status(job.status),
        f" {explanations.since(job)}",
    )
    reading = gauge(job)
    bar = reading and output.progress(job.heartbeat_data, reading, bar=True)
    if bar and reading and reading.pace:
        bar.append(f", {reading.pace}" + (f", {reading.left} left" if reading.left else ""))
    yield output.facts(
        ("Waits because", obstacle and line(obstacle, "yellow")),
        ("Queue", line(f"{job.queue}, priority {job.priority}")),
        ("Workflow", line(job.workflow_id)),
        ("Unique key", line(job.unique_key)),
        ("Dispatched", line(f"{text.moment(job.created_at)}, {text.ago(job.age)}")),
        ("Attempts", line(explanations.attempts(job))),
        ("Pod", line(job.pod)),
        ("Last beat", output.beat(job, "{} ago; stale after {}")),
        ("Last change", job.progress_age is not None and line(text.ago(job.progress_age))),
        ("Progress", bar),
        ("" if bar else "Progress", _value(job.heartbeat_data)),
        ("Stream", job.chunk_count > 0 and line(text.plural(job.chunk_count, "chunk"))),
        ("Payload", _value(job.payload)),
        ("Result", _value(job.result)),
        ("Last error", block(job.error_message or "", "red")),
        ("Stands at", block(job.stack or "")),
    )
    for attempt in job.ended_attempts:
        yield from _attempt(attempt)


def workflow(flow: Flow, steps: list[Summary]) -> Iterator[Text | str]:
    yield line(f"Workflow {flow.id}  {flow.name}  ", "bold") + output.status(flow.status)
    yield output.facts(
        ("Dispatched", line(text.ago(flow.age))),
        ("Step", line(f"{flow.step + 1} of {len(flow.steps)}: {' > '.join(flow.steps)}")),
        ("State", _value(flow.state)),
        ("Error", block(flow.error_message or "", "red")),
    )
    yield from ("", jobs(steps))


def _attempt(attempt: JobEvent) -> Iterator[Text | str]:
    meaning = explanations.CAUSES.get(attempt.cause, "")
    yield Text.assemble(
        (f"\nAttempt {attempt.number}  ", "bold"),
        line(attempt.cause, "red" if attempt.charged else "yellow"),
        f": {meaning}{'' if attempt.charged else ' (not charged)'}",
    )
    lasted = text.duration((attempt.ended_at - attempt.started_at).total_seconds())
    yield output.facts(
        ("Pod", line(attempt.pod)),
        ("Ended", line(f"{text.moment(attempt.ended_at)}, after {lasted}")),
        ("Progress", _value(attempt.heartbeat_data)),
        ("Detail", block(attempt.detail)),
    )


def _value(value: object) -> Text:
    shown = "" if value is None else text.as_json(value)
    if len(shown) > LONGEST_VALUE:
        return line(text.clip(shown, LONGEST_VALUE)) + Text(" (--json gives all of it)", "dim")
    return line(shown)


def _name(name: str) -> Text:
    return line(text.clip(name, 40))


def _last_ending(job: Summary) -> str:
    parts = (job.last_cause, (job.error_message or "").partition("\n")[0])
    return text.clip(": ".join(part for part in parts if part), 100)
