"""JSON that people type or save."""

import json
from collections.abc import Iterator
from typing import IO, Any

from queuety import values
from queuety.errors import InvalidValue

_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


def parse(source: str, where: str) -> dict[str, Any]:
    try:
        # Unlike faster parsers it keeps a huge integer exact.
        value = json.loads(source.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise InvalidValue(
            f"{where} is not valid JSON: {error.msg} at character {error.pos + 1}"
        ) from None
    except (ValueError, RecursionError):
        raise InvalidValue(f"{where} is nested too deeply, or has an endless number") from None
    if not isinstance(value, dict):
        kind = _KINDS.get(type(value), "a number")
        raise InvalidValue(f"{where} must be a JSON object, not {kind}")
    return value


def lines(file: IO[str]) -> Iterator[dict[str, Any]]:
    """The payloads of a JSON Lines file. Blank lines do not count."""
    for number, line in enumerate(file, 1):
        if not line.isspace():
            payload = parse(line.rstrip("\n"), f"line {number}")
            values.encode_object(payload, f"line {number}: payload")
            yield payload
