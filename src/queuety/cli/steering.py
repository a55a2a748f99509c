"""Commands that change jobs, queues and settings."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from queuety.cli import parameters, shared
from queuety.cli.parameters import F
from queuety.display import text

if TYPE_CHECKING:
    from queuety.store.session import Session
    from queuety.store.steering import Action

_DONE = {"retry": "Retried", "cancel": "Cancelled", "delete": "Deleted"}
# What a filter with no --status matches.
_USUAL = {
    "retry": ("buried",),
    "cancel": ("pending", "processing"),
    "delete": ("completed", "buried", "cancelled"),
}


def _targets(action: "Action", *also: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for parameter in (
            parameters.json_option,
            click.option("--dry-run", is_flag=True, help="Only print the ids that a filter finds."),
            click.option("--all", "everything", is_flag=True, help="Filter by status alone."),
            parameters.filter_options((*_USUAL[action], *also), _USUAL[action]),
            click.argument("ids", metavar="[ID]...", type=parameters.ID, nargs=-1),
        ):
            command = parameter(command)
        return command

    return decorate


@click.command()
@_targets("retry", "cancelled")
def retry(**given: Any) -> None:
    """Run buried or cancelled jobs again.

    Each gets a fresh set of attempts, and keeps its progress. An ID may name a workflow.

    \b
    Examples:
      queuety retry 17 18
      queuety retry --queue images --error "connection refused"
    """
    _steer("retry", **given)


@click.command()
@_targets("cancel")
def cancel(**given: Any) -> None:
    """Cancel pending or running jobs.

    A running handler is interrupted at its next beat. An ID may name a workflow.

    \b
    Examples:
      queuety cancel 17
      queuety cancel --handler resize --status pending
    """
    _steer("cancel", **given)


@click.command()
@_targets("delete", "pending")
@click.option("-y", "--yes", is_flag=True, help="Delete what a filter finds without asking.")
def delete(yes: bool, **given: Any) -> None:
    """Delete jobs for good, with their history and streams.

    A running job must be cancelled first. A workflow's ID deletes it with all its jobs.

    \b
    Examples:
      queuety delete 17
      queuety delete --status buried --older-than 30d --yes
    """
    _steer("delete", ask=not yes, **given)


@click.command()
@click.argument("queues", metavar="QUEUE...", type=parameters.Name(), nargs=-1, required=True)
def pause(queues: tuple[str, ...]) -> None:
    """Stop claims from a queue. Its running jobs go on."""
    with shared.client() as app:
        for queue in queues:
            said = "is paused" if app.pause(queue) else "was already paused"
            click.echo(f"Queue {text.one_line(queue)} {said}.")


@click.command()
@click.argument("queues", metavar="QUEUE...", type=parameters.Name(), nargs=-1, required=True)
def resume(queues: tuple[str, ...]) -> None:
    """Let workers claim from a paused queue again."""
    with shared.client() as app:
        for queue in queues:
            said = "is resumed" if app.resume(queue) else "was not paused"
            click.echo(f"Queue {text.one_line(queue)} {said}.")


@click.command()
@click.argument("duration", type=parameters.Duration(bare_seconds=False), required=False)
@click.option("-y", "--yes", is_flag=True, help="Shorten the period without asking.")
@parameters.json_option
def retention(duration: float | None, yes: bool, as_json: bool) -> None:
    """Show or set how long finished jobs are kept.

    DURATION is like 12h or 30d. It applies at once to the whole database's completed and cancelled
    jobs, with their streams. Buried jobs stay until they are retried or deleted.
    """
    from queuety.store import steering

    seconds = shared.on_database(lambda session: steering.retention(session, None))
    if duration is not None:
        if duration < seconds and not yes:
            _confirm(f"Delete the jobs that finished over {text.duration(duration)} ago for good?")
        seconds = shared.on_database(lambda session: steering.retention(session, duration))
    if as_json:
        shared.echo_json({"retention_seconds": seconds})
    else:
        click.echo(f"Completed and cancelled jobs are kept for {text.duration(seconds)}.")


def _steer(
    action: "Action",
    ids: tuple[int, ...],
    everything: bool,
    dry_run: bool,
    as_json: bool,
    ask: bool = False,
    **filters: Any,
) -> None:
    from queuety.store import listing, steering

    filtered = everything or any(value not in (None, ()) for value in filters.values())
    if bool(ids) == filtered:
        raise click.UsageError("give either ids, or a filter such as --queue NAME or --all")
    if ids and dry_run:
        raise click.UsageError("--dry-run goes with a filter, not with ids")
    wanted = None
    targets = list(dict.fromkeys(ids))
    if filtered:
        wanted = parameters.job_filter(
            **filters | {"statuses": filters["statuses"] or _USUAL[action]}
        )
        matching = wanted
        # Oldest first, which is the order in which retried jobs would have run.
        targets = shared.on_database(lambda s: listing.find_all(s, matching)).ids[::-1]
        if dry_run:
            return _rehearse(action, targets, as_json)
        if ask and targets:
            _confirm(f"Delete {text.plural(len(targets), 'job')} for good?")

    changed: list[int] = []
    refused: list[steering.Refusal] = []

    async def apply(session: "Session") -> None:
        async for batch in steering.steer(session, action, targets, wanted):
            changed.extend(batch.changed)
            refused.extend(batch.refused)
            for refusal in batch.refused:
                shared.note(f"Error: {refusal.reason}")

    try:
        shared.on_database(apply)
    finally:  # the batches before an error or Ctrl-C stand
        if as_json:
            shared.echo_json({"changed": changed, "refused": refused})
        else:
            click.echo(f"{_DONE[action]} {text.plural(len(changed), 'job')}.")
    if refused:
        sys.exit(1)
    return None


def _rehearse(action: str, targets: list[int], as_json: bool) -> None:
    if as_json:
        shared.echo_json(targets)
    elif targets:
        click.echo("\n".join(map(str, targets)))
    shared.note(f"Would {action} {text.plural(len(targets), 'job')}.")


def _confirm(question: str) -> None:
    if not sys.stdin.isatty():
        raise click.UsageError(f"{question} Add --yes to confirm.")
    click.confirm(question, abort=True, err=True)
