"""The settings of long-running commands, which can also come from the environment."""

import os
from collections.abc import Callable
from typing import Any

import click

from queuety import options
from queuety.cli.parameters import Duration, F, Queues
from queuety.errors import ConfigurationError


def setting(name: str, **attributes: Any) -> Callable[[F], F]:
    variable = "QUEUETY_" + name.upper().replace("-", "_")
    return click.option(
        f"--{name}", envvar=variable, show_envvar=True, show_default=True, **attributes
    )


def job_settings(command: F) -> F:
    """What workers and sidecars both take."""
    for option in (
        setting(
            "drain-timeout",
            type=Duration(),
            default=options.DEFAULT_DRAIN_TIMEOUT,
            help="How long running jobs get after SIGTERM, before they are handed off.",
        ),
        setting(
            "stale-timeout",
            type=Duration(options.MIN_STALE_TIMEOUT),
            help="How long a job may go without a beat, unless it says otherwise. [default: 600]",
        ),
        setting(
            "queues",
            type=Queues(),
            default=options.DEFAULT_QUEUE,
            help="The queues to work on, in order of preference.",
        ),
    ):
        command = option(command)
    return command


def worker_settings(command: F) -> F:
    for option in (
        setting("processes", type=click.IntRange(1, 256), default=1, help="Worker processes."),
        setting(
            "concurrency", type=click.IntRange(1, 10_000), default=1, help="Jobs in each process."
        ),
    ):
        command = option(command)
    return job_settings(command)


def variable(name: str) -> str | None:
    """A value that came from a Secret often ends in a newline."""
    return os.environ.get(name, "").strip() or None


def database_url() -> str:
    if url := variable("QUEUETY_DATABASE_URL"):
        return url
    if directory := variable("QUEUETY_DATABASE_DIR"):
        from queuety.store.credentials import from_directory

        return from_directory(directory)
    raise ConfigurationError(
        "QUEUETY_DATABASE_URL is not set; expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
    )
