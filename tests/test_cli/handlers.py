"""The shared handlers, and a few that only the commands' tests need."""

import subprocess
import sys
import time
from pathlib import Path

from queuety import Heartbeat
from tests.support.jobs import app, beat_until


@app.handler
def spell(state):
    yield from state["word"]


@app.handler
def paced(state):
    """Ten items a second by the clock, however busy the machine is."""
    start = time.monotonic()
    while not Path(state["gate"]).exists():
        Heartbeat.beat({"processed": int((time.monotonic() - start) * 10), "total": 999})
        time.sleep(0.02)


@app.handler
def shell(state):
    script = f'queuety() {{ "$0" -m queuety "$@"; }}; {state["script"]}'
    subprocess.run(["sh", "-c", script, sys.executable], env=Heartbeat.bind().environ(), check=True)


@app.handler
def hold(state):
    """It shows the environment that its children would get."""
    Heartbeat.beat({"attempt": Heartbeat.bind().environ()["QUEUETY_ATTEMPT"]})
    Heartbeat.flush()
    beat_until(state["gate"])
