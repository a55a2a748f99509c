"""Runs a handler in a unit test, with no server. Its values are checked as in production."""

import asyncio
import contextlib
import contextvars
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar, Unpack, get_args

from msgspec import json

from queuety import options, values
from queuety.app import Queuety
from queuety.errors import InvalidValue, JobInterrupted, Reason
from queuety.handlers import Handler, HandlerLike
from queuety.pod.context import Context, current
from queuety.pod.endings import encode_result
from queuety.waiting import run_blocking
from queuety.worker import execution

__all__ = ["Outcome", "arun", "run"]

State = TypeVar("State")


class Scenario(TypedDict, total=False):
    app: Queuety  # where to find the settings that `@app.handler(...)` gave
    progress: Mapping[str, Any] | None  # what an earlier attempt left
    chunks: Iterable[str]  # likewise
    interrupt_at: int  # this beat, counted from 1, raises JobInterrupted; a chunk is a beat
    reason: Reason  # of that interruption; the default is "handoff"


@dataclass
class Outcome:
    """`progress` and `chunks` are what would be stored, and so what a retry would get."""

    result: Any = None
    interrupted: Reason | None = None
    beats: list[dict[str, Any] | None] = field(default_factory=list)
    progress: dict[str, Any] | None = None
    chunks: list[str] = field(default_factory=list)


def run(
    handler: str | HandlerLike[State],
    state: State | dict[str, Any] | None = None,
    **scenario: Unpack[Scenario],
) -> Outcome:
    """Runs one attempt. An exception of the handler's passes through."""
    rehearsal = _Rehearsal(handler, scenario)
    if rehearsal.handler.is_async:
        return asyncio.run(rehearsal.play(state))
    return contextvars.copy_context().run(lambda: run_blocking(rehearsal.play(state)))


async def arun(
    handler: str | HandlerLike[State],
    state: State | dict[str, Any] | None = None,
    **scenario: Unpack[Scenario],
) -> Outcome:
    """The async twin of `run`."""
    rehearsal = _Rehearsal(handler, scenario)
    if rehearsal.handler.is_async:
        return await asyncio.create_task(rehearsal.play(state))
    return await asyncio.to_thread(run_blocking, rehearsal.play(state))


class _Rehearsal(Context):
    """The attempt, its store of chunks and their sink, all in memory."""

    def __init__(self, target: object, scenario: Scenario) -> None:
        options.refuse_unknown(scenario, Scenario.__optional_keys__, "testing.run")
        registered = scenario["app"].handlers.values() if "app" in scenario else ()
        known = next((one for one in registered if target in (one.target, one.name)), None)
        self.handler = known or Handler(target, {})
        self._interrupt_at = scenario.get("interrupt_at")
        if self._interrupt_at is not None:
            options.integer("interrupt_at", self._interrupt_at, 1)
        self._reason = scenario.get("reason", "handoff")
        if self._reason not in get_args(Reason):
            raise InvalidValue(f"reason must be one of {get_args(Reason)}, not {self._reason!r}")

        inherited = values.encode_progress(scenario.get("progress") or {})
        super().__init__(1, inherited)
        self._outcome = Outcome(
            progress=json.decode(inherited) or None, chunks=list(scenario.get("chunks", ()))
        )

    async def play(self, state: object) -> Outcome:
        current.set(self)
        state = json.decode(values.encode_object({} if state is None else state, "state"))
        try:
            if self.handler.streams:
                result = await execution.stream(self.handler, state, self, self)
            else:
                result = await execution.call(self.handler, state)
            self._outcome.result = json.decode(encode_result(result, in_workflow=False))
        except JobInterrupted as interruption:
            self._outcome.interrupted = interruption.reason
        return self._outcome

    def beat(self, progress: object = None) -> None:
        stored = None if progress is None else json.decode(values.encode_progress(progress)) or None
        self._outcome.beats.append(stored)
        self._outcome.progress = stored or self._outcome.progress
        if self._interrupt_at is not None and len(self._outcome.beats) >= self._interrupt_at:
            raise JobInterrupted(self._reason)

    def flush(self, timeout: float | None) -> None:
        """Every beat is already in the outcome."""

    def keepalive(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        self.beat()
        return contextlib.nullcontext()

    async def load(self) -> list[str]:
        return list(self._outcome.chunks)

    def open(self, *, restart: bool, lag: float) -> "_Rehearsal":
        if restart:
            self._outcome.chunks.clear()
        return self

    def append(self, chunk: str) -> None:
        self._outcome.chunks.append(chunk)
        self.beat({"streaming_chunks": len(self._outcome.chunks)})

    def backpressure(self) -> Future[None] | None:
        return None

    def finish(self) -> None:
        """Every chunk is already in the outcome."""
