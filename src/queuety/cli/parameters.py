"""The types of the commands' parameters, and the options that several share."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from queuety import options
from queuety.errors import InvalidValue

if TYPE_CHECKING:
    from queuety.store.listing import Filter

F = TypeVar("F", bound=Callable[..., Any])

ID = click.IntRange(1, 2**63 - 1)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Duration(click.ParamType[float]):
    """Where a misread "7" would delete jobs, `bare_seconds` is off and the unit is required."""

    name = "duration"

    _PART = r"(\d+(?:\.\d+)?) *(ms|[smhdw]) *"
    _SIZES = (("ms", 0.001), ("s", 1), ("m", 60), ("h", 3600), ("d", 86400), ("w", 604800))

    def __init__(self, least: float = 0, *, bare_seconds: bool = True) -> None:
        self._least = least
        self._bare_seconds = bare_seconds

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        given = str(value).strip()
        if given == "0" or (self._bare_seconds and re.fullmatch(r"[\d.]+", given)):
            given += "s"
        if not re.fullmatch(f"({self._PART})+", given):
            self.fail(f"expected a duration such as 90s, 15m, 1h30m or 7d, not {value!r}")
        sizes = dict(self._SIZES)
        total = sum(float(amount) * sizes[unit] for amount, unit in re.findall(self._PART, given))
        try:
            return options.seconds("it", total, self._least)
        except InvalidValue as error:
            self.fail(str(error))


class Name(click.ParamType[str]):
    """Never empty, so that an unset shell variable cannot widen a filter."""

    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return options.name("it", value)
        except InvalidValue as error:
            self.fail(str(error))


class Queues(click.ParamType[list[str]]):
    name = "a,b"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> list[str]:
        try:
            return [options.name("a queue's name", name.strip()) for name in value.split(",")]
        except InvalidValue as error:
            self.fail(str(error), param, ctx)


queue_option = click.option("-q", "--queue", type=Name(), help="Only jobs in this queue.")
handler_option = click.option("--handler", type=Name(), help="Only jobs for this handler.")


def filter_options(statuses: Sequence[str], default: Sequence[str] = ()) -> Callable[[F], F]:
    """The command gets them as keywords, for `job_filter`."""
    usual = f" [default: {', '.join(default)}]" if default else ""

    def decorate(command: F) -> F:
        for option in (
            click.option(
                "--older-than",
                type=Duration(bare_seconds=False),
                help="Only jobs that finished, or else were dispatched, this long ago: 2h, 7d.",
            ),
            click.option(
                "--error", type=Name(), metavar="TEXT", help="Only jobs whose error contains this."
            ),
            handler_option,
            queue_option,
            click.option(
                "-s",
                "--status",
                "statuses",
                type=click.Choice(statuses),
                multiple=True,
                help=f"Only jobs in this status. Repeatable.{usual}",
            ),
        ):
            command = option(command)
        return command

    return decorate


def job_filter(**given: Any) -> "Filter":
    from queuety.store.listing import Filter

    return Filter(**given)
