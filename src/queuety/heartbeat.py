"""How a handler says that its work advances."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from queuety import options
from queuety.errors import NoJobContext
from queuety.pod import guest
from queuety.pod.attempt import Attempt
from queuety.pod.connection import Connection
from queuety.pod.context import ATTEMPT_VARIABLE, WORKER_VARIABLE, Context, current
from queuety.pod.link import open_links

Progress = Mapping[str, Any]

_context = current.get


class Heartbeat:
    """A static class. Its context is per thread and per asyncio task."""

    def __init__(self) -> None:
        raise TypeError("Heartbeat is never instantiated; call Heartbeat.beat()")

    @staticmethod
    def init(job_id: int, conn: Connection | None = None) -> None:
        """Ties this context to the attempt that the pod runs for the job, or raises NotFound."""
        current.set(None)
        options.integer("job_id", job_id, 1, 2**63 - 1)
        if conn is not None and not isinstance(conn, Connection):
            raise TypeError(f"conn must be a queuety.Connection, not {type(conn).__name__}")
        current.set(guest.find(job_id, conn.link if conn else None))

    @staticmethod
    def beat(progress: Progress | None = None) -> None:
        """Says that the job is alive. A non-empty dict replaces its stored progress.

        It never waits. It raises JobInterrupted once the job is no longer this attempt's to run.
        """
        context = _context()
        if context is None:
            _refuse_orphan()
        else:
            context.beat(progress)

    @staticmethod
    def clear() -> None:
        current.set(None)

    @staticmethod
    def current_job_id() -> int | None:
        context = _context()
        return None if context is None else context.job_id

    @staticmethod
    def last_progress() -> dict[str, Any]:
        """The progress that earlier attempts left, or {}."""
        context = _context_if_any()
        return {} if context is None else context.last_progress()

    @staticmethod
    def flush(timeout: float | None = None) -> None:
        """Waits until the last beat is committed, or raises TimeoutError."""
        if context := _context_if_any():
            context.flush(timeout)

    @staticmethod
    def bind() -> "BoundHeartbeat":
        """A picklable handle on this attempt, for threads, callbacks and child processes."""
        return BoundHeartbeat(_context_if_any())

    @staticmethod
    def keepalive(seconds: options.Seconds) -> AbstractContextManager[None]:
        """Has the sidecar beat for the job during one blocking call, for at most `seconds`."""
        limit = options.seconds("keepalive", seconds)
        context = _context_if_any()
        return nullcontext() if context is None else context.keepalive(limit)


class BoundHeartbeat:
    def __init__(self, context: Context | None) -> None:
        self._context = context
        self._address: tuple[str, int, str] | None = None
        if isinstance(context, Attempt):
            context.bound = True
            self._address = (context.link.path, context.job_id, context.lease)

    def beat(self, progress: Progress | None = None) -> None:
        """Like `Heartbeat.beat`, for the attempt that made this handle."""
        try:
            if self._context is not None:
                self._context.beat(progress)
                return
        except NoJobContext:  # a fork brought the handle here
            pass
        if self._address is not None:
            self._context = guest.rejoin(*self._address)
            self._context.beat(progress)

    def environ(self) -> dict[str, str]:
        """An environment in which a program's `queuety beat` reaches this attempt."""
        if self._address is None:
            return os.environ | {ATTEMPT_VARIABLE: "none"}
        socket, job_id, lease = self._address
        return os.environ | {"QUEUETY_SOCKET": socket, ATTEMPT_VARIABLE: f"{job_id}:{lease}"}

    def __getstate__(self) -> dict[str, object]:
        return {"_context": None, "_address": self._address}


def _context_if_any() -> Context | None:
    context = _context()
    if context is None:
        _refuse_orphan()
    return context


def _refuse_orphan() -> None:
    """Inside a busy worker, a beat with no context is a bug that would get its job requeued."""
    worker_pid = os.environ.get(WORKER_VARIABLE)
    if worker_pid is None:
        return
    if worker_pid != str(os.getpid()) or any(link.attempts for link in list(open_links)):
        raise NoJobContext(
            "this thread or child process cannot tell which job it works for; call "
            "Heartbeat.bind() in the handler, and use that handle's beat() here"
        )
