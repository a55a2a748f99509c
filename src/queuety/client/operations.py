"""Makes a blocking method and its async twin from one description of a call."""

import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

if TYPE_CHECKING:
    from queuety.client.engine import Engine

P = ParamSpec("P")
T = TypeVar("T")


class Call(Generic[T]):
    """A routine and its request, for our own connections or for the caller's."""

    def __init__(
        self,
        engine: Callable[[], "Engine"],
        routine: str,
        request: bytes,
        parse: Callable[[bytes], T],
        connection: object = None,
    ) -> None:
        self._engine = engine
        self._arguments = (routine, request)
        self._parse = parse
        self._connection = connection

    def run(self) -> T:
        if self._connection is None:
            return self._parse(block_on(self._engine().call(*self._arguments)))
        from queuety.store import foreign

        return self._parse(foreign.call(self._connection, *self._arguments))

    async def arun(self) -> T:
        if self._connection is None:
            return self._parse(await wait_on(self._engine().call(*self._arguments)))
        from queuety.store import foreign

        return self._parse(await foreign.acall(self._connection, *self._arguments))


def block_on(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


async def wait_on(future: Future[T]) -> T:
    import asyncio  # `import queuety` stays light without it

    return await asyncio.wrap_future(future)


def blocking(describe: Callable[P, Call[T]]) -> Callable[P, T]:
    @functools.wraps(describe)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return describe(*args, **kwargs).run()

    return method


def awaitable(describe: Callable[P, Call[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(describe)
    async def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return await describe(*args, **kwargs).arun()

    return method
