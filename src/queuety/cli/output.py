"""How commands print. Users' text reaches rich only as `Text`, so it is never read as markup."""

from collections.abc import Iterable, Sequence
from functools import cache

from rich.console import Console
from rich.text import Text

from queuety.display import text
from queuety.display.progress import Gauge
from queuety.store.history import Progress, Summary

BAR_WIDTH = 16
NARROWEST_COLUMN = 12

STATUS_STYLES = {
    "pending": "yellow",
    "processing": "cyan",
    "running": "cyan",
    "completed": "green",
    "buried": "red",
    "failed": "red",
    "cancelled": "magenta",
}


@cache
def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(*parts: Text | str) -> None:
    for part in parts:
        console().print(part)


def line(value: object, style: str = "") -> Text:
    return Text("" if value is None else text.one_line(str(value)), style)


def block(value: str, style: str = "") -> Text:
    return Text(text.printable(value).replace("\r\n", "\n").rstrip("\n"), style)


def status(name: str) -> Text:
    return Text(name, STATUS_STYLES[name])


def table(headings: str, rows: Iterable[Sequence[Text]]) -> Text:
    """`headings` is like "NAME|>COUNT|~NOTE": > aligns right, and ~ may be cut to fit a terminal.

    Unlike rich's own tables, it never cuts a number, and pads no line for a pipe.
    """
    specs = headings.split("|")
    grid = [[Text(spec.lstrip(">~"), "bold") for spec in specs], *rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*grid, strict=True)]
    if console().is_terminal:
        flexible = [index for index, spec in enumerate(specs) if spec.startswith("~")]
        while flexible and sum(width + 2 for width in widths if width) - 2 > console().width:
            widest = max(flexible, key=widths.__getitem__)
            if widths[widest] > NARROWEST_COLUMN:
                widths[widest] -= 1
            else:
                widths[flexible.pop()] = 0

    def lay_out(cells: Sequence[Text]) -> Text:
        made = Text()
        for cell, spec, width in zip(cells, specs, widths, strict=True):
            if width:
                cell.truncate(width, overflow="ellipsis")
                gap = " " * (width - cell.cell_len)
                made += Text.assemble(*((gap, cell) if spec.startswith(">") else (cell, gap)), "  ")
        made.rstrip()
        return made

    return Text("\n").join(map(lay_out, grid))


def facts(*labelled: tuple[str, object]) -> Text:
    """A line for each fact that is a `Text` and not empty."""
    return Text("\n").join(
        Text.assemble((f"  {'' if number else label:15}", "dim"), part)
        for label, value in labelled
        if isinstance(value, Text) and value
        for number, part in enumerate(value.split("\n"))
    )


def progress(data: Progress, gauge: Gauge | None, *, bar: bool) -> Text:
    if gauge is None:
        return line(text.clip(text.as_json(data), 32) if data else "")
    if gauge.fraction is None or not bar:
        return Text(gauge.amount)
    full = int(gauge.fraction * BAR_WIDTH)
    return Text.assemble(
        ("━" * full, "cyan"), ("─" * (BAR_WIDTH - full), "dim"), f" {gauge.amount}"
    )


def beat(job: Summary, template: str = "{}/{}") -> Text:
    """The age of a running job's last beat, against its stale timeout."""
    if not job.running:
        return Text()
    times = (text.duration(job.beat_age or 0), text.duration(job.stale_timeout or 0))
    style = "red" if job.silence > 0.8 else "yellow" if job.silence > 0.5 else ""
    return Text(template.format(*times), style)
