"""Commands that read."""

from typing import TYPE_CHECKING, Any

import click

from queuety.cli import parameters, shared
from queuety.display import text
from queuety.errors import NotFound
from queuety.records import JOB_STATUSES

if TYPE_CHECKING:
    from queuety.store.session import Session


@click.command()
@parameters.json_option
def status(as_json: bool) -> None:
    """Show each queue's jobs, wait and workers.

    A pending job is UNCLAIMABLE while no deployed worker has its handler and serves its queue.
    WAIT is that of the oldest job that is due. DONE/H counts the last hour's completed jobs.
    """
    from queuety.display.explanations import warnings
    from queuety.store import overview

    async def read(session: "Session") -> None:
        counted = await overview.tally(session)
        force = await overview.workforce(session)
        queues = overview.queues(counted, force)
        if as_json:
            shared.echo_json(
                {
                    "queues": queues,
                    "pods": force.pods,
                    "sweep_age": force.sweep_age,
                    "warnings": list(warnings(queues, force)),
                }
            )
        else:
            from queuety.cli import output, views

            output.say(*views.status(queues, force))

    shared.on_database(read)


@click.command()
@parameters.filter_options(JOB_STATUSES)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    help="At most this many; 0 lists all. [default: 50, or all with --json]",
)
@parameters.json_option
def jobs(limit: int | None, as_json: bool, **filters: Any) -> None:
    """List jobs, newest first.

    With --json it prints an array of objects with the public columns of queuety_jobs.

    \b
    Examples:
      queuety jobs --status processing
      queuety jobs --status buried --error timeout --json
    """
    from queuety.store import history, listing

    most = (None if as_json else 50) if limit is None else limit or None

    async def read(session: "Session") -> None:
        found = await listing.find_all(session, parameters.job_filter(**filters), most)
        if as_json:
            separator = "\n"
            click.echo("[", nl=False)
            async for row in listing.rows(session, found.ids):
                click.echo(f"{separator}  {text.as_json(row)}", nl=False)
                separator = ",\n"
            click.echo("\n]" if found.ids else "]")
        elif found.ids:
            from queuety.cli import output, views

            output.say(views.jobs(await history.summaries(session, found.ids)))
            if found.next is not None:
                shared.note(f"These are the newest {most}; --limit shows more.")
        else:
            shared.note("No jobs match." if any(filters.values()) else "There are no jobs.")

    shared.on_database(read)


@click.command()
@click.argument("id", type=parameters.ID)
@parameters.json_option
def show(id: int, as_json: bool) -> None:
    """Show how far a job is, and why it ran again.

    Each attempt that ended without completing is listed with its pod, cause, last progress and
    traceback or stack. ID may also name a workflow.
    """
    import msgspec

    from queuety.display.explanations import obstacle
    from queuety.store import history, listing, overview

    async def read(session: "Session") -> None:
        if job := await history.story(session, id, whole=True):
            why = obstacle(job, await overview.workforce(session))
            if as_json:
                return shared.echo_json(msgspec.structs.asdict(job) | {"obstacle": why})
            from queuety.cli import output, views

            return output.say(*views.story(job, why))
        if flow := await listing.workflow(session, id, whole=True):
            if as_json:
                return shared.echo_json(flow)
            from queuety.cli import output, views

            return output.say(*views.workflow(flow, await history.summaries(session, flow.job_ids)))
        raise NotFound(f"there is no job or workflow {id}")

    shared.on_database(read)
