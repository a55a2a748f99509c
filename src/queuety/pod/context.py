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


class _Consulted(dict[str, Any]):
    """A stream's progress, which notes the keys that its reader asks for."""

    asked: set[object]

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self.asked.add(key)
        return super().__contains__(key)


class Context(ABC):
    """One attempt at a job: a real one, or a rehearsal in a unit test."""

    _keys_asked: set[object] | None = None  # None until the progress is read
    interruption: Reason | None = None

    def __init__(self, job_id: int, inherited: bytes | msgspec.Raw) -> None:
        self.job_id = job_id
        self._inherited = inherited

    def last_progress(self) -> dict[str, Any]:
        if self._keys_asked is None:
            self._keys_asked = set()
        progress = msgspec.json.decode(self._inherited) or {}
        if "streaming_chunks" in progress:
            progress = _Consulted(progress)
            progress.asked = self._keys_asked
        return progress

    @property
    def progress_read(self) -> bool:
        """Not if the handler looked only for keys of its own that a chunk has since replaced."""
        if not self._keys_asked:
            return self._keys_asked is not None
        return not self._keys_asked.isdisjoint(msgspec.json.decode(self._inherited))

    @abstractmethod
    def beat(self, progress: object = None) -> None: ...

    @abstractmethod
    def flush(self, timeout: float | None) -> None: ...

    @abstractmethod
    def keepalive(self, seconds: float) -> AbstractContextManager[None]: ...


current: ContextVar[Context | None] = ContextVar("queuety_attempt", default=None)

# A forked pool outlives the job that started it, and would beat for the wrong one.
os.register_at_fork(after_in_child=lambda: current.set(None))
