"""One worker process: `def` handlers on threads, `async def` handlers on the event loop."""

import asyncio
import contextlib
import contextvars
import logging
import queue
import threading
from functools import partial

import msgspec

from queuety import protocol as p
from queuety import traces
from queuety.errors import RetryLater
from queuety.handlers import Handler
from queuety.options import ATTEMPT_KEYS
from queuety.pod import endings
from queuety.pod.attempt import Attempt
from queuety.pod.context import current
from queuety.pod.link import Link
from queuety.waiting import run_blocking
from queuety.worker import execution, signals, stacks
from queuety.worker.chunks import StoredChunks
from queuety.worker.settings import Settings

log = logging.getLogger("queuety.worker")

Work = tuple[Handler, p.Job, Attempt]

_UNTRACED = contextlib.nullcontext()
_decode = msgspec.json.Decoder().decode


class Runner(Link):
    def __init__(self, name: str, handlers: dict[str, Handler], settings: Settings) -> None:
        offered = {
            name: p.Settings(**{key: handler.config.get(key) for key in ATTEMPT_KEYS})
            for name, handler in handlers.items()
        }
        defaults = p.Settings(stale_timeout=settings.stale_timeout)
        super().__init__(
            settings.socket, p.Hello(p.VERSION, name, settings.queues, offered, defaults)
        )
        named = {one.config["queue"] for one in handlers.values() if "queue" in one.config}
        if unserved := sorted(named.difference(settings.queues)):
            log.info("some handlers name queues that are not in --queues: %s", ", ".join(unserved))
        self._handlers = handlers
        self._concurrency = settings.concurrency
        self._loop = asyncio.get_running_loop()
        self._draining = False
        self._drained = asyncio.Event()
        self._for_threads: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._idle_threads = 0
        self._threads: dict[str, int] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Works until SIGTERM, and then until its jobs have ended and are committed."""
        signals.on_stop(self._loop, self._drain)
        self.set_slots(self._concurrency)
        self.open()
        await self._drained.wait()
        self.close()

    def on_jobs(self, jobs: list[tuple[p.Job, Attempt]]) -> None:
        for_loop = []
        for job, attempt in jobs:
            handler = self._handlers[job.handler]
            if self._draining:
                attempt.end(endings.handoff(attempt))
            elif handler.is_async:
                for_loop.append((handler, job, attempt))
            else:
                self._start_on_thread((handler, job, attempt))
        if for_loop:
            self._loop.call_soon_threadsafe(self._start_on_loop, for_loop)

    def on_frame(self, frame: p.FromSidecar) -> None:
        if isinstance(frame, p.Inspect):
            self._inspect(frame.lease)
        else:  # a ping is answered from the loop, so that a blocked loop counts as frozen
            self._loop.call_soon_threadsafe(super().on_frame, frame)

    def on_dropped(self) -> None:
        if self._draining and not self.attempts:
            self._loop.call_soon_threadsafe(self._drained.set)

    def _drain(self) -> None:
        with self.lock:
            self._draining = True
            self.set_slots(0)
            self.on_dropped()

    def _start_on_thread(self, work: Work) -> None:
        if self._idle_threads:
            self._idle_threads -= 1
        else:
            threading.Thread(target=self._serve_thread, name="queuety-job", daemon=True).start()
        self._for_threads.put(work)

    def _serve_thread(self) -> None:
        while True:
            self._run_on_thread(*self._for_threads.get())

    def _run_on_thread(self, handler: Handler, job: p.Job, attempt: Attempt) -> None:
        self._threads[job.lease] = threading.get_ident()
        # A context of its own, so that no job sees the context variables of the one before.
        ending = contextvars.copy_context().run(run_blocking, self._attempt(handler, job, attempt))
        with self.lock:
            del self._threads[job.lease]
            self._idle_threads += 1
            attempt.end(ending)

    def _start_on_loop(self, batch: list[Work]) -> None:
        for work in batch:
            self._tasks[work[1].lease] = self._loop.create_task(self._run_on_loop(*work))

    async def _run_on_loop(self, handler: Handler, job: p.Job, attempt: Attempt) -> None:
        attempt.on_interrupt = partial(self._loop.call_soon_threadsafe, self._cancel, attempt)
        ending = await self._attempt(handler, job, attempt)
        del self._tasks[job.lease]
        attempt.end(ending)

    def _cancel(self, attempt: Attempt) -> None:
        # A handler that already has its JobInterrupted may be cleaning up, at an `await`.
        if not attempt.told and (task := self._tasks.get(attempt.lease)):
            task.cancel(attempt.interruption)

    async def _attempt(self, handler: Handler, job: p.Job, attempt: Attempt) -> p.Complete | p.Fail:
        current.set(attempt)
        try:
            attempt.raise_if_interrupted()
            state = _decode(job.payload)
            with traces.attempt(job) if traces.enabled() else _UNTRACED:
                if handler.streams:
                    chunks = StoredChunks(handler, attempt, job.chunk_count)
                    result = await execution.stream(handler, state, attempt, chunks)
                else:
                    result = await execution.call(handler, state)
                return endings.completion(attempt, result, in_workflow=job.workflow_id is not None)
        except BaseException as error:
            if attempt.interruption is None and not isinstance(error, RetryLater):
                log.exception("%s failed", handler.name)
            return endings.failure(attempt, error)
        finally:
            current.set(None)

    def _inspect(self, lease: str) -> None:
        if ident := self._threads.get(lease):
            self.channel.send([p.Stack(lease, stacks.of_thread(ident))])
            return
        # Whatever the loop is running may be blocking it. If it is not, the second answer wins.
        running = asyncio.current_task(self._loop)
        stack = stacks.of_thread(threading.main_thread().ident or 0)
        if running is not None and running is not self._tasks.get(lease):
            stack = f"Another job blocked the event loop. {stack}"
            self.channel.send([p.Stack(lease, stack, bystander=True)])
        else:
            self.channel.send([p.Stack(lease, stack)])
        self._loop.call_soon_threadsafe(self._inspect_suspended, lease)

    def _inspect_suspended(self, lease: str) -> None:
        if task := self._tasks.get(lease):
            self.channel.send([p.Stack(lease, stacks.of_task(task))])
