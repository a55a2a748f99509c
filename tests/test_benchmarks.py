"""Queuety's side of the benchmarks still runs and checks its work. No timing is asserted."""

import pytest

from benchmarks import arena, report, runner
from benchmarks.model import OURS, Benchmark, Figure, rate
from benchmarks.suites import BENCHMARKS

# The others differ from one of these only in their settings.
ONE_OF_EACH_KIND = {getattr(one.measure, "func", one.measure): one for one in BENCHMARKS}.values()


@pytest.fixture(scope="module")
def server():
    with arena.server() as postgres:
        yield postgres


@pytest.mark.parametrize("benchmark", ONE_OF_EACH_KIND, ids=lambda one: one.name)
def test_a_tiny_trial_gives_every_figure(server, benchmark):
    measured = runner.trial(server, benchmark, OURS, scale=0.002)
    assert set(measured) >= {figure.key for figure in benchmark.figures}


@pytest.mark.parametrize(
    ("figure", "ratio", "targets"),
    [
        (rate("jobs/s", limit=5, times={"peer": 2}), 4, {"≥ 5 jobs/s": True, "2 times": True}),
        (
            Figure("rate", "ms", limit=5, times={"peer": 2}),
            0.25,
            {"≤ 5 ms": False, "2 times": False},
        ),
    ],
)
def test_medians_are_judged_in_the_direction_of_the_figure(figure, ratio, targets):
    benchmark = Benchmark("name", "Title", None, (figure,), ("peer",))
    samples = {OURS: {"rate": [1, 8, 100]}, "peer": {"rate": [2, 2, 50]}}
    (row,) = report.rows([benchmark], {"samples": {"name": samples}})
    assert (row.ratio, row.targets) == (ratio, targets)
