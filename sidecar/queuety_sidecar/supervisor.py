"""Restarts the sidecar inside its container, which Kubernetes does not do in a terminating pod.

It imports next to nothing, and its child imports the rest after the fork.
"""

import contextlib
import os
import select
import signal
import sys
import time
import traceback

from queuety.errors import ConfigurationError
from queuety.processes import describe_exit, die_with_parent
from queuety_sidecar.settings import Settings

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
SHORTEST_LIFE = 0.5


def supervise(settings: Settings) -> int:
    # Blocked signals are taken one at a time below, so none can fall between a fork and its pid.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, {*STOP_SIGNALS, signal.SIGCHLD})
    stopping = False
    while True:
        born, parent = time.monotonic(), os.getpid()
        if (child := os.fork()) == 0:
            os._exit(_run_child(settings, parent))
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if signal.sigwait({*STOP_SIGNALS, signal.SIGCHLD}) in STOP_SIGNALS:
                stopping = True
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGTERM)
        code = os.waitstatus_to_exitcode(ended[1])
        if code == os.EX_CONFIG:
            return 1
        if stopping or (settings.private and (code == 0 or _stdin_closed())):
            return 0
        print(f"the sidecar {describe_exit(code)}; starting it again", file=sys.stderr, flush=True)
        time.sleep(max(0, born + SHORTEST_LIFE - time.monotonic()))


def _stdin_closed() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def _run_child(settings: Settings, parent: int) -> int:
    try:
        die_with_parent(parent)
        from queuety_sidecar import server

        server.run(settings)
    except ConfigurationError as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        return os.EX_CONFIG
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
