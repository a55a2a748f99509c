"""One attempt at a job, as the process that runs it, or helps to run it, sees it."""

import contextlib
from collections.abc import Callable, Iterator
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from queuety.errors import JobInterrupted, NoJobContext, NotFound, Reason
from queuety.pod.context import Context
from queuety.pod.stream import Stream
from queuety.protocol import ABSENT, Beat, Complete, Fail, Flush, Frame
from queuety.values import encode_progress

if TYPE_CHECKING:
    from queuety.pod.link import Link

BEAT_INTERVAL = 0.01
# A failure waits this long, so that the retry sees what a child process beat just before it.
GUESTS_LAST_BEATS = 0.05


class Attempt(Context):
    bound = False  # whether a handle was made, which another process may be using
    told = False  # whether the handler has been given its JobInterrupted
    accepted: bool | None = None  # the sidecar's last word, once the attempt is over
    ending: Complete | Fail | None = None
    _ending_sent = False
    stream: Stream | None = None
    on_interrupt: Callable[[], object] | None = None
    on_ended: Callable[[], None] | None = None

    # `beat` takes no lock. It stores its values and then reads `_quiet_until`; a write resets
    # that first and then reads the values. Either way, no beat is left behind.
    _progress: bytes | None = None
    _sent_progress: bytes | None = None
    _superseded: bytes | None = None
    _beat_at = 0.0
    _sent_beat_at = 0.0
    _next_write_at = 0.0
    _quiet_until = 0.0  # until then a trailing write is scheduled, and a beat has nothing to do

    def __init__(
        self, link: "Link", job_id: int, lease: str, inherited: Raw, *, owned: bool
    ) -> None:
        super().__init__(job_id, inherited)
        self.link = link
        self.lease = lease
        self.owned = owned

    def beat(self, progress: object = None) -> None:
        if progress is not None:
            data = encode_progress(progress)
            if len(data) > 2:
                self._progress = data
        self._beat_at = now = monotonic()
        if now >= self._quiet_until:
            self._write_or_schedule(now)

    def flush(self, timeout: float | None) -> None:
        deadline = None if timeout is None else monotonic() + timeout

        def remaining() -> float | None:
            return None if deadline is None else max(0, deadline - monotonic())

        self.raise_if_interrupted()
        try:
            while self.stream and (commit := self.stream.next_commit()):
                commit.result(remaining())
            self.write_beat()
            self.link.ask(lambda request: Flush(request, self.lease), remaining())
        except NotFound:
            self.interrupt("lease_lost")
        except TimeoutError:
            raise TimeoutError(f"the last beat was not committed within {timeout} s") from None
        self.raise_if_interrupted()

    @contextlib.contextmanager
    def keepalive(self, seconds: float) -> Iterator[None]:
        self.beat()
        self.write_beat()  # now, since the block may never let the trailing write run
        try:
            with self.link.keepalive(self.lease, monotonic() + seconds):
                yield
        finally:
            self._beat_at = monotonic()
            self.write_beat()

    def raise_if_interrupted(self) -> None:
        if self.interruption is not None:
            self.told = True
            raise JobInterrupted(self.interruption)

    def interrupt(self, reason: Reason) -> None:
        with self.link.lock:
            if self.interruption is None:
                self.interruption = reason
                self._quiet_until = 0
                if self.stream is not None:
                    self.stream.wake()
                if self.on_interrupt is not None:
                    self.on_interrupt()

    def end(self, ending: Complete | Fail) -> None:
        """Sends the outcome, after every beat and chunk that came before it."""
        with self.link.lock:
            self.on_interrupt = None
            self.interruption = self.interruption or "lease_lost"  # for whoever beats too late
            self._quiet_until = 0
            self.ending = ending
            if self.bound and isinstance(ending, Fail):
                self.link.channel.call_at(monotonic() + GUESTS_LAST_BEATS, self.send_ending)
            else:
                self.send_ending()

    def send_ending(self) -> None:
        if self.ending is None or self._ending_sent:
            return
        if self.stream and self.stream.busy and self.accepted is None:
            return
        self._ending_sent = True
        self.write_beat()
        self.link.send_ending(self, self.ending)

    def forget_progress(self) -> None:
        self._progress = self._sent_progress = None

    def forget_sent_progress(self) -> None:
        """Another process has stored newer progress, which a recap of ours must not undo."""
        if self._progress is self._sent_progress:
            self._superseded = self._progress

    def _sendable_progress(self) -> bytes | None:
        """Progress never overtakes the chunks that were yielded before it."""
        if self.stream is not None and self.stream.has_unsent:
            return self._sent_progress
        return self._progress

    def write_beat(self, *, even_if_congested: bool = True) -> None:
        with self.link.lock:
            self._quiet_until = 0
            beat_at, progress = self._beat_at, self._sendable_progress()
            if beat_at == self._sent_beat_at and progress is self._sent_progress:
                return
            self._next_write_at = monotonic() + BEAT_INTERVAL
            if self.link.channel.congested and not even_if_congested:
                self._schedule_trailing_write()
            elif self.link.channel.connected:
                news = ABSENT if progress is self._sent_progress else Raw(progress or b"")
                self.link.channel.send([Beat(self.lease, news)])
                self._sent_beat_at, self._sent_progress = beat_at, progress

    def recap(self) -> Iterator[Frame]:
        """What a new connection must be told, since the old one's sidecar may have lost it."""
        if self.stream is not None:
            yield from self.stream.recap()
        beat_at, progress = self._beat_at, self._sendable_progress()
        if beat_at:
            age = monotonic() - beat_at
            current = progress is not None and progress is not self._superseded
            yield Beat(self.lease, Raw(progress or b"") if current else ABSENT, age)
            self._sent_beat_at, self._sent_progress = beat_at, progress
        if self.ending is not None and self._ending_sent:
            yield self.ending

    def _write_or_schedule(self, now: float) -> None:
        if self.link.abandoned:
            raise NoJobContext("this connection belongs to the parent process")
        with self.link.lock:
            self.raise_if_interrupted()
            if now >= self._next_write_at:
                self._write_unless_congested()
            else:
                self._schedule_trailing_write()

    def _write_unless_congested(self) -> None:
        self.write_beat(even_if_congested=False)

    def _schedule_trailing_write(self) -> None:
        if self.interruption is None:
            self._quiet_until = self._next_write_at
        self.link.channel.call_at(self._next_write_at, self._write_unless_congested)

    def disown(self) -> None:
        """In a forked child: the next beat takes the slow path, which refuses it."""
        self._quiet_until = 0

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an attempt cannot leave its process; pass Heartbeat.bind()")
