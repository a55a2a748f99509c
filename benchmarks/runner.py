"""Runs the contestants in turn, round after round."""

import os
import platform
import sys
import time
import traceback
from importlib import metadata
from pathlib import Path

import psutil
import uvloop

from benchmarks import contestants
from benchmarks.arena import SERVER_SETTINGS, arena
from benchmarks.model import OURS
from tests.support.database import Database, server

PACKAGES = ("queuety", "pgqueuer", "asyncpg", "temporalio", "dbos")


def run(benchmarks, *, rounds, scale, only=(), on_trial=lambda results: None):
    """Returns plain data, with samples[benchmark][contestant][figure] as lists."""
    # Nothing may reach a database, a socket or a service that the run did not set up.
    for name in list(os.environ):
        ours = name.startswith("QUEUETY_TEST_")
        if name.startswith(("PG", "QUEUETY_", "DBOS", "TEMPORAL_")) and not ours:
            del os.environ[name]
    with server(**SERVER_SETTINGS) as postgres:
        setting = _setting(postgres) | {"rounds": rounds, "scale": scale}
        results = {"setting": setting, "samples": {}, "failures": []}
        for benchmark, name in _schedule(benchmarks, rounds, only):
            began = time.monotonic()
            try:
                measured = trial(postgres, benchmark, name, scale)
            except Exception as error:
                traceback.print_exc()
                results["failures"].append(f"{benchmark.name}, {name}: {error!r}")
                continue
            samples = results["samples"].setdefault(benchmark.name, {}).setdefault(name, {})
            for key, value in measured.items():
                samples.setdefault(key, []).extend(value if isinstance(value, list) else [value])
            print(f"{benchmark.name}, {name}: {time.monotonic() - began:.1f} s", file=sys.stderr)
            on_trial(results)
    return results


def _schedule(benchmarks, rounds, only):
    """Rivals run back to back, and take turns to go first, so that drift hits them alike."""
    for number in range(rounds):
        for benchmark in benchmarks:
            if benchmark.once and number:
                continue
            names = [name for name in (OURS, *benchmark.peers) if not only or name in only]
            for name in reversed(names) if number % 2 else names:
                yield benchmark, name


def trial(postgres, benchmark, name, scale):
    kind = contestants.load(name)

    async def measure(surroundings):
        async with kind(surroundings) as contestant:
            return await benchmark.measure(contestant, scale)

    with arena(postgres, kind.template, benchmark.database_latency) as surroundings:
        return uvloop.run(measure(surroundings))


def _setting(postgres):
    db = Database(postgres.dsn())
    installed = {one.name: one.version for one in metadata.distributions()}
    versions = {
        "Python": platform.python_version(),
        "PostgreSQL": db.value("SHOW server_version").split()[0],
        **{name: installed[name] for name in PACKAGES if name in installed},
    }
    db.close()
    return {
        "processor": _processor(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "versions": versions,
    }


def _processor():
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
