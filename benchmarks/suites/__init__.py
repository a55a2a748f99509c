"""The benchmarks, by subject. Each subject is one table of docs/performance.md."""

from benchmarks.suites import beats, client, dispatch, fleet, footprint, jobs, restart, streams

SUITES = {
    "jobs": jobs.BENCHMARKS,
    "untuned": jobs.UNTUNED,
    "backlog": jobs.BEHIND_A_BACKLOG,
    "dispatch": dispatch.BENCHMARKS,
    "beats": beats.BENCHMARKS,
    "restart": restart.BENCHMARKS,
    "streams": streams.BENCHMARKS,
    "fleet": fleet.BENCHMARKS,
    "footprint": footprint.BENCHMARKS,
    "client": client.BENCHMARKS,
}
BENCHMARKS = [benchmark for suite in SUITES.values() for benchmark in suite]
