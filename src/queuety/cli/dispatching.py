"""`queuety dispatch`."""

import codecs
import sys
from datetime import datetime
from time import monotonic
from typing import Any

import click

from queuety import Queuety
from queuety.cli import payloads, shared
from queuety.cli.parameters import Duration, Name
from queuety.display import text
from queuety.errors import InvalidValue
from queuety.records import Job


def _moment(_context: click.Context, _option: click.Parameter, given: str | None) -> Any:
    try:
        if given is None or (moment := datetime.fromisoformat(given)).tzinfo:
            return given and moment
    except ValueError:
        pass
    raise click.BadParameter(f"expected a time with its zone, as in 2030-01-31T09:00Z: {given!r}")


@click.command()
@click.argument("handler", type=Name())
@click.argument("payload", metavar="[JSON|-]", required=False)
@click.option(
    "-f",
    "--file",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="A JSON Lines file with one payload on each line.",
)
@click.option("--encoding", default="utf-8-sig", help="Of the lines. [default: UTF-8]")
@click.option("-q", "--queue", type=Name(), help="Where it waits. [default: default]")
@click.option("--priority", type=int, help="Higher runs first. [default: 0]")
@click.option("--delay", type=Duration(), help="Wait this long before it may run.")
@click.option("--run-at", callback=_moment, metavar="TIME", help="Or until this ISO 8601 time.")
@click.option("--max-attempts", type=click.IntRange(1), help="Bury it after this many attempts.")
@click.option("--backoff", type=Duration(), help="The wait before its first retry.")
@click.option("--stale-timeout", type=Duration(), help="How long it may go without a beat.")
@click.option("--timeout", type=Duration(), help="How long one attempt may last.")
@click.option("--unique-key", help="Print the id of an unfinished job with this key, if any.")
@click.option("-w", "--wait", is_flag=True, help="Wait for the end, and print the result too.")
@click.option("--wait-timeout", type=Duration(), help="Like --wait, for at most this long.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: ids, or with --wait the jobs.")
def dispatch(
    handler: str,
    payload: str | None,
    file: str | None,
    encoding: str,
    wait: bool,
    wait_timeout: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Queue a job and print its id.

    With --file, or - for standard input, it queues one job for each line: all of them or none.
    With --wait it exits with 3 unless every job completes, and with 4 after --wait-timeout.

    \b
    Examples:
      queuety dispatch resize '{"image": "a.png"}' --queue images --wait
      queuety dispatch resize --file images.jsonl
    """
    if (payload is None) == (file is None):
        raise click.UsageError("give one of: a payload such as '{}', --file FILE, or - for stdin")
    source = "-" if payload == "-" else file
    if source and options["unique_key"] is not None:
        raise click.UsageError("--unique-key names one job, so it cannot go with many")
    options = {key: value for key, value in options.items() if value is not None}

    with shared.client() as app:
        if source:
            ids = app.dispatch_many(handler, _read(source, encoding), **options)
            shared.note(f"Dispatched {text.plural(len(ids), 'job')}.")
        else:
            ids = [app.dispatch(handler, payloads.parse(payload or "", "the payload"), **options)]
        if ids and not as_json:
            click.echo("\n".join(map(str, ids)))

        waits = wait or wait_timeout is not None
        jobs = _outcomes(app, ids, wait_timeout) if waits else []
    late = [job for job in jobs if job.status in ("pending", "processing")]
    if as_json:
        shown = jobs if waits else ids
        shared.echo_json(shown if source else shown[0])
    elif not late:
        for job in jobs:
            click.echo(text.as_json(job.result))
    if late:
        shared.note(f"The wait is over, and job {late[0].id} is still {late[0].status}.")
        shared.note(f"`queuety show {late[0].id}` says why.")
        sys.exit(shared.EXIT_TIMED_OUT)
    if [job for job in jobs if not shared.ended_well(job)]:
        sys.exit(shared.EXIT_JOB_FAILED)


def _read(source: str, encoding: str) -> list[dict[str, Any]]:
    try:
        codecs.lookup(encoding)
        with click.open_file(source, encoding=encoding) as file:
            return list(payloads.lines(file))
    except UnicodeError:
        problem = "the input is not in the expected encoding; name its own, as in --encoding utf-16"
    except InvalidValue as error:
        problem = f"{error}. Each line must be one JSON object"
    except (LookupError, OSError) as error:
        problem = str(error)
    raise InvalidValue(f"{problem}. Nothing was dispatched.")


def _outcomes(app: Queuety, ids: list[int], timeout: float | None) -> list[Job]:
    """The jobs once they have ended, or as they stand at the timeout."""
    start, jobs = monotonic(), []
    for id in ids:
        try:
            left = None if timeout is None else max(0, start + timeout - monotonic())
            jobs.append(app.wait(id, left))
        except TimeoutError:
            jobs.append(app.job(id))
    return jobs
