"""What one beat with two keys of progress costs a handler, the loop and the dict included."""

from functools import partial

from benchmarks.model import Benchmark, Figure

FIGURES = (
    Figure("cost", "µs", limit=1, times={"temporal": 50, "plain-sql": 300}),
    Figure("growth", "MB", "memory growth", limit=1, compared=False),
)


async def cost(contestant, scale, *, style):
    measured = await contestant.beats(style, seconds=0.7 * scale)
    return {figure.key: measured[figure.key] for figure in FIGURES if figure.key in measured}


BENCHMARKS = [
    Benchmark(
        f"beat-{style}", title, partial(cost, style=style), FIGURES, ("temporal", "plain-sql")
    )
    for style, title in {
        "sync": "`beat()` in a `def`",
        "async": "`beat()` in an `async def`",
        "bound": "`bind().beat()` in a thread",
    }.items()
]
