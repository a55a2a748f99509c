"""How commands reach the database, and how they answer."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import click

from queuety import Queuety
from queuety.cli.settings import database_url, variable
from queuety.display import text
from queuety.records import Job, WorkflowRun

if TYPE_CHECKING:
    from queuety.store.session import Session

T = TypeVar("T")

# Besides 1 for an error and 2 for a wrong command line.
EXIT_JOB_FAILED = 3
EXIT_TIMED_OUT = 4


def on_database(task: Callable[["Session"], Awaitable[T]]) -> T:
    from queuety.store.session import run

    return run(database_url(), task)


@contextlib.contextmanager
def client() -> Iterator[Queuety]:
    """In a worker container, which has no credentials, it goes through the sidecar."""
    relayed = variable("QUEUETY_SOCKET") and not variable("QUEUETY_DATABASE_DIR")
    with contextlib.closing(Queuety(None if relayed else database_url())) as app:
        yield app


def echo_json(value: object) -> None:
    click.echo(text.as_json(value, indent=2))


def note(message: str) -> None:
    """For the person; standard output is for the data."""
    click.echo(text.printable(message), err=True)


def ended_well(outcome: Job | WorkflowRun) -> bool:
    """Says why, if it did not."""
    if outcome.status != "completed":
        kind = "Job" if isinstance(outcome, Job) else "Workflow"
        note(f"{kind} {outcome.id} is {outcome.status}: {outcome.error_message or 'no message'}")
    return outcome.status == "completed"
