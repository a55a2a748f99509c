"""Restarts the sidecar inside its container, which Kubernetes does not do in a terminating pod.

It is a script that imports only the standard library's smallest parts, so it takes little memory.
"""

import os
import select
import signal
import sys
import time

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
SHORTEST_LIFE = 0.5


def supervise(*, private: bool) -> int:
    # Blocked signals are taken one at a time below, so none can fall between a spawn and its pid.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, {*STOP_SIGNALS, signal.SIGCHLD})
    command = [sys.executable, "-P", "-m", "queuety_sidecar", str(os.getpid())]
    stopping = False
    while True:
        born = time.monotonic()
        child = os.posix_spawn(sys.executable, command, os.environ)
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != child:
            if not ended[0] and signal.sigwait({*STOP_SIGNALS, signal.SIGCHLD}) in STOP_SIGNALS:
                stopping = True
                os.kill(child, signal.SIGTERM)
        code = os.waitstatus_to_exitcode(ended[1])
        if code == os.EX_CONFIG:
            return 1
        if stopping or (private and select.select([sys.stdin], [], [], 0)[0]):
            return 0
        print(f"the sidecar ended with status {code}; starting it again", file=sys.stderr)
        time.sleep(max(0, born + SHORTEST_LIFE - time.monotonic()))


if __name__ == "__main__":
    sys.exit(supervise(private="--private" in sys.argv))
