"""Reads a bar, a rate and the time left out of a job's progress."""

from collections import deque
from typing import Literal

from msgspec import Struct

from queuety.display import text
from queuety.store.history import Progress, Summary

RATE_WINDOW = 30.0
# Over less than this, a rate says more about when the beats were stored than about the work.
_SHORTEST_SPAN = 0.5
_SHORTEST_STALL = 10.0

Unit = Literal["items", "percent", "chunks"]


class Gauge(Struct, frozen=True):
    done: float
    total: float | None
    unit: Unit
    rate: float | None = None  # a second
    seconds_left: float | None = None
    stalled: bool = False  # it has stood still for so long that a rate would mislead

    @property
    def fraction(self) -> float | None:
        return None if self.total is None else min(1, self.done / self.total)

    @property
    def amount(self) -> str:
        if self.unit == "percent":
            return f"{text.number(self.done)}%"
        if self.total is not None:
            return f"{text.number(self.done)}/{text.number(self.total)}"
        return text.plural(int(self.done), self.unit.removesuffix("s"))

    @property
    def pace(self) -> str:
        if self.rate is None:
            return "stalled" if self.stalled else ""
        per, seconds = next(
            ((per, size) for per, size in (("s", 1), ("min", 60)) if self.rate * size >= 1),
            ("h", 3600),
        )
        return f"{text.number(self.rate * seconds)}{'%' if self.unit == 'percent' else ''}/{per}"

    @property
    def left(self) -> str:
        return "" if self.seconds_left is None else text.duration(self.seconds_left)


def measure(progress: Progress) -> Gauge | None:
    processed, total, percent, chunks = (
        _amount((progress or {}).get(key))
        for key in ("processed", "total", "percent", "streaming_chunks")
    )
    if processed is not None and total:
        return Gauge(processed, total, "items")
    if percent is not None:
        return Gauge(percent, 100, "percent")
    if chunks is not None:
        return Gauge(chunks, None, "chunks")
    return None if processed is None else Gauge(processed, None, "items")


class Meter:
    """Follows one attempt. Its rate starts as the attempt's average, and with more readings
    becomes that of the last RATE_WINDOW seconds."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque()  # seconds into the attempt, done

    def read(self, job: Summary) -> Gauge | None:
        now = measure(job.heartbeat_data)
        if now is None or not job.running or job.start_age is None or job.progress_age is None:
            return now
        samples, at = self._samples, job.start_age - job.progress_age
        if not samples:
            before = measure(job.resumed_from)
            resumed = before is not None and before.unit == now.unit and before.done <= now.done
            samples.append((0, before.done if before and resumed else 0))
        if now.done < samples[-1][1]:  # a new phase counts from its own start
            samples.clear()
        if not samples or now.done != samples[-1][1]:
            samples.append((at, now.done))
        while len(samples) > 2 and samples[1][0] < at - RATE_WINDOW:
            samples.popleft()

        (start, first), (end, last) = samples[0], samples[-1]
        idle = job.start_age - end
        if job.silence > 0.5 or idle > max(_SHORTEST_STALL, 2 * (end - start)):
            return Gauge(now.done, now.total, now.unit, stalled=True)
        if end - start < _SHORTEST_SPAN:
            return now
        rate = (last - first) / (end - start)
        left = None if now.total is None else max(0, now.total - now.done) / rate
        return Gauge(now.done, now.total, now.unit, rate, left)


def gauge(job: Summary) -> Gauge | None:
    return Meter().read(job)


def _amount(value: object) -> float | None:
    """Progress is the handler's own, so any key may hold anything."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e18:
        return None
    return round(value, 6)
