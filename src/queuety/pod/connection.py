"""For people who write their own worker loop."""

import os
import threading
from collections import deque
from collections.abc import Iterable
from functools import partial
from time import monotonic
from types import TracebackType
from typing import Any, Self

import msgspec

from queuety import options
from queuety import protocol as p
from queuety.errors import InvalidValue, NoJobContext
from queuety.pod import context, endings, guest
from queuety.pod.attempt import Attempt
from queuety.pod.link import Link, new_name

SHORTEST_OFFER = 0.02
# A job that comes just after its caller gave up is kept this long for the next one.
KEEP_UNCLAIMED = 1.0


class ClaimedJob(msgspec.Struct, frozen=True):
    id: int
    queue: str
    handler: str
    payload: dict[str, Any]
    attempt: int
    workflow_id: int | None
    lease: str


class Connection:
    """A connection to the pod's sidecar. It is thread-safe and reconnects by itself.

    It claims from `queues` (default: the sidecar's QUEUETY_QUEUES), and only jobs for `handlers`
    (default: any). `timeout` is how long it waits for the sidecar at first.
    """

    def __init__(
        self,
        socket: str | os.PathLike[str] | None = None,
        *,
        queues: Iterable[str] | None = None,
        handlers: Iterable[str] | None = None,
        stale_timeout: options.Seconds | None = None,
        timeout: float | None = guest.CONNECT_TIMEOUT,
    ) -> None:
        settings = options.validate(
            {"stale_timeout": stale_timeout}, options.ATTEMPT_KEYS, "a connection"
        )
        hello = p.Hello(p.VERSION, new_name(), defaults=p.Settings(**settings))
        if queues is not None:
            hello.queues = _names("queues", queues)
        if handlers is not None:
            hello.handlers = dict.fromkeys(_names("handlers", handlers), p.Settings())
        self.link = _Claimer(guest.socket_path(socket), hello)
        self.link.open()
        try:
            self.link.wait_until_connected(timeout)
        except BaseException:
            self.close()
            raise

    def claim(self, timeout: float | None = None) -> ClaimedJob | None:
        """Waits for a job. Returns None if `timeout` seconds pass first."""
        self._check_process()
        job = self.link.claim(timeout)
        if job is None:
            return None
        payload = msgspec.json.decode(job.payload)
        return ClaimedJob(
            job.id, job.queue, job.handler, payload, job.attempt, job.workflow_id, job.lease
        )

    def complete(self, job: ClaimedJob | int, result: object = None) -> bool:
        """Waits until the result is committed. Returns False if the job was no longer ours."""
        attempt = self._attempt(job)
        return attempt is not None and self.link.finish(
            attempt, endings.completion(attempt, result, in_workflow=False)
        )

    def fail(self, job: ClaimedJob | int, error: BaseException | str) -> bool:
        """Like `complete`, for an attempt that failed. `Bury` and `RetryLater` work here too."""
        attempt = self._attempt(job)
        return attempt is not None and self.link.finish(attempt, endings.failure(attempt, error))

    def close(self) -> None:
        """Hands off the jobs that are still open, uncharged."""
        self.link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, Exception):  # a loop that a job crashes must not retry it for free
            for attempt in list(self.link.attempts.values()):
                if attempt.owned and attempt.ending is None:
                    attempt.end(endings.failure(attempt, error))
        self.close()

    def _attempt(self, job: ClaimedJob | int) -> Attempt | None:
        self._check_process()
        if isinstance(job, ClaimedJob):
            return self.link.attempts.get(job.lease)
        # An id is ambiguous once the job has been claimed again; the context is not.
        for attempt in (context.current.get(), *list(self.link.attempts.values())):
            if isinstance(attempt, Attempt) and attempt.job_id == job and attempt.owned:
                return self.link.attempts.get(attempt.lease)
        return None

    def _check_process(self) -> None:
        if self.link.abandoned:
            raise NoJobContext("this connection belongs to the parent process; open a new one")


class _Claimer(Link):
    """Offers one slot for each job that it holds and each caller that waits."""

    def __init__(self, path: str, hello: p.Hello) -> None:
        super().__init__(path, hello)
        self._changed = threading.Condition(self.lock)
        self._inbox: deque[p.Job] = deque()
        self._waiters = 0
        self._running: set[Attempt] = set()
        self._closed = False

    def claim(self, timeout: float | None) -> p.Job | None:
        patience = None if timeout is None else max(timeout, SHORTEST_OFFER)
        with self._changed:
            self._waiters += 1
            try:
                self._offer()
                self._changed.wait_for(lambda: self._inbox or self._closed, patience)
                return self._inbox.popleft() if self._inbox else None
            finally:
                self._waiters -= 1
                self._offer()

    def finish(self, attempt: Attempt, ending: p.Complete | p.Fail) -> bool:
        with self._changed:
            self._release(attempt, ending)
            self._changed.wait_for(lambda: attempt.accepted is not None or self._closed)
            return bool(attempt.accepted)

    def close(self) -> None:
        super().close()
        if not self.abandoned:
            with self._changed:
                self._closed = True
                self._changed.notify_all()

    def on_jobs(self, jobs: list[tuple[p.Job, Attempt]]) -> None:
        for job, attempt in jobs:
            attempt.on_ended = partial(self._on_ended, attempt)
            self._running.add(attempt)
            self._inbox.append(job)
        self.channel.call_at(monotonic() + KEEP_UNCLAIMED, self._give_back_unclaimed)
        self._changed.notify_all()

    def _give_back_unclaimed(self) -> None:
        while len(self._inbox) > self._waiters:
            attempt = self.attempts[self._inbox.pop().lease]
            self._release(attempt, endings.handoff(attempt))

    def _on_ended(self, attempt: Attempt) -> None:
        self._inbox = deque(job for job in self._inbox if job.lease != attempt.lease)
        self._release(attempt, endings.handoff(attempt))
        self._changed.notify_all()

    def _release(self, attempt: Attempt, ending: p.Complete | p.Fail) -> None:
        if attempt in self._running:
            self._running.remove(attempt)
            self._offer()
            attempt.end(ending)

    def _offer(self) -> None:
        self.set_slots(len(self._running) + max(0, self._waiters - len(self._inbox)))


def _names(key: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str):
        raise InvalidValue(f"{key} must be a list of names, not the str {given!r}")
    return [options.name(key, name) for name in given]
