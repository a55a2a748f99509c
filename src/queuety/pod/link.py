"""A conversation with the sidecar that survives the sidecar's restarts."""

import contextlib
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from time import monotonic

import msgspec
from msgspec import Raw

from queuety import errors
from queuety import protocol as p
from queuety.pod import ledger
from queuety.pod.attempt import Attempt
from queuety.pod.channel import Channel
from queuety.waiting import BLOCKING, Waiter, run_blocking

log = logging.getLogger("queuety.pod")

CORK_SECONDS = 0.005

open_links: set["Link"] = set()


def new_name() -> str:
    return f"{os.getpid()}-{os.urandom(6).hex()}"


class Link:
    """Subclasses take jobs or other news by overriding the `on_` methods, which run on the
    channel's thread with `lock` held, and must not block."""

    def __init__(self, path: str, hello: p.Hello | None = None) -> None:
        self.path = path
        self.hello = hello or p.Hello(p.VERSION, new_name())
        self.channel = Channel(path, self)
        self.lock = self.channel.lock
        self.attempts: dict[str, Attempt] = {}
        self.abandoned = False
        self._slots: int | None = None
        self._ledger: ledger.Ledger | None = None
        self._keepalives: dict[object, tuple[str, float]] = {}
        self._requests: dict[int, tuple[p.Frame, Future[Raw]]] = {}
        self._request_ids = itertools.count(1)
        self._welcomed = threading.Event()
        self._corked: list[p.Frame] = []
        self._uncork_after = 0

    def open(self) -> None:
        open_links.add(self)
        self.channel.start()

    def wait_until_connected(self, timeout: float | None) -> None:
        if not self._welcomed.wait(timeout):
            raise errors.Unavailable(
                f"cannot reach the sidecar at {self.path} ({self.channel.problem}); "
                "is `queuety sidecar` running with this QUEUETY_SOCKET?"
            )

    def close(self) -> None:
        """Hands off whatever this link still holds."""
        if self not in open_links:
            return
        open_links.discard(self)
        with self.lock:
            for attempt in list(self.attempts.values()):
                attempt.write_beat()
                attempt.interrupt("handoff")
                attempt.send_ending()
            self._uncork()
            self.channel.send([p.Bye()])
        self.channel.close()
        with self.lock:
            for _, answer in self._requests.values():
                answer.set_exception(errors.Unavailable("the connection was closed"))
            self._requests.clear()
            if self._ledger is not None:
                self._ledger.close()
                self._ledger = None

    def set_slots(self, count: int) -> None:
        with self.lock:
            if count != self._slots:
                self._slots = count
                self.channel.send([p.Slots(count)])

    def ask(self, build: Callable[[int], p.Frame], timeout: float | None) -> Raw:
        return run_blocking(self.request(build, BLOCKING, timeout))

    async def request(
        self, build: Callable[[int], p.Frame], waiter: Waiter, timeout: float | None
    ) -> Raw:
        """Sends the frame that `build` makes from a request's number, and waits for the reply."""
        answer: Future[Raw] = Future()
        answer.set_running_or_notify_cancel()
        with self.lock:
            number = next(self._request_ids)
            self._requests[number] = (build(number), answer)
            self.channel.send([self._requests[number][0]])
        try:
            return await waiter.result(answer, timeout)
        finally:
            with self.lock:
                self._requests.pop(number, None)

    def join(self, job_id: int, lease: str, inherited: Raw = p.NULL) -> Attempt:
        """Takes part in an attempt that another process owns."""
        with self.lock:
            if lease not in self.attempts:
                self.attempts[lease] = Attempt(self, job_id, lease, inherited, owned=False)
                self.channel.send([p.Attach(job_id, lease=lease)])
            return self.attempts[lease]

    @contextlib.contextmanager
    def keepalive(self, lease: str, until: float) -> Iterator[None]:
        key = object()
        try:
            with self.lock:
                self._uncork()
                self._keepalives[key] = (lease, until)
                self._write_ledger()
            yield
        finally:
            with self.lock:
                del self._keepalives[key]
                self._write_ledger()

    def send_ending(self, attempt: Attempt, ending: p.Frame) -> None:
        """Jobs that arrived together and end within moments go back together."""
        self._corked.append(ending)
        self._uncork_after -= 1
        if self._uncork_after <= 0:
            self._uncork()
        if attempt.accepted is not None:
            self._drop(attempt)

    def on_jobs(self, jobs: list[tuple[p.Job, Attempt]]) -> None:
        pass

    def on_frame(self, frame: p.FromSidecar) -> None:
        if isinstance(frame, p.Ping):
            self.channel.send([p.Pong()])

    def on_dropped(self) -> None:
        pass

    def greeting(self) -> list[p.Frame]:
        self._write_ledger()
        self._corked.clear()
        held = self.attempts.values()
        holding = {attempt.lease: attempt.job_id for attempt in held if attempt.owned}
        frames: list[p.Frame] = [msgspec.structs.replace(self.hello, holding=holding)]
        for attempt in held:
            if not attempt.owned:
                frames.append(p.Attach(attempt.job_id, lease=attempt.lease))
            frames += attempt.recap()
        if self._slots is not None:
            frames.append(p.Slots(self._slots))
        return frames + [frame for frame, _ in self._requests.values()]

    def disconnected(self) -> None:
        self._welcomed.clear()
        for number, (frame, answer) in list(self._requests.items()):
            if isinstance(frame, p.Call):  # a repeat could dispatch twice
                del self._requests[number]
                answer.set_exception(errors.Unavailable("the sidecar went away before it answered"))

    def received(self, frames: list[p.FromSidecar]) -> None:
        jobs = []
        with self.lock:
            for frame in frames:
                if type(frame) is p.Job:
                    attempt = Attempt(self, frame.id, frame.lease, frame.progress, owned=True)
                    self.attempts[frame.lease] = attempt
                    jobs.append((frame, attempt))
                elif type(frame) is p.Ended:
                    self._ended(frame)
                else:
                    self._take(frame)
            if len(jobs) > 1 and self._uncork_after <= 0:
                self.channel.call_at(monotonic() + CORK_SECONDS, self._uncork)
                self._uncork_after = len(jobs)
            if jobs:
                self.on_jobs(jobs)

    def _take(self, frame: p.FromSidecar) -> None:
        match frame:
            case p.Ping():
                self._write_ledger()
                self.on_frame(frame)
            case p.Welcome():
                self._welcomed.set()
            case p.Interrupt(lease, reason):
                if attempt := self.attempts.get(lease):
                    attempt.write_beat()
                    attempt.interrupt(reason)
            case p.Stored(lease, count):
                if (attempt := self.attempts.get(lease)) and attempt.stream:
                    attempt.stream.stored(count)
            case p.Superseded(lease):
                if attempt := self.attempts.get(lease):
                    attempt.forget_sent_progress()
            case p.Reply(number, result):
                if request := self._requests.pop(number, None):
                    request[1].set_result(result)
            case p.Error(_, message, None):
                raise errors.ProtocolError(message)
            case p.Error(code, message, int(number)):
                if request := self._requests.pop(number, None):
                    request[1].set_exception(errors.from_code(code, message))
            case _:
                self.on_frame(frame)

    def _ended(self, frame: p.Ended) -> None:
        attempt = self.attempts.get(frame.lease)
        if attempt is None:
            return
        attempt.accepted = frame.accepted
        if attempt.ending is None:
            attempt.interrupt("lease_lost")
        else:
            attempt.send_ending()  # if it was still waiting for something
        if attempt.ending is not None or not attempt.owned:
            self._drop(attempt)
        if attempt.on_ended is not None:
            attempt.on_ended()

    def _drop(self, attempt: Attempt) -> None:
        attempt.stream = None
        if self.attempts.pop(attempt.lease, None):
            self.on_dropped()

    def _uncork(self) -> None:
        self._uncork_after = 0
        self.channel.cancel(self._uncork)
        if self._corked:
            self.channel.send(self._corked)
            self._corked = []

    def _write_ledger(self) -> None:
        if self._ledger is None and self.channel.connected:
            self._ledger = ledger.Ledger(ledger.path_for(self.path, self.hello.name))
        if self._ledger is not None:
            self._ledger.write(dict(sorted(self._keepalives.values())))


def _abandon_in_child() -> None:
    for link in open_links:
        link.abandoned = True
        link.channel.abandon()
        link.lock = link.channel.lock
        for attempt in link.attempts.values():
            attempt.disown()
    open_links.clear()


os.register_at_fork(after_in_child=_abandon_in_child)
