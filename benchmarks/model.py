"""What a benchmark is."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

OURS = "queuety"

Measurements = Mapping[str, float | list[float]]


@dataclass(frozen=True)
class Figure:
    key: str
    unit: str
    label: str = ""  # for all but a benchmark's main figure
    limit: float | None = None  # the worst value that Queuety may have
    times: Mapping[str, float] = field(default_factory=dict)  # how much better than each peer
    higher_is_better: bool = False
    compared: bool = True  # whether it is shown beside the peers


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str
    # Takes a contestant on a fresh database, and a factor for its sizes and durations.
    measure: Callable[..., Awaitable[Measurements]]
    figures: tuple[Figure, ...]
    peers: tuple[str, ...] = ()
    once: bool = False  # it is slow to set up, so one trial takes several samples
    database_latency: float = 0  # seconds added to each round trip


def rate(unit: str, **attributes) -> Figure:
    return Figure("rate", unit, higher_is_better=True, **attributes)


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def expect(what: str, found: object, wanted: object) -> None:
    """A figure counts only if the work behind it was done."""
    if found != wanted:
        raise AssertionError(f"{what}: expected {wanted!r}, found {found!r}")
