"""Lets one coroutine serve both blocking and async callers.

Logic that waits takes a `Waiter`. With `ON_LOOP` it suspends like any coroutine. With `BLOCKING`
it never does, so `run_blocking` can drive it on a plain thread.
"""

import select
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Waiter(Protocol):
    async def result(self, future: Future[T], timeout: float | None = None) -> T:
        """Raises TimeoutError. However the wait ends, the future is cancelled if it can be."""

    async def ready(self, fd: int, timeout: float, *, writing: bool = False) -> bool:
        """Whether the descriptor became readable, or with `writing` also writable, in time."""

    async def sleep(self, seconds: float) -> None: ...


class _Blocking:
    async def result(self, future: Future[T], timeout: float | None = None) -> T:
        try:
            return future.result(timeout)
        finally:
            future.cancel()

    async def ready(self, fd: int, timeout: float, *, writing: bool = False) -> bool:
        poller = select.poll()
        poller.register(fd, select.POLLIN | (select.POLLOUT if writing else 0))
        return bool(poller.poll(max(timeout, 0) * 1000))

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class _OnLoop:
    # asyncio is imported where it is used, which keeps `import queuety` light.

    async def result(self, future: Future[T], timeout: float | None = None) -> T:
        import asyncio

        try:
            async with asyncio.timeout(timeout):
                return await asyncio.wrap_future(future)
        finally:
            future.cancel()

    async def ready(self, fd: int, timeout: float, *, writing: bool = False) -> bool:
        import asyncio

        loop = asyncio.get_running_loop()
        woken: asyncio.Future[bool] = loop.create_future()

        def wake(in_time: bool) -> None:
            if not woken.done():
                woken.set_result(in_time)

        alarm = loop.call_later(timeout, wake, False)
        loop.add_reader(fd, wake, True)
        if writing:
            loop.add_writer(fd, wake, True)
        try:
            # A loop that was blocked may fire the alarm although the answer is there.
            return await woken or await BLOCKING.ready(fd, 0, writing=writing)
        finally:
            alarm.cancel()
            loop.remove_reader(fd)
            if writing:
                loop.remove_writer(fd)

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


BLOCKING: Waiter = _Blocking()
ON_LOOP: Waiter = _OnLoop()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking call suspended")
