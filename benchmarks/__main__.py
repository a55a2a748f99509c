import json
import signal
import sys
from fnmatch import fnmatch
from pathlib import Path

import click

from benchmarks import contestants, report, runner
from benchmarks.suites import BENCHMARKS


@click.command()
@click.argument("names", nargs=-1)
@click.option("--only", multiple=True, type=click.Choice(contestants.NAMES), help="Who runs.")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
@click.option("--scale", default=1.0, type=click.FloatRange(0.001), help="A factor for all sizes.")
@click.option("--save", type=click.Path(dir_okay=False, path_type=Path), help="Keep the samples.")
@click.option("--list", "listing", is_flag=True, help="Name the benchmarks, and stop.")
def main(names, only, rounds, scale, save, listing):
    """Run all benchmarks, or those in NAMES, which may be patterns such as 'jobs-*'."""
    for name in names:
        if not any(fnmatch(one.name, name) for one in BENCHMARKS):
            raise click.UsageError(f"no benchmark matches {name!r}; --list names them")
    chosen = [one for one in BENCHMARKS if any(fnmatch(one.name, name) for name in names or "*")]
    if listing:
        for one in chosen:
            print(f"{one.name:22} {one.title}")
        return

    def keep(results):
        if save:
            save.write_text(json.dumps(results) + "\n")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops its workers
    results = runner.run(chosen, rounds=rounds, scale=scale, only=only, on_trial=keep)
    keep(results)
    rows = list(report.rows(chosen, results))
    print(report.table(rows, lambda row: f"{row.benchmark.name} {row.figure.key}", padded=True))
    print(f"\n{report.score(rows)}")
    if results["failures"]:
        sys.exit("\n".join(["These trials failed:", *results["failures"]]))


main()
