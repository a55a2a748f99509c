"""The geometry of small plots, each a value a minute, in a box of WIDTH by HEIGHT."""

from collections.abc import Sequence

from queuety.store.overview import MINUTES

STEP = 4
WIDTH = MINUTES * STEP
HEIGHT = 48


def line(values: Sequence[int]) -> str:
    """The points of a polyline."""
    top = max(*values, 1)
    return " ".join(
        f"{minute * WIDTH / (MINUTES - 1):.1f},{HEIGHT - _height(value, top):.1f}"
        for minute, value in enumerate(values)
    )


def bars(lower: Sequence[int], upper: Sequence[int]) -> tuple[str, str]:
    """Two paths, the second stacked on the first."""
    top = max(*map(sum, zip(lower, upper, strict=True)), 1)

    def path(values: Sequence[int], floors: Sequence[int]) -> str:
        return "".join(
            f"M{minute * STEP} {HEIGHT - _height(floor, top):.1f}"
            f"h{STEP - 1}v-{_height(value, top):.1f}h-{STEP - 1}z"
            for minute, (value, floor) in enumerate(zip(values, floors, strict=True))
            if value
        )

    return path(lower, [0] * MINUTES), path(upper, lower)


def _height(value: int, top: int) -> float:
    """One job among thousands still shows."""
    return max(1, value / top * (HEIGHT - 2)) if value > 0 else 0
