"""`queuety dev`."""

import hashlib
import os
import shlex
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from queuety.dev import stack


def serve(app: str, data: Path, settings: Mapping[str, Any]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not data.exists():
        data.mkdir(parents=True)
        (data / ".gitignore").write_text("*\n")
    # Short enough for a socket, and the same at every run, so that the DSN stays valid.
    digest = hashlib.sha256(os.fsencode(data.resolve())).hexdigest()[:12]
    socket_dir = Path(f"/tmp/queuety-dev-{os.geteuid()}-{digest}")
    environment = {
        f"QUEUETY_{name.upper()}": ",".join(value) if isinstance(value, list) else str(value)
        for name, value in settings.items()
        if value is not None
    }
    with (
        stack.database(data / "postgres", socket_dir) as dsn,
        stack.worker(app, dsn, environment) as worker,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: worker.send_signal(received))
        print(f"export QUEUETY_DATABASE_URL={shlex.quote(dsn)}", flush=True)
        code = worker.wait()
    shutil.rmtree(socket_dir)
    return code
