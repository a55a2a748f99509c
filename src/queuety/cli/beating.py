"""`queuety beat`."""

import os
import re
import sys
from collections.abc import Iterable
from typing import Any

import click

from queuety import protocol
from queuety.cli import payloads, shared
from queuety.errors import ConfigurationError, JobInterrupted, NotFound, Unavailable
from queuety.pod import guest
from queuety.pod.attempt import Attempt
from queuety.pod.context import ATTEMPT_VARIABLE

PATIENCE = 2.0

_ADDRESS = re.compile(r"([1-9]\d{0,17}):([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


@click.command()
@click.argument("progress", metavar="[JSON|-]", required=False)
@click.option("--flush", is_flag=True, help="Wait until the beat is committed: a checkpoint.")
def beat(progress: str | None, flush: bool) -> None:
    """Beat for the job whose handler started this program.

    A JSON object replaces the job's progress. With -, each line of standard input is a beat: an
    object, or blank. Once the job is no longer this attempt's to run, it exits with 3.

    \b
    The handler names its attempt in the environment:
      subprocess.run(["./convert.sh"], env=Heartbeat.bind().environ())
    \b
    and the script beats:
      queuety beat '{"processed": 3, "total": 10}' || exit
    """
    beats: Iterable[dict[str, Any] | None] = [None]
    if progress == "-":
        lines = enumerate(click.open_file("-", encoding="utf-8-sig", errors="replace"), 1)
        beats = (payloads.parse(line.strip() or "{}", f"line {n}") for n, line in lines)
    elif progress is not None:
        beats = [payloads.parse(progress, "the progress")]

    attempt = _attempt()
    try:
        for value in beats:
            if attempt is not None:
                attempt.beat(value)
        if attempt is not None:
            attempt.flush(None) if flush else _deliver(attempt)
    except JobInterrupted as interruption:
        shared.note(f"This attempt is over ({interruption.reason}); stop working on it.")
        sys.exit(shared.EXIT_JOB_FAILED)


def _attempt() -> Attempt | None:
    """The lease names one attempt, so a late beat never reaches another."""
    address = os.environ.get(ATTEMPT_VARIABLE, "")
    if address == "none":  # the handler runs outside a worker, as in a unit test
        return None
    if not (found := _ADDRESS.fullmatch(address)):
        raise ConfigurationError(
            f"{ATTEMPT_VARIABLE} does not name an attempt; in the handler, start this program "
            "with env=Heartbeat.bind().environ()"
        )
    return guest.rejoin(guest.socket_path(), int(found[1]), found[2])


def _deliver(attempt: Attempt) -> None:
    """Waits for the sidecar, but not for PostgreSQL. Any interruption comes before its reply."""
    try:
        attempt.link.wait_until_connected(PATIENCE)
        attempt.write_beat()
        attempt.link.ask(lambda n: protocol.Attach(attempt.job_id, n, attempt.lease), PATIENCE)
    except NotFound:
        attempt.interrupt("lease_lost")
    except (Unavailable, TimeoutError):  # a restart of the sidecar must not fail the script
        shared.note(f"Warning: the sidecar at {attempt.link.path} did not take this beat.")
    attempt.raise_if_interrupted()
