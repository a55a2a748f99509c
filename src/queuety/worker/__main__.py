"""A worker process, as the supervisor starts it: NAME SUPERVISOR_PID STATUS_FD SETTINGS."""

import faulthandler
import os
import signal
import sys

import msgspec
import uvloop

from queuety import logs
from queuety.errors import QueuetyError
from queuety.handlers import Handler
from queuety.pod.context import WORKER_VARIABLE
from queuety.processes import die_with_parent
from queuety.worker.loading import load_app
from queuety.worker.runner import Runner
from queuety.worker.settings import READY, Settings

TIME_TO_EXIT = 5


def main(name: str, supervisor: str, status_fd: str, encoded_settings: str) -> int:
    die_with_parent(int(supervisor))
    faulthandler.enable()
    settings = msgspec.json.decode(encoded_settings, type=Settings)
    os.environ["QUEUETY_SOCKET"] = settings.socket
    os.set_inheritable(int(status_fd), False)
    with os.fdopen(int(status_fd), "w", errors="replace") as status:
        try:
            handlers = load_app(settings.app).handlers
        except QueuetyError as error:
            status.write(str(error)[-8000:])
            return os.EX_CONFIG
        status.write(READY)
    os.environ[WORKER_VARIABLE] = str(os.getpid())
    logs.configure()
    uvloop.run(_work(name, handlers, settings))
    return 0


async def _work(name: str, handlers: dict[str, Handler], settings: Settings) -> None:
    await Runner(name, handlers, settings).run()
    signal.alarm(TIME_TO_EXIT)  # threads and children that handlers left must not hold it up


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
