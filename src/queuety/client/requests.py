"""Validates a caller's arguments and encodes them for the store's routines."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from queuety import options, traces, values
from queuety.errors import InvalidValue

MAX_BATCH_BYTES = 256 * values.MIB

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
    for index, payload in enumerate(payloads):
        parts.append(_payload(payload, f"payloads[{index}]"))
        size += len(parts[-1])
        if size > MAX_BATCH_BYTES:
            raise InvalidValue(f"payloads pass the limit of 256 MiB for one call at index {index}")
    return b"[%b]" % b",".join(parts)


def start_workflow(name: str, steps: Iterable[Spec], state: object) -> bytes:
    encoded = orjson.Fragment(_payload(state, "state"))
    return orjson.dumps({"name": name, "steps": list(map(_traced, steps)), "state": encoded})


def identifier(value: object) -> int:
    return options.integer("id", value, 1, 2**63 - 1)


def queue(name: object) -> bytes:
    return orjson.dumps(options.name("queue", name))


def _payload(payload: object, what: str) -> bytes:
    return b"{}" if payload is None else values.encode_object(payload, what)
