"""Keeps the worker processes running. It runs no user code, so it cannot hang with a handler."""

import contextlib
import logging
import math
import os
import queue
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic

import msgspec

from queuety import protocol as p
from queuety.errors import ConfigurationError, Unavailable
from queuety.pod.link import Link, new_name
from queuety.processes import describe_exit
from queuety.worker.memory import OomKills
from queuety.worker.settings import READY, Settings

log = logging.getLogger("queuety.worker")

# The sidecar hands jobs off at the drain timeout. This is for when it cannot.
KILL_AFTER_DRAIN = 4.0
RESTART_DELAY = 1.0
SIDECAR_WAIT = 30.0
SIDECAR_COMPLAINT_AFTER = 2.0


@dataclass
class Child:
    name: str
    seat: int
    process: subprocess.Popen[bytes]
    status_fd: int
    replaced: bool = False


class Supervisor(Link):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.socket)
        self._settings = settings
        self._children: dict[str, Child] = {}
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._vacant: dict[int, float] = {}  # seat: when to fill it
        self._handoff_at = math.inf
        self._has_worked = False
        self._sidecar_pid: int | None = None
        self._oom_kills = OomKills()

    def run(self, sidecar_pid: int | None = None) -> None:
        """`sidecar_pid` is that of a private sidecar, without which there is no going on."""
        self._sidecar_pid = sidecar_pid
        for number, event in (
            (signal.SIGTERM, self._drain),
            (signal.SIGINT, self._interrupt),
            (signal.SIGCHLD, self._reap),
        ):
            signal.signal(number, partial(self._on_signal, event))
        self._events.put(self._reap)  # a private sidecar may have failed already
        self.open()
        try:
            for seat in range(self._settings.processes):
                self._spawn(seat)
            self._await_sidecar()
            while self._children or self._vacant:
                self._step(1)
        finally:
            for child in self._children.values():
                _kill_group(child)
                child.process.wait()
            self.close()

    def greeting(self) -> list[p.Frame]:
        frames = super().greeting() + [self._supervise(child) for child in self._children.values()]
        return frames if self._handoff_at == math.inf else [*frames, self._drain_frame()]

    def on_frame(self, frame: p.FromSidecar) -> None:
        if isinstance(frame, p.Replace):
            self._events.put(partial(self._replace, frame.worker))
        elif isinstance(frame, p.Kill):
            self._events.put(partial(self._kill, frame.worker))

    def _on_signal(self, event: Callable[[], None], *_: object) -> None:
        self._events.put(event)

    def _await_sidecar(self) -> None:
        started, complained = monotonic(), False
        while self._handoff_at == math.inf:
            try:
                self.wait_until_connected(0)
            except Unavailable as error:
                if monotonic() > started + SIDECAR_WAIT:
                    raise
                if not complained and monotonic() > started + SIDECAR_COMPLAINT_AFTER:
                    complained = True
                    log.warning("%s Waiting for up to %d s.", error, SIDECAR_WAIT)
                self._step(0.02)
            else:
                settings = self._settings
                log.info(
                    "working on %s with %d process(es) of %d slot(s)",
                    *(", ".join(settings.queues), settings.processes, settings.concurrency),
                )
                return

    def _step(self, longest: float) -> None:
        self._oom_kills.look()
        now = monotonic()
        for seat in [seat for seat, when in self._vacant.items() if when <= now]:
            del self._vacant[seat]
            self._spawn(seat)
        kill_at = self._handoff_at + KILL_AFTER_DRAIN
        if now >= kill_at:
            for child in self._children.values():
                child.replaced = True
                _kill_group(child)
        timeout = min(now + longest, kill_at, *self._vacant.values()) - now
        with contextlib.suppress(queue.Empty):
            self._events.get(timeout=max(timeout, 0.01))()

    def _spawn(self, seat: int) -> None:
        name = new_name()
        status, childs_end = os.pipe()
        os.set_blocking(status, False)
        arguments = (name, str(os.getpid()), str(childs_end), msgspec.json.encode(self._settings))
        # A group of its own, so that whatever its handlers start can be ended with it.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "queuety.worker", *arguments],
            pass_fds=[childs_end],
            start_new_session=True,
        )
        os.close(childs_end)
        with self.lock:
            child = self._children[name] = Child(name, seat, process, status)
            self.channel.send([self._supervise(child)])

    def _reap(self) -> None:
        """As a container's first process, it also inherits what handlers leave behind."""
        with contextlib.suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                pids = {child.process.pid: child for child in self._children.values()}
                if child := pids.get(ended.si_pid):
                    _kill_group(child)  # while its pid cannot be reused
                    self._exited(child, child.process.wait())
                else:
                    os.waitpid(ended.si_pid, 0)
                    if ended.si_pid == self._sidecar_pid:
                        sys.exit(1)  # it has said why

    def _exited(self, child: Child, code: int) -> None:
        message, oom = f"the worker process {describe_exit(code)}", False
        if code == -signal.SIGKILL and not child.replaced and self._oom_kills.take():
            message, oom = "the worker process was killed for lack of memory", True
        with self.lock:
            del self._children[child.name]
            self.channel.send([p.Exited(child.name, message, oom)])

        with os.fdopen(child.status_fd, "rb") as status:
            said = (status.read() or b"").decode(errors="replace")
        self._has_worked |= said == READY
        if child.replaced or self._handoff_at < math.inf:
            return
        if said == READY:
            log.log(logging.WARNING if code else logging.INFO, "%s; starting another", message)
            self._vacant[child.seat] = 0
            return
        problem = said or f"{message} while it imported {self._settings.app}"
        if not self._has_worked and (said or code != -signal.SIGKILL or oom):
            raise ConfigurationError(problem)
        log.error("%s", problem)
        self._vacant[child.seat] = monotonic() + RESTART_DELAY

    def _replace(self, name: str) -> None:
        child = self._children.get(name)
        if child is not None and not child.replaced:
            child.replaced = self._has_worked = True
            os.kill(child.process.pid, signal.SIGTERM)
            if self._handoff_at == math.inf:
                log.warning("a handler ignores its interruption; replacing its process")
                self._vacant[child.seat] = 0

    def _kill(self, name: str) -> None:
        self._replace(name)
        if child := self._children.get(name):
            _kill_group(child)

    def _interrupt(self) -> None:
        """Ctrl-C drains, and a second one hands off at once."""
        if self._handoff_at == math.inf:
            self._drain()
            log.info("press Ctrl-C again to hand them off now")
        else:
            self._drain(0)

    def _drain(self, seconds: float | None = None) -> None:
        seconds = self._settings.drain_timeout if seconds is None else seconds
        log.info("draining: running jobs have %g s to finish", seconds)
        self._vacant.clear()
        with self.lock:
            self._handoff_at = min(self._handoff_at, monotonic() + seconds)
            self.channel.send([self._drain_frame()])
        for child in self._children.values():
            os.kill(child.process.pid, signal.SIGTERM)

    def _supervise(self, child: Child) -> p.Frame:
        return p.Supervise(child.name, child.seat, self._settings.drain_timeout)

    def _drain_frame(self) -> p.Frame:
        return p.Drain(seconds=max(0, self._handoff_at - monotonic()), own_workers=True)


def _kill_group(child: Child) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.process.pid, signal.SIGKILL)
