"""The Kubernetes operator.

model/  the objects that it reads, as values
plan/   what should be, computed from those values without any I/O
kube/   the API server: requests, watches, the cache and the Lease
loops/  observe, plan and apply, for each QueuetyWorker and each database
"""

from queuety_operator.runtime import main

__all__ = ["main"]
