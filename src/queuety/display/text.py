"""Numbers, times and users' values as text for people."""

import re
from datetime import UTC, datetime

import msgspec

# Control characters, and those that reorder the text around them. A line may end in CRLF.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t")


def as_json(value: object, indent: int = 0) -> str:
    """JSON that decodes to exactly `value`, and is safe to print."""
    data = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", data)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def duration(seconds: float) -> str:
    """Its two largest units, as in 3h 20m."""
    if seconds < 9.95:
        return f"{max(0, seconds):.1f}".removesuffix(".0") + "s"
    rest = round(seconds)
    parts: list[tuple[int, str]] = []
    for unit, size in _UNITS:
        if parts or rest >= size:
            parts.append((rest // size, unit))
            rest %= size
    return " ".join(f"{amount}{unit}" for amount, unit in parts[:2] if amount)


def ago(seconds: float | None) -> str:
    return "never" if seconds is None else f"{duration(seconds)} ago"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def number(value: float) -> str:
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
