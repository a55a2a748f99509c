"""The settings of handlers and dispatches, and their validation."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypedDict

from queuety import values
from queuety.errors import InvalidValue

Seconds = float | timedelta

DEFAULT_QUEUE = "default"
DEFAULT_STALE_TIMEOUT = 600.0
DEFAULT_DRAIN_TIMEOUT = 3600.0
MIN_STALE_TIMEOUT = 0.5
MAX_SECONDS = 100 * 365 * 86400
MAX_NAME_LENGTH = 200


class StepOptions(TypedDict, total=False):
    queue: str
    priority: int
    max_attempts: int
    backoff: Seconds
    stale_timeout: Seconds
    timeout: Seconds | None


class HandlerConfig(StepOptions, total=False):
    name: str
    chunk_lag: Seconds
    resume: bool | None


class BatchOptions(StepOptions, total=False):
    delay: Seconds
    run_at: datetime


class DispatchOptions(BatchOptions, total=False):
    unique_key: str


ATTEMPT_KEYS = ("max_attempts", "backoff", "stale_timeout", "timeout")
"""The settings that a claim resolves: from the dispatch, else the handler, else the worker."""


def validate(options: Mapping[str, Any], allowed: Collection[str], where: str) -> dict[str, Any]:
    """Returns the options in their stored form. None means "not set"."""
    refuse_unknown(options, allowed, where)
    valid = {key: _CHECKS[key](key, value) for key, value in options.items() if value is not None}
    if "delay" in valid and "run_at" in valid:
        raise InvalidValue("give either delay or run_at, not both")
    return valid


def refuse_unknown(keys: Iterable[str], allowed: Collection[str], where: str) -> None:
    for key in keys:
        if key not in allowed:
            known = ", ".join(sorted(allowed))
            hint = suggestion(str(key), allowed)
            raise InvalidValue(f"unknown option {key!r} for {where}{hint} (known: {known})")


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def name(key: str, value: object, longest: int = MAX_NAME_LENGTH) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= longest:
        raise _wrong(key, f"a str of 1 to {longest} characters", value)
    if not value.isprintable():
        values.encode(value, key)
    return value


def seconds(key: str, value: object, least: float = 0) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise _wrong(key, "a number of seconds or a timedelta", value)
    if not least <= number <= MAX_SECONDS:
        raise _wrong(key, f"between {least:g} seconds and 100 years", value)
    return float(number)


def integer(key: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise _wrong(key, f"an int from {least} to {most}", value)
    return value


def _moment(key: str, value: object) -> str:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise _wrong(key, "a datetime with a time zone, such as datetime.now(UTC)", value)
    if not 1 < value.year < 9999:
        raise _wrong(key, "in the years 2 to 9998", value)
    return value.astimezone(UTC).isoformat()


def _flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _wrong(key, "True or False", value)
    return value


def _wrong(key: str, expected: str, value: object) -> InvalidValue:
    return InvalidValue(f"{key} must be {expected}, not {value!r:.80}")


_CHECKS: dict[str, Callable[[str, object], object]] = {
    "name": name,
    "queue": name,
    "unique_key": partial(name, longest=500),
    "priority": partial(integer, least=-(2**31)),
    "max_attempts": partial(integer, least=1),
    "backoff": seconds,
    "stale_timeout": partial(seconds, least=MIN_STALE_TIMEOUT),
    "timeout": partial(seconds, least=0.1),
    "chunk_lag": seconds,
    "delay": seconds,
    "run_at": _moment,
    "resume": _flag,
}
