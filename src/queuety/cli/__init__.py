"""The `queuety` command. Each subcommand imports what it needs when it runs."""

from typing import Any

import click

from queuety.cli import database, local, runtime
from queuety.errors import QueuetyError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QueuetyError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="queuety")
def main() -> None:
    """Long Python jobs on Kubernetes and PostgreSQL: live jobs stay, dead ones resume."""


for _command in (
    runtime.work,
    runtime.sidecar,
    runtime.operator,
    runtime.drain,
    database.migrate,
    database.recover,
    local.dev,
    local.demo,
):
    main.add_command(_command)
