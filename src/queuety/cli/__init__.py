"""The `queuety` command.

A command's module is loaded only when it is asked for, and imports what is heavy only when it
runs. So commands start fast, and the sidecar and the worker carry none of the others in memory.
"""

import atexit
import gc
import sys
from importlib import import_module
from typing import Any

import click

from queuety.errors import QueuetyError
from queuety.options import suggestion

EXIT_INTERRUPTED = 130

# The sections of the help, with each command's module.
_SECTIONS = {
    "See": {
        "status": "reading",
        "jobs": "reading",
        "show": "reading",
        "watch": "live",
        "follow": "live",
        "dashboard": "dashboard",
    },
    "Steer": {
        "dispatch": "dispatching",
        "retry": "steering",
        "cancel": "steering",
        "delete": "steering",
        "pause": "steering",
        "resume": "steering",
    },
    "Run": {
        "dev": "local",
        "demo": "local",
        "work": "runtime",
        "beat": "beating",
        "sidecar": "runtime",
        "drain": "runtime",
        "operator": "runtime",
    },
    "Maintain": {"migrate": "database", "recover": "database", "retention": "steering"},
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}

_EPILOG = """\b
The database is QUEUETY_DATABASE_URL. Exit codes: 0 done, 1 an error,
2 a wrong command line, 3 the job did not complete, 4 the wait timed out.
"""


def _load(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:  # a shell is completing
                return None
            ctx.fail(f"no such command {cmd_name!r}{suggestion(cmd_name, _MODULES)}")
        return _load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    (name.ljust(width), _load(name).get_short_help_str(100)) for name in names
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QueuetyError as error:
            from queuety.display.text import printable

            raise click.ClickException(printable(str(error))) from None
        except KeyboardInterrupt:
            sys.exit(EXIT_INTERRUPTED)


@click.group(
    cls=_Commands,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="queuety")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Long Python jobs on Kubernetes and PostgreSQL: live jobs stay, dead ones resume."""
    # The collector's passes over fresh imports, and again at the exit, find nothing and take a
    # good part of a short command's time.
    atexit.register(gc.freeze)
    if ctx.invoked_subcommand not in _SECTIONS["Run"]:
        gc.set_threshold(100_000)
