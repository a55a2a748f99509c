"""The demo's handler."""

import hashlib
import os
import threading
import time
from pathlib import Path
from typing import Any

from queuety import Heartbeat, Queuety

app = Queuety()


def chain(digest: str, file: str) -> str:
    return hashlib.sha256(digest.encode() + Path(file).read_bytes()).hexdigest()


@app.handler
def hash_files(state: dict[str, Any]) -> dict[str, Any]:
    files = state["files"]
    earlier = Heartbeat.last_progress()
    start, digest = earlier.get("processed", 0), earlier.get("digest", "")
    for i in range(start, len(files)):
        if i == state.get("hang_at") and not earlier:
            threading.Event().wait()  # as on a socket that never answers
        digest = chain(digest, files[i])
        time.sleep(state["pause"])  # slow enough to watch
        progress = {"processed": i + 1, "total": len(files), "digest": digest}
        Heartbeat.beat(progress | {"pid": os.getpid()})
    return {"digest": digest, "started_at_file": start}
