"""What an idle pod holds and uses, and what the import costs."""

import subprocess
import sys
import time

from benchmarks.arena import cpu_seconds, megabytes
from benchmarks.model import Benchmark, Figure, scaled

TIMED_IMPORT = (
    "import time; t = time.perf_counter(); import queuety; print(time.perf_counter() - t)"
)


async def idle_pod(contestant, scale):
    await contestant.warm_up(["noop"])
    (worker,) = contestant.workers
    workers, sidecars = worker.family(), worker.pod.sidecar.family()
    used, began = cpu_seconds(sidecars), time.monotonic()
    time.sleep(10 * scale)  # CPU time is counted in steps of 10 ms
    return {
        "sidecar_cpu": (cpu_seconds(sidecars) - used) / (time.monotonic() - began) * 100,
        "worker_supervisor": megabytes(workers, "rss")[0],
        "worker": max(megabytes(workers[1:], "rss")),
        "worker_pss": sum(megabytes(workers, "pss")),
        "sidecar_supervisor": megabytes(sidecars, "rss")[0],
        "sidecar": max(megabytes(sidecars[1:], "rss")),
        "sidecar_pss": sum(megabytes(sidecars, "pss")),
    }


async def idle_total(contestant, scale):
    await contestant.warm_up(["noop"])
    return {kind: sum(megabytes(contestant.arena.processes(), kind)) for kind in ("rss", "pss")}


async def import_time(contestant, scale):
    command = [sys.executable, "-c", TIMED_IMPORT]
    return {
        "time": [float(subprocess.check_output(command)) * 1000 for _ in range(scaled(5, scale))]
    }


POD = (
    Figure("worker", "MB", "worker process, RSS", limit=25),
    Figure("worker_supervisor", "MB", "its supervisor, RSS", limit=25),
    Figure("worker_pss", "MB", "both, PSS"),
    Figure("sidecar", "MB", "sidecar process, RSS", limit=50),
    Figure("sidecar_supervisor", "MB", "its supervisor, RSS"),
    Figure("sidecar_pss", "MB", "both, PSS", limit=50),
    Figure("sidecar_cpu", "% of a core", "sidecar CPU", limit=1),
)
TOTAL = (Figure("rss", "MB", "RSS"), Figure("pss", "MB", "PSS"))
BENCHMARKS = [
    Benchmark("idle-pod", "Idle", idle_pod, POD, once=True),
    Benchmark("idle-total", "All processes", idle_total, TOTAL, ("pgqueuer",), once=True),
    Benchmark("import", "`import queuety`", import_time, (Figure("time", "ms", limit=50),)),
]
