"""The whole stack on one machine."""

import sys
from pathlib import Path
from typing import Any

import click

from queuety.cli.settings import worker_settings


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
@click.option(
    "--dashboard-port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The dashboard's port on 127.0.0.1. [default: any free one]",
)
@click.option("--no-dashboard", is_flag=True, help="Do without the dashboard.")
def dev(app: str, data: Path, dashboard_port: int, no_dashboard: bool, **settings: Any) -> None:
    """Run an app on an embedded PostgreSQL, with the dashboard.

    It prints the QUEUETY_DATABASE_URL for other terminals, and the dashboard's link.
    """
    from queuety.dev.serve import serve

    sys.exit(serve(app, data, None if no_dashboard else dashboard_port, settings))


@click.command()
def demo() -> None:
    """Watch slow, killed and hung jobs all end well."""
    from queuety.dev.demo.show import show

    sys.exit(0 if show() else 1)
