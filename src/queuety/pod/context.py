"""What a running handler's heartbeat belongs to."""

import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import msgspec

from queuety.errors import Reason

WORKER_VARIABLE = "QUEUETY_WORKER_PROCESS"
"""Set in worker processes and inherited by their children, where a beat must not get lost."""
ATTEMPT_VARIABLE = "QUEUETY_ATTEMPT"
"""JOB_ID:LEASE for `queuety beat`, or "none" where there is no real attempt."""


class Context(ABC):
    """One attempt at a job: a real one, or a rehearsal in a unit test."""

    progress_read = False
    interruption: Reason | None = None

    def __init__(self, job_id: int, inherited: bytes | msgspec.Raw) -> None:
        self.job_id = job_id
        self._inherited = inherited

    def last_progress(self) -> dict[str, Any]:
        self.progress_read = True
        return msgspec.json.decode(self._inherited) or {}

    @abstractmethod
    def beat(self, progress: object = None) -> None: ...

    @abstractmethod
    def flush(self, timeout: float | None) -> None: ...

    @abstractmethod
    def keepalive(self, seconds: float) -> AbstractContextManager[None]: ...


current: ContextVar[Context | None] = ContextVar("queuety_attempt", default=None)

# A forked pool outlives the job that started it, and would beat for the wrong one.
os.register_at_fork(after_in_child=lambda: current.set(None))
