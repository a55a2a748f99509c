"""A worker process's signals, which the children that handlers fork must not inherit."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable

STOP = {signal.SIGTERM, signal.SIGINT}

_forking = threading.local()


def on_stop(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    for number in STOP:
        loop.add_signal_handler(number, callback)
    # With the loop's handlers, a child would survive terminate() and drain its parent instead.
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_reset)


def _hold() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP)


def _release() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _reset() -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _release()
