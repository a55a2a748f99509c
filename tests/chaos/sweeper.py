"""An operator's detector without Kubernetes: FOLDER holds a file with each pod's verdict."""

import asyncio
import os
import sys
from pathlib import Path

from queuety import QueuetyError, logs
from queuety.store.session import Session
from queuety.store.sweep import Evidence, sweep

INTERVAL = 0.25


async def main(folder):
    session = Session(lambda: os.environ["QUEUETY_DATABASE_URL"])
    silent = []
    while True:
        evidence = [
            Evidence(sidecar=sidecar.id, seen_at=sidecar.seen_at, verdict=verdict)
            for sidecar in silent
            if (verdict := Path(folder, f"{sidecar.pod}.verdict").read_text())
        ]
        await asyncio.sleep(INTERVAL)  # after the look, so that evidence can be out of date
        try:
            silent = (await sweep(session, os.environ["QUEUETY_CLUSTER"], evidence)).silent
        except QueuetyError as error:
            print(error, flush=True)


if __name__ == "__main__":
    logs.configure()
    asyncio.run(main(sys.argv[1]))
