"""Rewrites the marked blocks and the plot of docs/performance.md from a run's results."""

import json
import re
from pathlib import Path
from statistics import median

import click

from benchmarks import plot, report
from benchmarks.model import OURS
from benchmarks.report import number
from benchmarks.suites import BENCHMARKS, SUITES

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)

# The server of the worked estimate.
SPARE_CORES = 4
SPARE_CONNECTIONS = 450


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(files):
    """FILES come from `python -m benchmarks --save`. A benchmark in a later one wins."""
    runs = [json.loads(file.read_text()) for file in files]
    samples = {name: taken for run in runs for name, taken in run["samples"].items()}
    results = {"setting": runs[0]["setting"], "samples": samples}
    if any(run["setting"]["scale"] != 1 for run in runs):
        raise click.ClickException("a run with --scale does not match the page's description")
    if missing := [b.name for b in BENCHMARKS if set(samples.get(b.name, ())) != {OURS, *b.peers}]:
        raise click.ClickException(f"the results lack all or part of {', '.join(missing)}")

    rows = list(report.rows(BENCHMARKS, results))
    blocks = {name: report.table(report.rows(suite, results)) for name, suite in SUITES.items()}
    blocks["setting"] = _setting(**results["setting"])
    blocks["verdict"] = _verdict(rows)
    blocks["cpu"] = _cpu(SUITES["jobs"], samples)
    blocks["estimate"] = _estimate(samples)
    for name in ("jobs", "untuned"):  # their CPU figures would bury the rates
        rates = [row for row in report.rows(SUITES[name], results) if row.figure.key == "rate"]
        blocks[name] = report.table(rates)

    page = DOCS / "performance.md"
    page.write_text(BLOCK.sub(lambda m: f"{m[1]}{blocks[m[2]]}\n{m[3]}", page.read_text()))
    plot.draw(rows, DOCS / "images" / "performance.png")


def _setting(processor, cores, memory_gb, versions, rounds, scale):
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    return (
        f"- Hardware: {cores} cores ({processor}) and {memory_gb} GB, for all processes together.\n"
        f"- Software: {software}.\n"
        f"- Rounds: {rounds}."
    )


def _verdict(rows):
    missed = dict.fromkeys(row.benchmark.name for row in rows if not all(row.targets.values()))
    names = ", ".join(f"`{name}`" for name in missed)
    return report.score(rows) + (f" The misses are in {names}." if missed else "")


def _cpu(benchmarks, samples):
    names = (OURS, *benchmarks[0].peers)

    def cost(taken):
        return f"{number(median(taken['cpu']))} + {number(median(taken['postgres']))} µs"

    body = [(one.title, *(cost(samples[one.name][name]) for name in names)) for one in benchmarks]
    return report.markdown(("Work", "Queuety", *names[1:]), body)


def _estimate(samples):
    def ours(benchmark, key):
        return median(samples[benchmark][OURS][key])

    cores, wal = ours("fleet-connections", "postgres"), ours("fleet-connections", "wal")
    by_cpu, by_connections = SPARE_CORES / cores * 100, SPARE_CONNECTIONS // 2
    pods = int(min(by_cpu, by_connections))
    left = SPARE_CORES - pods / 100 * cores
    batched, alone = ours("jobs-100", "postgres"), ours("jobs-1", "postgres")
    body = [
        ("Given to Queuety", "assumed", f"{SPARE_CORES} cores, {SPARE_CONNECTIONS} connections"),
        ("Pods, by CPU", f"100 pods take {number(cores)} cores", number(by_cpu)),
        ("Pods, by connections", "2 a pod", f"{by_connections}"),
        ("Running jobs", f"{pods} pods of 100 jobs", f"{pods * 100:,}"),
        ("WAL from their beats", f"{number(wal)} MB/s for 100", f"{number(wal * pods / 100)} MB/s"),
        *(
            (
                title,
                f"{number(left)} cores left, {number(cost)} µs a job",
                number(left / cost * 1e6),
            )
            for title, cost in (
                ("Jobs a second on top, claimed in batches", batched),
                ("The same, claimed one at a time", alone),
            )
        ),
    ]
    return report.markdown(("Quantity", "From", "Estimate"), body)


main()
