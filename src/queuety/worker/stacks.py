"""Where a silent handler stands."""

import asyncio
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

HEADING = "The handler's stack (most recent call last):\n"


def of_thread(ident: int) -> str:
    frame = sys._current_frames().get(ident)
    return HEADING + "".join(traceback.format_stack(frame)) if frame else ""


def of_task(task: asyncio.Task[Any]) -> str:
    frames = [(frame, frame.f_lineno) for frame in _awaited(task.get_coro())]
    return HEADING + "".join(traceback.StackSummary.extract(frames).format())


def _awaited(awaitable: Any) -> Iterator[FrameType]:
    while frame := getattr(awaitable, "cr_frame", None) or getattr(awaitable, "ag_frame", None):
        yield frame
        awaitable = getattr(awaitable, "cr_await", None) or getattr(awaitable, "ag_await", None)
        # What `__anext__` returns hides its generator, which the caller keeps in a local.
        if type(awaitable).__name__ == "async_generator_asend":
            awaitable = frame.f_locals.get("generator")
