"""Makes a blocking method and its async twin from one description of a call."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Generic, ParamSpec, TypeVar

from queuety.client.engine import Engine
from queuety.waiting import BLOCKING, ON_LOOP, Waiter, run_blocking

P = ParamSpec("P")
T = TypeVar("T")


class Call(Generic[T]):
    """A routine and its request, for our own connections or for the caller's."""

    def __init__(
        self,
        engine: Callable[[], Engine],
        routine: str,
        request: bytes,
        parse: Callable[[bytes], T],
        connection: object = None,
    ) -> None:
        self._engine = engine
        self._arguments = (routine, request)
        self._parse = parse
        self._connection = connection

    async def perform(self, waiter: Waiter) -> T:
        if self._connection is None:
            return self._parse(await self._engine().call(*self._arguments, waiter))
        from queuety.store import foreign

        if waiter is BLOCKING:
            return self._parse(foreign.call(self._connection, *self._arguments))
        return self._parse(await foreign.acall(self._connection, *self._arguments))


def blocking(describe: Callable[P, Call[T]]) -> Callable[P, T]:
    @functools.wraps(describe)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(describe(*args, **kwargs).perform(BLOCKING))

    return method


def awaitable(describe: Callable[P, Call[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(describe)
    async def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return await describe(*args, **kwargs).perform(ON_LOOP)

    return method
