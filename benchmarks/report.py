"""Turns samples into medians, ratios and verdicts."""

import math
from dataclasses import dataclass
from statistics import median

from benchmarks.model import OURS, Benchmark, Figure

HEADINGS = ("Work", "Queuety", "Peer", "Times better", "Target", "Holds")


@dataclass(frozen=True)
class Row:
    """One figure of Queuety's, beside one peer's or alone."""

    benchmark: Benchmark
    figure: Figure
    ours: list[float]
    peer: str = ""
    theirs: list[float] | None = None

    @property
    def title(self):
        return ": ".join(filter(None, (self.benchmark.title, self.figure.label)))

    @property
    def ratio(self):
        if not (self.ours and self.theirs):
            return None
        ours, theirs = median(self.ours), median(self.theirs)
        more, less = (ours, theirs) if self.figure.higher_is_better else (theirs, ours)
        return more / less if less else None

    @property
    def targets(self):
        """Whether each target holds, by its description."""
        figure, verdicts = self.figure, {}
        if figure.limit is not None and self.ours:
            sign, direction = ("≥", 1) if figure.higher_is_better else ("≤", -1)
            holds = (median(self.ours) - figure.limit) * direction >= 0
            verdicts[f"{sign} {figure.limit:g} {figure.unit}".strip()] = holds
        if self.ratio is not None and (times := figure.times.get(self.peer)):
            verdicts[f"{times:g}x"] = self.ratio >= times
        return verdicts

    def cells(self):
        theirs = f"{self.peer}: {_spread(self.theirs, self.figure.unit)}" if self.theirs else ""
        return (
            _spread(self.ours, self.figure.unit) if self.ours else "",
            theirs,
            "" if self.ratio is None else number(self.ratio),
            ", ".join(self.targets),
            ", ".join("yes" if holds else "**no**" for holds in self.targets.values()),
        )


def rows(benchmarks, results):
    for benchmark in benchmarks:
        samples = results["samples"].get(benchmark.name, {})
        for figure in benchmark.figures:
            ours = samples.get(OURS, {}).get(figure.key, [])
            beside = [
                Row(benchmark, figure, ours, peer, theirs)
                for peer in benchmark.peers
                if figure.compared and (theirs := samples.get(peer, {}).get(figure.key))
            ]
            yield from beside or ([Row(benchmark, figure, ours)] if ours else [])


def table(rows, title=lambda row: row.title, *, padded=False):
    return markdown(HEADINGS, [(title(row), *row.cells()) for row in rows], padded=padded)


def score(rows):
    """A figure meets its target only if it does against every peer."""
    verdicts = {}
    for row in rows:
        if row.targets:
            key = (row.benchmark.name, row.figure.key)
            verdicts[key] = verdicts.get(key, True) and all(row.targets.values())
    return f"{sum(verdicts.values())} of {len(verdicts)} figures meet their targets."


def markdown(headings, body, *, padded=False):
    """A table, without the columns that are empty throughout."""
    columns = [column for column in zip(headings, *body, strict=True) if any(column[1:])]
    if not columns:
        return "Not measured."
    widths = [max(map(len, column)) if padded else 0 for column in columns]
    lines = list(zip(*columns, strict=True))
    lines.insert(1, ["-" * max(3, width) for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def number(value):
    """Three significant digits."""
    if not value:
        return "0"
    places = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(0, places)}f}"


def _spread(samples, unit):
    text = f"{number(median(samples))} {unit}".strip()
    low, high = number(min(samples)), number(max(samples))
    return text if low == high else f"{text} ({low} to {high})"
