"""Queuety's side of the benchmarks still runs and checks its work. No timing is asserted."""

import pytest

from benchmarks import arena, report, runner
from benchmarks.model import OURS, Benchmark, Figure, rate
from benchmarks.suites import BENCHMARKS
from tests.support import database

# The others differ from one of these in little but their settings.
SAMPLE = {
    *("jobs-10", "backlog-priority", "dispatch-bulk", "latency", "beat-bound", "restart"),
    *("chunks-500", "follow-sync", "long-stream-async", "fleet-connections", "sweep"),
    *("idle-pod", "import", "client-async"),
}


@pytest.fixture(scope="module")
def server():
    with database.server(**arena.SERVER_SETTINGS | {"fsync": "off"}) as postgres:
        yield postgres


@pytest.mark.parametrize("name", sorted(SAMPLE))
def test_a_tiny_trial_gives_every_figure(server, name):
    (benchmark,) = (one for one in BENCHMARKS if one.name == name)
    measured = runner.trial(server, benchmark, OURS, scale=0.002)
    assert set(measured) >= {figure.key for figure in benchmark.figures}


@pytest.mark.parametrize(
    ("figure", "ratio", "targets"),
    [
        (rate("jobs/s", limit=5, times={"peer": 2}), 4, {"≥ 5 jobs/s": True, "2x": True}),
        (
            Figure("rate", "ms", limit=5, times={"peer": 2}),
            0.25,
            {"≤ 5 ms": False, "2x": False},
        ),
    ],
)
def test_medians_are_judged_in_the_direction_of_the_figure(figure, ratio, targets):
    benchmark = Benchmark("name", "Title", None, (figure,), ("peer",))
    samples = {OURS: {"rate": [1, 8, 100]}, "peer": {"rate": [2, 2, 50]}}
    (row,) = report.rows([benchmark], {"samples": {"name": samples}})
    assert (row.ratio, row.targets) == (ratio, targets)
