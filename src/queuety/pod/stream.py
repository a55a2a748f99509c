"""Commits an attempt's chunks in groups while its generator runs on.

One group is in flight at a time, and whatever is yielded meanwhile forms the next. A slow stream
is so stored chunk by chunk at once, and a fast one in large groups.
"""

from collections.abc import Iterator
from concurrent.futures import Future
from time import monotonic
from typing import TYPE_CHECKING

from queuety.protocol import Append
from queuety.values import MIB

if TYPE_CHECKING:
    from queuety.pod.attempt import Attempt

# In characters. JSON can spend six bytes on one, and a group must fit in a line.
MAX_GROUP_WEIGHT = 2 * MIB
CHUNK_OVERHEAD = 100


class Stream:
    def __init__(self, attempt: "Attempt", start: int, *, restart: bool, lag: float) -> None:
        self._attempt = attempt
        self._lag = lag
        self._stored = start
        self._restart = restart
        self._flying: Append | None = None
        self._flying_since = 0.0
        self._waiting: list[str] = []
        self._waiting_since = 0.0
        self._weight = 0
        self._commit: Future[None] | None = None
        attempt.stream = self

    @property
    def busy(self) -> bool:
        return self._flying is not None

    @property
    def has_unsent(self) -> bool:
        return bool(self._waiting)

    def append(self, chunk: str) -> None:
        attempt = self._attempt
        with attempt.link.lock:
            if attempt.interruption is not None:
                attempt.raise_if_interrupted()
            attempt.forget_progress()
            if not self._waiting:
                self._waiting_since = monotonic()
            self._waiting.append(chunk)
            self._weight += len(chunk) + CHUNK_OVERHEAD
            if self._flying is None:
                self._launch()

    def finish(self) -> None:
        """A stream that starts over and yields nothing must still drop the old chunks."""
        with self._attempt.link.lock:
            if self._restart:
                self._launch()

    def backpressure(self) -> Future[None] | None:
        """The commit to wait for, if the generator is too far ahead."""
        if self._weight < MAX_GROUP_WEIGHT and monotonic() - self._flying_since < self._lag:
            return None
        return self.next_commit()

    def next_commit(self) -> Future[None] | None:
        with self._attempt.link.lock:
            if self._flying is None:
                return None
            self._attempt.raise_if_interrupted()
            if self._commit is None:
                self._commit = Future()
                self._commit.set_running_or_notify_cancel()  # no waiter can cancel it for others
            return self._commit

    def stored(self, count: int) -> None:
        if self._flying is None or count < self._stored + len(self._flying.chunks):
            return
        self._stored, self._flying = count, None
        if self._waiting:
            self._launch()
            self._attempt.write_beat()
        self.wake()
        self._attempt.send_ending()

    def wake(self) -> None:
        commit, self._commit = self._commit, None
        if commit is not None:
            commit.set_result(None)

    def recap(self) -> Iterator[Append]:
        if self._flying is not None:
            yield self._flying

    def _launch(self) -> None:
        group, self._waiting = self._waiting, []
        # Backpressure keeps all but the last chunk under the limit.
        if self._weight > MAX_GROUP_WEIGHT and len(group) > 1:
            self._waiting.append(group.pop())
        self._weight = sum(len(chunk) + CHUNK_OVERHEAD for chunk in self._waiting)
        self._flying = Append(self._attempt.lease, self._stored, group, self._restart)
        self._flying_since = self._waiting_since
        self._restart = False
        self._attempt.link.channel.send([self._flying])
