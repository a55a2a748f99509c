"""Commands that keep printing."""

import contextlib
import sys

import click

from queuety.cli import parameters, shared
from queuety.display import text
from queuety.records import Chunk, Reset


@click.command()
@click.argument("ids", metavar="[ID]...", type=parameters.ID, nargs=-1)
@parameters.queue_option
@parameters.handler_option
@click.option(
    "--interval",
    type=parameters.Duration(0.1),
    default="1s",
    show_default=True,
    help="Between reads.",
)
@click.option("--once", is_flag=True, help="Print one reading and stop.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each reading.")
def watch(
    ids: tuple[int, ...], interval: float, once: bool, as_json: bool, **filters: str | None
) -> None:
    """Show live progress bars, with rate and time left.

    A bar comes from `processed` and `total`, `percent` or `streaming_chunks` in a job's progress.
    It shows the running jobs until Ctrl-C. Given the ids of jobs or workflows, it shows those
    until they end, and exits with 3 unless they all completed.
    """
    from queuety.cli.watching import Watch

    if ids and any(filters.values()):
        raise click.UsageError("give either ids or filters, not both")
    watcher = Watch(ids, parameters.job_filter(**filters), as_json)
    try:
        if not shared.on_database(lambda session: watcher.run(session, interval, once)):
            sys.exit(shared.EXIT_JOB_FAILED)
    except KeyboardInterrupt:
        if ids:  # with none, Ctrl-C is the only way to stop
            raise


@click.command()
@click.argument("id", type=parameters.ID)
@click.option("--raw", is_flag=True, help="Print the chunks exactly, control characters too.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each event.")
def follow(id: int, raw: bool, as_json: bool) -> None:
    """Print a job's stream, live, until the job ends.

    It exits with 3 unless the job completes. If a retry starts the stream over, it says so and
    begins a new line; with --raw it stops with an error, so that two answers are never spliced.
    """
    if raw and as_json:
        raise click.UsageError("give either --raw or --json, not both")
    with shared.client() as app, contextlib.closing(_Stream(raw)) as stream:
        for event in app.follow(id):
            if as_json:
                click.echo(text.as_json(_tagged(event)))
            elif isinstance(event, Chunk):
                stream.write(event.content)
            elif isinstance(event, Reset):
                stream.start_over()
            if not isinstance(event, Chunk | Reset):
                stream.close()
                if not shared.ended_well(event):
                    sys.exit(shared.EXIT_JOB_FAILED)


class _Stream:
    def __init__(self, raw: bool) -> None:
        self._raw = raw
        self._line_is_open = False

    def write(self, content: str) -> None:
        if content:
            self._line_is_open = not self._raw and not content.endswith("\n")
            click.echo(content.encode() if self._raw else text.printable(content), nl=False)

    def start_over(self) -> None:
        if self._raw:
            raise click.ClickException("the stream started over; discard the output and try again")
        self.close()
        shared.note("The stream starts over; disregard the text above.")

    def close(self) -> None:
        if self._line_is_open:
            self._line_is_open = False
            click.echo()


def _tagged(event: object) -> object:
    """Outcomes have a `kind` of their own."""
    from msgspec.structs import asdict

    if isinstance(event, Chunk | Reset):
        return {"kind": type(event).__name__.lower(), **asdict(event)}
    return event
