"""Handlers that pass odd values, each by its name in a table."""

import asyncio
import dataclasses
import datetime
import decimal
import functools
import uuid

from queuety import Heartbeat, InvalidValue, Queuety
from tests.support import jobs

APP = f"{__name__}:app"

app = Queuety()
app.handler(jobs.echo)
app.handler(jobs.gated)


@dataclasses.dataclass
class Point:
    x: int
    y: float


def nested(levels):
    return functools.reduce(lambda inner, _: {"k": inner}, range(levels), 0)


def cycle():
    loop = []
    loop += [loop, loop]
    return loop


UNSTORABLE = {
    "NUL": "a\0b",
    "NUL in a key": {"a\0b": 1},
    "surrogate": "a\ud800b",
    "NaN": float("nan"),
    "infinity": [float("-inf")],
    "int key": {1: "one"},
    "object": object(),
    "bytes": b"bytes",
    "cycle": cycle(),
}
AWKWARD = {
    "escapes": "\\u0000 \\ \" ' $1 %s \n \r \t \x01 \u2028 \ufeff \U0001f600",
    "numbers": [0, -1, 2**63 - 1, -(2**63), 2**70 + 1, 0.1, 1e30, 1e-300, 5e-324],
    "": {"": [None, True, [], {}]},
}
TYPED = {
    "when": datetime.datetime(2030, 1, 2, 3, 4, 5, tzinfo=datetime.UTC),
    "id": uuid.UUID(int=1),
    "price": decimal.Decimal("19.90"),
    "point": Point(1, 2.5),
}


def value_for(state):
    if "bytes" in state:
        return "x" * state["bytes"]
    if "levels" in state:
        return nested(state["levels"])
    return {**UNSTORABLE, "awkward": AWKWARD, "typed": TYPED}[state["value"]]


@app.handler
def as_progress(state):
    try:
        Heartbeat.beat({"field": value_for(state)})
    except InvalidValue as refusal:
        return str(refusal)
    return None


@app.handler(max_attempts=1)
def as_result(state):
    return {"field": value_for(state)}


@app.handler(max_attempts=1)
def as_chunk(state):
    yield "good"
    yield value_for(state)


@app.handler
def as_payload(state):
    """Dispatches from inside the pod, through the sidecar."""
    try:
        return app.dispatch("nobody", {"field": value_for(state)})
    except InvalidValue as refusal:
        return str(refusal)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")


def _raise(state):
    odd = {
        "unprintable": Unprintable(),
        "SystemExit": SystemExit(0),
        "KeyboardInterrupt": KeyboardInterrupt(),
        "StopIteration": StopIteration(),
        "GeneratorExit": GeneratorExit(),
        "CancelledError": asyncio.CancelledError(),
    }
    raise odd.get(state.get("value")) or RuntimeError(value_for(state))


@app.handler(max_attempts=1)
def as_exception(state):
    _raise(state)


@app.handler(max_attempts=1)
async def as_async_exception(state):
    _raise(state)


@app.handler
def grows_the_state(state):
    return {f"part {len(state)}": "x" * 9_000_000}
