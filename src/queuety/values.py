"""Encodes users' values as JSON that PostgreSQL stores faithfully, or refuses them by key."""

import dataclasses
import itertools
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from queuety.errors import InvalidValue

MIB = 1 << 20
MAX_VALUE_BYTES = 16 * MIB
MAX_PROGRESS_BYTES = MIB
MAX_DEPTH = 200
MAX_TEXT_LENGTH = 32_000

_BACKSLASH, _BRACE, _PLUS = b"\\{+"
_LARGE_FLOAT = re.compile(rb"e\+\d+[],}]|e\+\d+$")
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1
_FILLER = bytes(set(range(256)) - set(b'[]{}"'))


def encode(value: object, what: str) -> bytes:
    try:
        data = orjson.dumps(value, _convert)
    except TypeError:
        data = _encode_slowly(value, what)
    return _vet(value, data, what, MAX_VALUE_BYTES, nan_is_null=False)


def encode_object(value: object, what: str) -> bytes:
    data = encode(value, what)
    if data[0] != _BRACE:
        raise InvalidValue(f"{what} must be a dict, not {type(value).__name__}")
    return data


def encode_progress(progress: object) -> bytes:
    """Like `encode_object`, but NaN becomes null: a diverging loss must not fail its job."""
    try:
        data = orjson.dumps(progress, _convert)
    except TypeError:
        data = _encode_slowly(progress, "progress")
    # Short, with no escape and no exponent: there is nothing to vet.
    if len(data) > 2 * MAX_DEPTH or _BACKSLASH in data or _PLUS in data:
        data = _vet(progress, data, "progress", MAX_PROGRESS_BYTES, nan_is_null=True)
    if data[0] != _BRACE:
        raise InvalidValue(f"progress must be a dict, not {type(progress).__name__}")
    return data


def check_chunk(chunk: object, index: int) -> None:
    if not isinstance(chunk, str):
        raise InvalidValue(f"chunk {index} must be a str, not {type(chunk).__name__}")
    if "\0" in chunk or not chunk.isascii() or len(chunk) > MIB:
        encode(chunk, f"chunk {index}")


def storable_text(text: str) -> str:
    """Makes a message or traceback storable. Failing a job must never fail."""
    if len(text) > MAX_TEXT_LENGTH:
        half = MAX_TEXT_LENGTH // 2
        text = f"{text[:half]}\n[{len(text) - MAX_TEXT_LENGTH} characters cut]\n{text[-half:]}"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _convert(value: Any) -> object:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # NumPy's scalars
        return value.item()
    if isinstance(value, float):
        return float(value)
    if isinstance(value, numbers.Number) and not isinstance(value, numbers.Complex):  # Decimal
        return str(value)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError


def _vet(value: object, data: bytes, what: str, limit: int, *, nan_is_null: bool) -> bytes:
    """Finds what the encoder lets through. The bytes tell whether a walk is needed at all."""
    if len(data) <= limit and _PLUS in data and _LARGE_FLOAT.search(data):
        data = _encode_slowly(value, what)
    if len(data) > limit + 2:  # a str of exactly the limit gains two quotes
        raise InvalidValue(
            f"{what} is {len(data):,} bytes as JSON; the limit is {limit // MIB} MiB. "
            "Store it elsewhere and pass a reference"
        )
    suspicious = (
        (_BACKSLASH in data and data.find(b"\\u0000") >= 0)
        or (not nan_is_null and data.find(b"null") >= 0 and not _survives(value, data))
        or too_deep(data)
    )
    if suspicious and (fault := next(_faults(value, what, 1, nan_is_null), None)):
        raise InvalidValue(fault)
    return data


def _survives(value: object, data: bytes) -> bool:
    return bool(orjson.loads(data) == value)


def too_deep(data: bytes) -> bool:
    """Whether this JSON nests past the limit. It is not parsed, which would take much memory."""
    if len(data) <= 2 * MAX_DEPTH or data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return False
    skeleton = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _FILLER)
    outside_strings = b"".join(skeleton.replace(b'""', b"").split(b'"')[::2])
    return max(itertools.accumulate(memoryview(outside_strings).cast("b")), default=0) > MAX_DEPTH


def _encode_slowly(value: object, what: str) -> bytes:
    if fault := next(_faults(value, what, 1, nan_is_null=True), None):
        raise InvalidValue(fault)
    try:
        return orjson.dumps(_spell_out(value), _convert)
    except (TypeError, ValueError) as error:
        raise InvalidValue(f"{what} cannot be stored: {error}") from None


def _spell_out(value: Any) -> object:
    """Writes large numbers in full: the encoder stops at 64 bits, and jsonb would give 1e30 back
    as an int."""
    value = _unpacked(value)
    if isinstance(value, Mapping):
        return {key: _spell_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_out(item) for item in value]
    if isinstance(value, int | float) and 1e16 <= abs(value) < math.inf:
        return orjson.Fragment(f"{value:.1f}" if isinstance(value, float) else f"{value:d}")
    return value


def _unpacked(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def _faults(value: Any, path: str, depth: int, nan_is_null: bool) -> Iterator[str]:
    value = _unpacked(value)
    if isinstance(value, Mapping | list | tuple):
        if depth > MAX_DEPTH:
            yield f"{path[:60]}... is nested deeper than {MAX_DEPTH} levels, or contains itself"
            return
        keyed = isinstance(value, Mapping)
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if keyed and type(key) is not str:
                yield f"{path} has the key {key!r:.60}; keys must be str, not {type(key).__name__}"
            elif keyed and (flaw := _flaw(str(key))):
                yield f"the key {key!r:.60} of {path} {flaw}"
            if item is not None:
                yield from _faults(item, f"{path}[{key!r:.60}]", depth + 1, nan_is_null)
    elif isinstance(value, str):
        if flaw := _flaw(value):
            yield f"{path} {flaw}"
    elif isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        if not nan_is_null and not math.isfinite(value):
            yield f"{path} is {value}, which JSON cannot hold"
    elif not isinstance(value, int):
        try:
            orjson.dumps(value, _convert)
        except TypeError:
            yield f"{path} cannot be stored as JSON: it is {type(value).__name__}"


def _flaw(text: str) -> str | None:
    if "\0" in text:
        return "contains a NUL character, which PostgreSQL cannot store"
    try:
        text.encode()
    except UnicodeEncodeError:
        return "contains a lone surrogate, which is not valid Unicode"
    return None
