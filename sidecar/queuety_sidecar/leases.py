"""The pod's attempts: what happens to them, and which of their writes await PostgreSQL."""

import asyncio
import logging
from collections.abc import Callable, Set
from time import monotonic

from msgspec import Raw

from queuety import protocol as p
from queuety.errors import Reason
from queuety.store import exchange as x
from queuety.values import MIB
from queuety_sidecar.state import Lease, Process

log = logging.getLogger("queuety.sidecar")

MAX_BATCH_BYTES = 16 * MIB
WRITE_OVERHEAD = 100
PACE_PER_STREAM = 0.0002
LONGEST_PACE = 0.1


class Leases:
    def __init__(self, wake: Callable[[], None], pod_name: str) -> None:
        self.on_closed: Callable[[Lease, str], None] | None = None
        self._pod_name = pod_name
        self.held: dict[str, Lease] = {}
        self.suspects: set[Lease] = set()
        self.weight = 0  # of the results and chunks that wait here
        self._wake = wake
        self._unwritten: dict[Lease, None] = {}
        self._urgent: dict[Lease, None] = {}

    def add(self, job_id: int, token: str, owner: Process | None) -> Lease:
        if (lease := self.held.get(token)) is None:
            now = monotonic()
            lease = self.held[token] = Lease(job_id, token, owner, now, now, now)
        if owner is not None:
            lease.owner = owner
            owner.running[token] = lease
        return lease

    def confirm(self, lease: Lease, job: x.Claimed | x.Held, age: float = 0) -> None:
        lease.confirmed = True
        lease.handler = job.handler
        lease.started_at -= age
        lease.stale_timeout = job.stale_timeout
        lease.inherited = bytes(job.progress)
        if job.timeout is not None:
            lease.timeout_at = lease.started_at + job.timeout
        if job.suspect:
            self.suspects.add(lease)

    # What workers do.

    def beat(self, lease: Lease, progress: Raw | None = None, age: float = 0) -> None:
        if lease.ending is None:
            if earlier := lease.beat:
                progress, age = progress or earlier.progress, min(age, earlier.age)
            lease.beat = x.Beat(lease.id, lease.token, progress, age)
            lease.inspection = None
            self._heard(lease, monotonic() - age)
            self._unwritten[lease] = None

    def append(self, lease: Lease, frame: p.Append) -> None:
        if lease.ending is not None:
            return
        index, chunks, restart = frame.index, frame.chunks, frame.restart
        if (earlier := lease.append) and 0 <= index - earlier.index <= len(earlier.chunks):
            chunks = earlier.chunks[: index - earlier.index] + chunks
            index, restart = earlier.index, earlier.restart
        lease.append = x.Append(lease.id, lease.token, index, chunks, restart)
        lease.beat = lease.inspection = None  # storing a chunk is a beat, and a newer one
        self._heard(lease, monotonic())
        self._weigh(lease)
        self.hurry(lease)

    def inspect(self, lease: Lease, inspection: x.Inspection) -> None:
        if lease.ending is None:
            lease.inspection = inspection
            self._unwritten[lease] = None

    def flush(self, lease: Lease, asker: Process, request: int) -> None:
        if write := lease.beat or lease.append:
            lease.flushes += ((asker, request, write),)
            self.hurry(lease)
        else:
            asker.send(p.Reply(request))

    def end(self, lease: Lease, ending: x.Result | x.Failure) -> None:
        """The first ending wins."""
        if lease.ending is None and lease.over_at is None:
            lease.ending = ending
            self._weigh(lease)
            self.hurry(lease)

    def fail(self, lease: Lease, cause: str, message: str, *, shared: bool = False) -> None:
        self.end(lease, x.Failure(lease.id, lease.token, cause, message, shared=shared))

    def interrupt(self, lease: Lease, reason: Reason) -> None:
        if lease.interruption is None:
            lease.interruption, lease.interrupted_at = reason, monotonic()
            lease.tell(p.Interrupt(lease.token, reason))

    def end_interrupted(self, lease: Lease) -> None:
        if lease.interruption == "timeout":
            self.fail(lease, "timeout", "the attempt ran longer than its timeout")
        else:
            self.fail(lease, "handoff", "the worker was draining and its time was up")

    def refuse(self, lease: Lease, message: str) -> None:
        """Fails the one job whose value cannot be stored."""
        lease.append = lease.beat = lease.inspection = lease.ending = None
        self.fail(lease, "error", message)

    # What goes to PostgreSQL.

    def hurry(self, lease: Lease) -> None:
        self._unwritten[lease] = self._urgent[lease] = None
        self._wake()

    @property
    def urgent(self) -> bool:
        return bool(self._urgent)

    @property
    def unwritten(self) -> Set[Lease]:
        return self._unwritten.keys()

    def take(self, *, everything: bool) -> list[Lease]:
        batch, room = [], MAX_BATCH_BYTES
        for lease in self._unwritten if everything else self._urgent:
            batch.append(lease)
            room -= lease.weight
            if lease.beat and lease.beat.progress:
                room -= len(lease.beat.progress)
            if room <= 0:
                break
        for lease in batch:
            self._urgent.pop(lease, None)
        if everything and room <= 0:
            self._urgent |= dict.fromkeys(list(self._unwritten)[len(batch) :])
        return batch

    def committed(self, request: x.Request, missed: dict[str, str]) -> None:
        """Forgets the writes that the request stored. Newer ones stay."""
        now = monotonic()
        stored = []
        for append in request.appends:
            if append.lease not in missed and (lease := self.held.get(append.lease)):
                stored.append((lease, p.Stored(lease.token, append.index + len(append.chunks))))
                if lease.append is append:
                    lease.append = None
                    self._weigh(lease)
                self._heard(lease, now)
                self._stored(lease, append, now)
        _acknowledge(stored)
        for beat in request.beats:
            if beat.lease not in missed and (lease := self.held.get(beat.lease)):
                if lease.beat is beat:
                    lease.beat = None
                self._stored(lease, beat, now - beat.age)
        for note in request.inspections:
            if note.lease not in missed and (lease := self.held.get(note.lease)):
                if lease.inspection is note:
                    lease.inspection = None
                self._stored(lease, note, 0)
        for result in request.results:
            if result.lease not in missed and (lease := self.held.get(result.lease)):
                self.close(lease, "completed")
        for failure in request.failures:
            if failure.lease not in missed and (lease := self.held.get(failure.lease)):
                log.warning(
                    "the attempt ended: %s",
                    failure.message,
                    extra={"job_id": lease.id, "pod": self._pod_name, "cause": failure.cause},
                )
                self.close(lease, failure.cause)
        for token, fate in missed.items():
            if fate != "held" and (lease := self.held.get(token)):
                self.close(lease, fate)

    def close(self, lease: Lease, fate: str) -> None:
        """The attempt is over in the database. It keeps its slot until its worker lets go."""
        ending = lease.ending
        accepted = fate == (ending.cause if isinstance(ending, x.Failure) else "completed")
        occupies_slot = lease.owner is not None and lease.token in lease.owner.running
        if occupies_slot or lease.guests:
            self.interrupt(lease, "cancelled" if fate == "cancelled" else "lease_lost")
        for asker, request, _ in lease.flushes:
            asker.send(p.Error("not_found", "the attempt is over", request))
        lease.tell(p.Ended(lease.token, accepted and not occupies_slot))
        lease.over_at = monotonic()
        if self.on_closed is not None and lease.handler:
            self.on_closed(lease, fate)
        lease.append = lease.beat = lease.ending = None
        self.weight -= lease.weight
        del self.held[lease.token]
        self._unwritten.pop(lease, None)
        self._urgent.pop(lease, None)
        if lease in self.suspects:
            self.suspects.remove(lease)
            self._wake()

    def _heard(self, lease: Lease, when: float) -> None:
        if when > lease.heard_at:
            lease.heard_at, lease.inspected = when, False

    def _stored(self, lease: Lease, write: object, when: float) -> None:
        if when > lease.stored_at:
            lease.stored_at, lease.reported_silent = when, False
        if not (lease.append or lease.beat or lease.inspection or lease.ending):
            self._unwritten.pop(lease, None)
            self._urgent.pop(lease, None)
        if lease.flushes:
            # A write that a newer one replaced waits for whatever is now unwritten.
            newest = lease.beat or lease.append
            waiting = []
            for asker, request, awaited in lease.flushes:
                if awaited is write or newest is None:
                    asker.send(p.Reply(request))
                else:
                    waiting.append((asker, request, newest))
            lease.flushes = tuple(waiting)
            if waiting:
                self.hurry(lease)

    def _weigh(self, lease: Lease) -> None:
        weight = WRITE_OVERHEAD
        if lease.append is not None:
            weight += sum(map(len, lease.append.chunks)) + 50 * len(lease.append.chunks)
        if isinstance(lease.ending, x.Result):
            weight += len(lease.ending.result)
        self.weight += weight - lease.weight
        lease.weight = weight


def _acknowledge(stored: list[tuple[Lease, p.Stored]]) -> None:
    """A stream's next group follows its acknowledgement. Where many streams share a round trip,
    a short pause makes the groups larger, and a group costs as much as twenty chunks."""

    def send() -> None:
        for lease, frame in stored:
            lease.tell(frame)

    if len(stored) < 20:
        send()
    else:
        pause = min(len(stored) * PACE_PER_STREAM, LONGEST_PACE)
        asyncio.get_running_loop().call_later(pause, send)
