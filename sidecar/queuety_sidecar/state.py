"""What the sidecar knows about the pod's processes and their attempts."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from queuety import protocol as p
from queuety.errors import Reason
from queuety.store import exchange as x

if TYPE_CHECKING:
    from queuety_sidecar.peer import Peer


@dataclass(eq=False, kw_only=True)
class Process:
    """A worker, a supervisor or a guest. It outlives its connections."""

    name: str
    ledger: Path
    has_ledger: bool
    peer: "Peer | None" = None
    missing_since: float = 0
    unlocked_at: float | None = None

    queues: list[str] = field(default_factory=list)
    handlers: list[str] | None = None
    lanes: Raw | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    slots: int | None = None  # None until it offers to work
    running: dict[str, "Lease"] = field(default_factory=dict)  # what occupies its slots

    children: dict[str, int] = field(default_factory=dict)  # a supervisor's workers and seats
    patience: float = 0  # how long a supervisor lets a replaced worker finish its other jobs
    drain_at: float = math.inf  # when its jobs are handed off
    retired: bool = False  # a handler ignored an interruption, so it gets no more jobs
    pinged_at: float | None = None
    frozen: bool = False  # a job that it took now might never start

    left: bool = False  # it said goodbye
    died_at: float | None = None
    exit: p.Exited | None = None
    company: int = 0  # how many jobs died together with its own, those included

    def send(self, frame: p.Frame) -> None:
        if self.peer is not None:
            self.peer.send(frame)


@dataclass(eq=False, slots=True)
class Lease:
    """One attempt. Times are on the monotonic clock, and only say when to talk to PostgreSQL."""

    id: int
    token: str
    owner: Process | None
    heard_at: float
    stored_at: float
    started_at: float
    confirmed: bool = False  # the database has vouched for it and given the next four fields
    handler: str = ""
    stale_timeout: float = math.inf
    timeout_at: float = math.inf
    inherited: bytes = b"null"
    guests: tuple[Process, ...] = ()
    author: Process | None = None  # of its latest progress

    # Writes that are not yet committed.
    append: x.Append | None = None
    beat: x.Beat | None = None
    inspection: x.Inspection | None = None
    ending: x.Result | x.Failure | None = None
    weight: int = 0
    flushes: tuple[tuple[Process, int, object], ...] = ()  # who waits, and for which write

    inspected: bool = False
    reported_silent: bool = False
    interruption: Reason | None = None
    interrupted_at: float = math.inf
    over_at: float | None = None  # when the database stopped counting it as ours

    def tell(self, frame: p.Frame) -> None:
        if self.owner is not None:
            self.owner.send(frame)
        for guest in self.guests:
            guest.send(frame)
