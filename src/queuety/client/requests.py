"""Validates a caller's arguments and encodes them for the store's routines."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from queuety import options, traces, values
from queuety.errors import InvalidValue

MAX_BATCH_BYTES = 256 * values.MIB
SLICE = 50

Spec = dict[str, Any]


def spec(handler: str, config: Mapping[str, Any], given: Mapping[str, Any]) -> Spec:
    """Where a job waits is settled now. The handler's other settings apply at each claim."""
    job = {key: config[key] for key in ("queue", "priority") if key in config}
    job |= given
    overrides = {key: job.pop(key) for key in ("backoff", "stale_timeout", "timeout") if key in job}
    return {**job, "handler": handler} | ({"options": overrides} if overrides else {})


def _traced(job: Spec) -> Spec:
    trace = traces.current()
    return {**job, "options": {**job.get("options", {}), "trace": trace}} if trace else job


def dispatch(job: Spec, payload: object) -> bytes:
    return b'{"spec":%b,"payload":%b}' % (orjson.dumps(_traced(job)), _payload(payload, "payload"))


def dispatch_many(job: Spec, payloads: Iterable[object]) -> bytes:
    if isinstance(payloads, Mapping | str) or not isinstance(payloads, Iterable):
        raise InvalidValue(f"payloads must be a list of dicts, not {type(payloads).__name__}")
    parts, size = [orjson.dumps(_traced(job))], 0
    remaining = iter(payloads)
    for first in itertools.count(0, SLICE):
        if not (some := list(itertools.islice(remaining, SLICE))):
            break
        for part in _payloads(some, first):
            parts.append(part)
            size += len(part)
            if size > MAX_BATCH_BYTES:
                raise InvalidValue("payloads pass the limit of 256 MiB for one call")
    return b"[%b]" % b",".join(parts)


def _payloads(some: list[object], first: int) -> Iterable[bytes]:
    """What passes as one list passes one by one, and takes a fifth of the time."""
    if set(map(type, some)) == {dict}:
        with contextlib.suppress(InvalidValue):
            return [values.encode(some, "payloads")[1:-1]]
    return (_payload(one, f"payloads[{index}]") for index, one in enumerate(some, first))


def start_workflow(name: str, steps: Iterable[Spec], state: object) -> bytes:
    encoded = orjson.Fragment(_payload(state, "state"))
    return orjson.dumps({"name": name, "steps": list(map(_traced, steps)), "state": encoded})


def identifier(value: object) -> int:
    return options.integer("id", value, 1, 2**63 - 1)


def queue(name: object) -> bytes:
    return orjson.dumps(options.name("queue", name))


def _payload(payload: object, what: str) -> bytes:
    return b"{}" if payload is None else values.encode_object(payload, what)
