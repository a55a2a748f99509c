"""Calls a handler, whatever its shape.

It is written once, as a coroutine. For a `def` handler nothing in it suspends, so `run_blocking`
drives it on a plain thread.
"""

import asyncio
import inspect
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, overload

from queuety.errors import InvalidValue
from queuety.handlers import Handler
from queuety.pod.context import Context
from queuety.values import check_chunk
from queuety.waiting import BLOCKING, ON_LOOP, Waiter

DEFAULT_CHUNK_LAG = 1.0


class Sink(Protocol):
    def append(self, chunk: str) -> None: ...

    def backpressure(self) -> Future[None] | None: ...

    def finish(self) -> None: ...


class ChunkStore(Protocol):
    async def load(self) -> list[str]:
        """The chunks that earlier attempts stored."""

    def open(self, *, restart: bool, lag: float) -> Sink: ...


class ExistingChunks(Sequence[str]):
    """What earlier attempts stored. A step that looks before its first yield continues them."""

    def __init__(self, chunks: list[str]) -> None:
        self._chunks = chunks
        self.was_read = False

    def _read(self) -> list[str]:
        self.was_read = True
        return self._chunks

    def __len__(self) -> int:
        return len(self._read())

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        return self._read()[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._read() == list(other)

    def __repr__(self) -> str:
        return f"<{len(self._chunks)} existing chunks>"


def waiter_for(handler: Handler) -> Waiter:
    return ON_LOOP if handler.is_async else BLOCKING


async def call(handler: Handler, state: object) -> object:
    result = handler.start(handler.instance(), state)
    if handler.is_async:
        return await result
    if result is None or type(result) is dict:
        return result
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise InvalidValue(
            f"{handler.name} returned a generator; to be a stream it must yield, and so must any "
            "decorator around it"
        )
    return await _settle(result, handler)


async def stream(handler: Handler, state: object, context: Context, store: ChunkStore) -> object:
    resume = handler.config.get("resume")
    earlier = [] if resume is False else await store.load()
    existing = ExistingChunks(earlier)
    instance = handler.instance()
    on_complete = getattr(instance, "on_complete", None)
    source = await _settle(handler.start(instance, state, existing), handler)
    generator = _iterate(source, handler)

    def open_sink() -> Sink:
        # Decided at the first yield: only a step that looked at the past can be continuing it.
        continues = existing.was_read or context.progress_read if resume is None else resume
        if not continues:
            earlier.clear()
        lag = handler.config.get("chunk_lag", DEFAULT_CHUNK_LAG)
        return store.open(restart=not continues, lag=lag)

    sink: Sink | None = None
    fresh: list[str] = []
    count, result = 0, None
    is_async = handler.is_async
    step = generator.__anext__ if is_async else generator.__next__
    try:
        while True:
            try:
                chunk = await step() if is_async else step()
            except (StopIteration, StopAsyncIteration) as done:
                result = getattr(done, "value", None)
                break
            sink = sink or open_sink()
            try:
                check_chunk(chunk, len(earlier) + count)
                sink.append(chunk)
                while commit := sink.backpressure():
                    await waiter_for(handler).result(commit)
            except BaseException as error:
                await _raise_at_yield(generator, error)
                raise
            count += 1
            if on_complete is not None:
                fresh.append(chunk)
    finally:
        if close := getattr(generator, "aclose" if is_async else "close", None):
            await close() if is_async else close()

    (sink or open_sink()).finish()
    if on_complete is None:
        return result
    if is_async and not inspect.iscoroutinefunction(on_complete):
        return await asyncio.to_thread(on_complete, earlier + fresh, state)
    return await _settle(on_complete(earlier + fresh, state), handler)


def _iterate(source: Any, handler: Handler) -> Any:
    kind = "__aiter__" if handler.is_async else "__iter__"
    if isinstance(source, str) or not hasattr(source, kind):
        hint = "; declare it `async def`" if hasattr(source, "__aiter__") else ""
        raise InvalidValue(
            f"{handler.name} must yield its chunks, but returned {type(source).__name__}{hint}"
        )
    return getattr(source, kind)()


async def _raise_at_yield(generator: Any, error: BaseException) -> None:
    """Puts the yield in the traceback. The attempt ends even if the generator catches it."""
    try:
        if inspect.isasyncgen(generator):
            await generator.athrow(error)
        elif inspect.isgenerator(generator):
            generator.throw(error)
    except (StopIteration, StopAsyncIteration):
        pass


async def _settle(value: Any, handler: Handler) -> Any:
    """An `async def` may hide behind a plain decorator, or finish a `def` stream."""
    if not inspect.iscoroutine(value):
        return value
    return await value if handler.is_async else asyncio.run(value)
