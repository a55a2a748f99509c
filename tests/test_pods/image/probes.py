"""The handlers that run in the tests' pods. A test steers a job by leaving it an order."""

import os
import socket
import time
from pathlib import Path

from queuety import Heartbeat, JobInterrupted, Queuety

app = Queuety()

ORDERS = Path("/dev/shm")  # writable in every pod, and lost with it
HERE = {"pod": socket.gethostname(), "version": os.environ["PROBES_VERSION"]}


@app.handler
def count(state):
    """Counts and beats until ordered otherwise. `starts` says where each attempt began."""
    last = Heartbeat.last_progress()
    n = last.get("n", 0)
    starts = [*last.get("starts", []), {**HERE, "pid": os.getpid(), "n": n}]
    try:
        while True:
            n += 1
            Heartbeat.beat({"n": n, "starts": starts})
            time.sleep(0.1)
            if ordered("finish"):
                return {"n": n, "starts": starts}
            if ordered("hang"):
                time.sleep(3600)
            if ordered("hog"):
                hog(state)
    except JobInterrupted as interruption:
        print(f"job {Heartbeat.current_job_id()} interrupted: {interruption.reason}")
        raise


@app.handler
def quick(state):
    time.sleep(state.get("seconds", 0))
    return HERE


@app.handler(backoff=18)
def fail_once(state):
    if not Heartbeat.last_progress():
        Heartbeat.beat({"failed": True})
        raise RuntimeError("the first attempt fails")


@app.handler
def hog(state):
    hoard = []
    while True:
        hoard.append(b"x" * 2**24)


if HERE["version"] != "1":
    app.handler(name="added_in_version_2")(quick)


def ordered(order):
    try:
        (ORDERS / f"{order}-{Heartbeat.current_job_id()}").unlink()
    except FileNotFoundError:
        return False
    return True
