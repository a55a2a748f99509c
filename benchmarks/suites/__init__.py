"""The benchmarks, by subject. Each subject is one table of docs/performance.md."""

from benchmarks.suites import dispatch, jobs

SUITES = {
    "jobs": jobs.BENCHMARKS,
    "untuned": jobs.UNTUNED,
    "backlog": jobs.BEHIND_A_BACKLOG,
    "dispatch": dispatch.BENCHMARKS,
}
BENCHMARKS = [benchmark for suite in SUITES.values() for benchmark in suite]
