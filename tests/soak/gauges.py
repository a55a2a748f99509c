"""What the soak measures, and what counts as growth."""

from statistics import median
from typing import NamedTuple

import psutil

KIB = 1024
# For each kind of gauge: how a period is summed up, and by what share and amount it may rise.
# Vacuum makes a table's size climb in steps, so its peak counts.
TOLERANCE = {
    "memory": (median, 0, 256 * KIB),
    "descriptors": (median, 0, 1),
    "threads": (median, 0, 2),
    "connections": (median, 0, 0),
    "files": (median, 0, 0),
    "rows": (median, 0.1, 20),
    "bytes": (max, 0.1, 32 * KIB),
}


class Trend(NamedTuple):
    kind: str
    subject: str
    thirds: tuple[float, float, float]

    @property
    def grows(self):
        """The first third is for warming up."""
        _, share, amount = TOLERANCE[self.kind]
        return self.thirds[2] > self.thirds[1] * (1 + share) + amount


def sample(processes, db, folder):
    """One reading of every gauge, by kind and subject. A process that has ended is an error."""
    reading = {("files", "beside the sockets"): sum(1 for _ in folder.glob("pod-*/*"))}
    for name, process in processes.items():
        reading["memory", name] = _private_memory(process)
        reading["descriptors", name] = process.num_fds()
        reading["threads", name] = process.num_threads()

    backends = db.column("SELECT pid FROM pg_stat_activity WHERE application_name = 'queuety'")
    reading["connections", "PostgreSQL"] = len(backends)
    for rank, pid in enumerate(sorted(backends), 1):
        reading["memory", f"backend {rank}"] = _private_memory(psutil.Process(pid))

    for table in db.column("SELECT relname FROM pg_stat_user_tables"):
        reading["rows", table] = db.value(f"SELECT count(*) FROM {table}")
        reading["bytes", table] = db.value("SELECT pg_table_size(%s)", table)
        reading["bytes", f"{table} indexes"] = db.value("SELECT pg_indexes_size(%s)", table)
    return reading


def trends(readings):
    size = len(readings) // 3
    periods = (readings[:size], readings[size:-size], readings[-size:])
    found = []
    for kind, subject in sorted(readings[-1]):
        summary = TOLERANCE[kind][0]
        thirds = [summary(one.get((kind, subject), 0) for one in period) for period in periods]
        found.append(Trend(kind, subject, tuple(thirds)))
    return found


def _private_memory(process):
    memory = process.memory_info()
    return memory.rss - memory.shared
