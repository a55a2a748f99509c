"""What each frame from the socket means."""

from collections.abc import Callable, Iterable
from functools import partial
from time import monotonic
from typing import Any

import msgspec
from msgspec import Raw

from queuety import protocol as p
from queuety.errors import ProtocolError
from queuety.store import exchange as x
from queuety.values import (
    MAX_DEPTH,
    MAX_PROGRESS_BYTES,
    MAX_VALUE_BYTES,
    MIB,
    storable_text,
    too_deep,
)
from queuety_sidecar.peer import Peer
from queuety_sidecar.pod import Pod
from queuety_sidecar.relay import Relay
from queuety_sidecar.state import Lease, Process

# Past this, senders wait, and their values stay in their own memory.
MAX_WAITING_BYTES = 32 * MIB
DEFAULTS = {"max_attempts": 3, "backoff": 1.0}


class Dispatcher:
    def __init__(self, pod: Pod, relay: Relay) -> None:
        self.pod = pod
        self.paused: set[Peer] = set()
        self._leases = pod.leases
        self._relay = relay
        self._handlers: dict[type, Callable[[Process, Any], None]] = {
            p.Slots: self._slots,
            p.Beat: self._beat,
            p.Flush: self._flush,
            p.Append: self._append,
            p.Complete: self._complete,
            p.Fail: self._fail,
            p.Stack: self._stack,
            p.Attach: self._attach,
            p.Call: relay.call,
            p.Drain: self._drain,
            p.Supervise: self._supervise,
            p.Exited: self._exited,
            p.Pong: self._pong,
            p.Bye: self._bye,
        }

    def receive(self, peer: Peer, frames: Iterable[p.ToSidecar]) -> None:
        before = self._waiting_bytes()
        for frame in frames:
            if (type(frame) is p.Hello) != (peer.process is None):
                raise ProtocolError("`hello` must be the first frame, and only the first")
            if peer.process is not None:
                self._handlers[type(frame)](peer.process, frame)
            elif isinstance(frame, p.Hello):
                self._hello(peer, frame)
        if self._waiting_bytes() > max(before, MAX_WAITING_BYTES):
            peer.transport.pause_reading()
            self.paused.add(peer)

    def resume_reading(self) -> None:
        while self.paused and self._waiting_bytes() <= MAX_WAITING_BYTES:
            self.paused.pop().transport.resume_reading()

    def disconnected(self, peer: Peer) -> None:
        self.paused.discard(peer)
        if peer.process is not None and peer.process.peer is peer:
            self.pod.disconnected(peer.process)

    def _waiting_bytes(self) -> int:
        return self._leases.weight + self._relay.weight

    def _hello(self, peer: Peer, hello: p.Hello) -> None:
        if hello.version != p.VERSION:
            raise ProtocolError(f"this sidecar speaks version {p.VERSION}, not {hello.version}")
        process = peer.process = self.pod.process(hello.name)
        if process.peer is not None:
            process.peer.transport.abort()
        process.peer, process.company, process.pinged_at = peer, 0, None
        process.has_ledger = process.ledger.exists()

        settings = self.pod.settings
        process.queues = list(dict.fromkeys(hello.queues or settings.queues))
        process.defaults = DEFAULTS | {"stale_timeout": settings.stale_timeout}
        process.defaults |= msgspec.to_builtins(hello.defaults) or {}
        if hello.handlers is not None:
            process.handlers = sorted(hello.handlers)
            process.lanes = _raw(
                [
                    {"handler": name, **process.defaults, **msgspec.to_builtins(own)}
                    for name, own in hello.handlers.items()
                ]
            )
        peer.send(p.Welcome(p.VERSION))
        self.pod.resume(process, hello.holding)

    def _slots(self, worker: Process, frame: p.Slots) -> None:
        worker.slots = frame.count
        self.pod.wake()

    def _beat(self, process: Process, frame: p.Beat) -> None:
        lease = self._held(process, frame.lease)
        if lease is None:
            return
        progress = bytes(frame.progress)
        if progress in (b"", b"{}", b"null"):
            self._leases.beat(lease, None, frame.age)
        elif not progress.startswith(b"{"):
            self._leases.refuse(lease, "progress must be a JSON object")
        elif self._within_limits(lease, "progress", progress, MAX_PROGRESS_BYTES):
            self._leases.beat(lease, Raw(progress), frame.age)
            _credit(lease, process)

    def _flush(self, process: Process, frame: p.Flush) -> None:
        if lease := self._held(process, frame.lease):
            self._leases.flush(lease, process, frame.request)
        else:
            process.send(p.Error("not_found", "the attempt is over", frame.request))

    def _append(self, worker: Process, frame: p.Append) -> None:
        lease = self._held(worker, frame.lease)
        if lease is None:
            return
        if len(max(frame.chunks, key=len, default="").encode()) > MAX_VALUE_BYTES:
            self._leases.refuse(lease, "a chunk is larger than the limit of 16 MiB")
        else:
            self._leases.append(lease, frame)
            _credit(lease, worker)

    def _complete(self, worker: Process, frame: p.Complete) -> None:
        lease = self._vacate(worker, frame.lease)
        if lease and self._within_limits(lease, "result", frame.result, MAX_VALUE_BYTES):
            self._leases.end(lease, x.Result(lease.id, lease.token, frame.result))

    def _fail(self, worker: Process, frame: p.Fail) -> None:
        lease = self._vacate(worker, frame.lease)
        if lease is None:
            return
        if lease.interruption is not None:
            self._leases.end_interrupted(lease)
            return
        message = storable_text(frame.message)
        detail = frame.detail and storable_text(frame.detail)
        self._leases.end(
            lease,
            x.Failure(lease.id, lease.token, frame.cause, message, detail, frame.delay, frame.bury),
        )

    def _stack(self, worker: Process, frame: p.Stack) -> None:
        if (lease := self._leases.held.get(frame.lease)) and lease.inspected:
            stack = storable_text(frame.stack)
            self._leases.inspect(lease, x.Inspection(lease.id, lease.token, stack, frame.bystander))

    def _attach(self, guest: Process, frame: p.Attach) -> None:
        if frame.lease is not None:
            if not self.pod.synced:
                self._leases.add(frame.job_id, frame.lease, None)
            lease = self._held(guest, frame.lease)
        elif not self.pod.synced:
            self.pod.on_synced.append(partial(self._attach, guest, frame))
            return
        else:
            live = (one for one in self._leases.held.values() if one.ending is None)
            lease = next((one for one in live if one.id == frame.job_id), None)

        if lease is not None and guest not in (lease.owner, *lease.guests):
            lease.guests += (guest,)
        if frame.request is not None:
            guest.send(
                p.Reply(frame.request, _raw(p.Attached(lease.token, Raw(lease.inherited))))
                if lease is not None
                else p.Error(
                    "not_found", f"this pod does not hold job {frame.job_id}", frame.request
                )
            )
        if lease is not None and lease.interruption is not None:
            guest.send(p.Interrupt(lease.token, lease.interruption))

    def _drain(self, process: Process, frame: p.Drain) -> None:
        seconds = self.pod.settings.drain_timeout if frame.seconds is None else frame.seconds
        scope = process if frame.own_workers else self.pod
        scope.drain_at = min(scope.drain_at, monotonic() + seconds)
        if frame.request is not None:
            process.send(p.Reply(frame.request))

    def _supervise(self, supervisor: Process, frame: p.Supervise) -> None:
        supervisor.children[frame.worker] = frame.seat
        supervisor.patience = frame.drain_timeout

    def _exited(self, supervisor: Process, frame: p.Exited) -> None:
        if frame.worker in supervisor.children:
            worker = self.pod.process(frame.worker)
            worker.exit = p.Exited(worker.name, storable_text(frame.message), frame.oom)
            worker.company = 0
            self.pod.died(worker)

    def _pong(self, process: Process, frame: p.Pong) -> None:
        process.pinged_at = None

    def _bye(self, process: Process, frame: p.Bye) -> None:
        process.left = True

    def _within_limits(self, lease: Lease, what: str, value: bytes | Raw, limit: int) -> bool:
        if len(value) > limit + 2:
            self._leases.refuse(lease, f"{what} is larger than the limit of {limit // MIB} MiB")
        elif len(value) > 2 * MAX_DEPTH and too_deep(bytes(value)):
            self._leases.refuse(lease, f"{what} is nested deeper than {MAX_DEPTH} levels")
        else:
            return True
        return False

    def _held(self, process: Process, token: str) -> Lease | None:
        lease = self._leases.held.get(token)
        if lease is None and token not in process.running:
            process.send(p.Interrupt(token, "lease_lost"))
            process.send(p.Ended(token, False))
        return lease

    def _vacate(self, worker: Process, token: str) -> Lease | None:
        """Frees the attempt's slot, and returns its lease if that can still be written."""
        lease = worker.running.pop(token, None)
        worker.frozen = False
        self.pod.wake()
        if lease is None and token not in self._leases.held:
            worker.send(p.Ended(token, False))
        return lease if lease is not None and lease.over_at is None else None


def _credit(lease: Lease, author: Process) -> None:
    if lease.author is not None and lease.author is not author:
        lease.author.send(p.Superseded(lease.token))
    lease.author = author


def _raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))
