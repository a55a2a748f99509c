"""The whole stack on one machine."""

import sys
from pathlib import Path
from typing import Any

import click

from queuety.cli.parameters import worker_settings


@click.command()
@click.argument("app", metavar="MODULE:app")
@worker_settings
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=".queuety",
    show_default=True,
    help="Where the database is kept between runs.",
)
def dev(app: str, data: Path, **settings: Any) -> None:
    """Run an app's handlers on an embedded PostgreSQL."""
    from queuety.dev.serve import serve

    sys.exit(serve(app, data, settings))


@click.command()
def demo() -> None:
    """Watch a slow job, a killed worker and a hung handler all end well."""
    from queuety.dev.demo.show import show

    sys.exit(0 if show() else 1)
