"""An app: the handlers that it defines, and the client that dispatches and steers jobs."""

import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar, Unpack, overload

from msgspec import json

from queuety.client import requests
from queuety.client.engine import Engine
from queuety.client.following import Cursor, Event, Following, decode_record
from queuety.client.operations import Call, awaitable, blocking
from queuety.errors import ConfigurationError, InvalidValue, NotFound
from queuety.handlers import Handler, HandlerLike
from queuety.options import (
    BatchOptions,
    DispatchOptions,
    HandlerConfig,
    Seconds,
    integer,
    seconds,
    validate,
)
from queuety.options import name as valid_name
from queuety.records import Job, WorkflowId, WorkflowRun
from queuety.waiting import BLOCKING, ON_LOOP, Waiter, run_blocking
from queuety.workflow import Workflow

H = TypeVar("H")
R = TypeVar("R", Job, WorkflowRun)
State = TypeVar("State")


class Queuety:
    """It connects on first use: to `dsn`, else to QUEUETY_DATABASE_URL, else through the sidecar
    at QUEUETY_SOCKET. It is safe across threads, event loops and forks."""

    def __init__(self, dsn: str | None = None) -> None:
        if not isinstance(dsn, str | None):
            raise InvalidValue(f"dsn must be a str, not {type(dsn).__name__}")
        self.handlers: dict[str, Handler] = {}
        self._dsn = dsn
        self._engines: list[Engine] = []  # the last one is this process's

    @overload
    def handler(self, target: H, /, **config: Unpack[HandlerConfig]) -> H: ...
    @overload
    def handler(self, /, **config: Unpack[HandlerConfig]) -> Callable[[H], H]: ...
    def handler(self, target: Any = None, /, **config: Any) -> Any:
        """Registers a function, a class or an instance, and returns it unchanged."""
        if target is None:
            return partial(self.handler, **config)
        handler = Handler(target, config)
        if self.handlers.setdefault(handler.name, handler) is not handler:
            raise ConfigurationError(f"two handlers are named {handler.name!r}; give one a name=")
        return target

    def workflow(self, name: str) -> Workflow:
        """Starts to describe a chain of steps."""
        return Workflow(valid_name("name", name), (), self._spec, self._engine)

    def _dispatch(
        self,
        handler: str | HandlerLike[State],
        payload: State | dict[str, Any] | None = None,
        *,
        connection: object = None,
        **options: Unpack[DispatchOptions],
    ) -> Call[int]:
        """Queues a job and returns its id. With `connection`, it is part of that transaction."""
        given = validate(options, DispatchOptions.__optional_keys__, "dispatch")
        request = requests.dispatch(self._spec(handler, given), payload)
        return Call(self._engine, "dispatch", request, int, connection)

    def _dispatch_many(
        self,
        handler: str | HandlerLike[State],
        payloads: Iterable[State | dict[str, Any]],
        *,
        connection: object = None,
        **options: Unpack[BatchOptions],
    ) -> Call[list[int]]:
        """Queues one job for each payload, all or none, and returns their ids in order."""
        given = validate(options, BatchOptions.__optional_keys__, "dispatch_many")
        request = requests.dispatch_many(self._spec(handler, given), payloads)
        return Call(self._engine, "dispatch_many", request, json.decode, connection)

    def _job(self, id: int) -> Call[Job]:
        """The job as it stands."""
        return self._on("read", id, partial(_expect, Job, id))

    def _workflow_run(self, id: int) -> Call[WorkflowRun]:
        """The workflow as it stands."""
        return self._on("read", id, partial(_expect, WorkflowRun, id))

    def _cancel(self, id: int) -> Call[bool]:
        """Cancels a job or a workflow. Returns False if it had already ended."""
        return self._on("cancel", id, json.decode)

    def _retry(self, id: int) -> Call[bool]:
        """Gives a buried or cancelled job, or such a workflow's step, a fresh set of attempts.
        Returns False if it is neither."""
        return self._on("retry", id, json.decode)

    def _pause(self, queue: str) -> Call[bool]:
        """Stops claims from a queue; its running jobs go on. Returns False if it was paused."""
        return Call(self._engine, "pause", requests.queue(queue), json.decode)

    def _resume(self, queue: str) -> Call[bool]:
        """Undoes `pause`. Returns False if the queue was not paused."""
        return Call(self._engine, "resume", requests.queue(queue), json.decode)

    dispatch, adispatch = blocking(_dispatch), awaitable(_dispatch)
    dispatch_many, adispatch_many = blocking(_dispatch_many), awaitable(_dispatch_many)
    job, ajob = blocking(_job), awaitable(_job)
    workflow_run, aworkflow_run = blocking(_workflow_run), awaitable(_workflow_run)
    cancel, acancel = blocking(_cancel), awaitable(_cancel)
    retry, aretry = blocking(_retry), awaitable(_retry)
    pause, apause = blocking(_pause), awaitable(_pause)
    resume, aresume = blocking(_resume), awaitable(_resume)

    @overload
    def wait(self, id: WorkflowId, timeout: Seconds | None = None) -> WorkflowRun: ...  # type: ignore[overload-overlap]
    @overload
    def wait(self, id: int, timeout: Seconds | None = None) -> Job: ...
    def wait(self, id: int, timeout: Seconds | None = None) -> Any:
        """Returns the job or workflow once its status is final, or raises TimeoutError."""
        return run_blocking(self._outcome(id, timeout, BLOCKING))

    @overload
    async def await_(self, id: WorkflowId, timeout: Seconds | None = None) -> WorkflowRun: ...  # type: ignore[overload-overlap]
    @overload
    async def await_(self, id: int, timeout: Seconds | None = None) -> Job: ...
    async def await_(self, id: int, timeout: Seconds | None = None) -> Any:
        """The async twin of `wait`; the underscore is there because `await` is a keyword."""
        return await self._outcome(id, timeout, ON_LOOP)

    def follow(self, id: int, start: int = 0, *, generation: int | None = None) -> Iterator[Event]:
        """Yields a stream live: each `Chunk` from `start` on, a `Reset` if it starts over, and
        last the outcome. A reader that comes back passes its last chunk's `generation`."""
        following = _following(id, start, generation)
        while following.cursor is not None:
            page = run_blocking(self._engine().next_page(following.cursor, BLOCKING))
            yield from following.events(page)

    async def afollow(
        self, id: int, start: int = 0, *, generation: int | None = None
    ) -> AsyncIterator[Event]:
        """The async twin of `follow`."""
        following = _following(id, start, generation)
        while following.cursor is not None:
            page = await self._engine().next_page(following.cursor, ON_LOOP)
            for event in following.events(page):
                yield event

    def close(self) -> None:
        """Closes the connections. They open again on the next use."""
        if self._engines:
            self._engines[-1].close()

    def _spec(self, handler: object, given: Mapping[str, Any]) -> requests.Spec:
        if isinstance(handler, str):
            known = self.handlers.get(valid_name("handler", handler))
            return requests.spec(handler, known.config if known else {}, given)
        for known in self.handlers.values():
            if known.target == handler:
                return requests.spec(known.name, known.config, given)
        raise InvalidValue(f"handler must be a name or one of this app's, not {handler!r:.80}")

    def _on(self, routine: str, id: int, parse: Callable[[bytes], H]) -> Call[H]:
        return Call(self._engine, routine, b"%d" % requests.identifier(id), parse)

    async def _outcome(self, id: int, timeout: Seconds | None, waiter: Waiter) -> Any:
        limit = None if timeout is None else seconds("timeout", timeout)
        page = await self._engine().next_page(Cursor(requests.identifier(id)), waiter, limit)
        return decode_record(page.outcome)

    def _engine(self) -> Engine:
        if not self._engines or self._engines[-1].inherited:
            fresh = Engine(self._dsn)
            # Of two threads that get here together, one engine is kept; neither has connected.
            if not self._engines or self._engines[-1].inherited:
                self._engines.append(fresh)
                weakref.finalize(self, fresh.close)
        return self._engines[-1]


def _following(id: int, start: int, generation: int | None) -> Following:
    if generation is not None:
        integer("generation", generation, 0)
    return Following(Cursor(requests.identifier(id), integer("start", start, 0), generation))


def _expect(kind: type[R], id: int, answer: bytes) -> R:
    record = decode_record(answer)
    if isinstance(record, kind):
        return record
    wanted, other = ("job", "workflow_run") if kind is Job else ("workflow", "job")
    hint = "" if record is None else f"; use {other}({id})"
    raise NotFound(f"there is no {wanted} {id}{hint}")
