"""One bar for each comparison that has a target, against the best peer in it."""

from matplotlib.figure import Figure

from benchmarks.report import number

HOLDS, MISSES = "#2a7f62", "#c8553d"


def draw(rows, path):
    closest = {}
    for row in rows:
        if row.ratio and row.figure.times.get(row.peer):
            rival = closest.setdefault(row.title, row)
            closest[row.title] = min(rival, row, key=lambda one: one.ratio)
    titles = [f"{title.replace('`', '')} ({row.peer})" for title, row in closest.items()]
    ratios = [row.ratio for row in closest.values()]
    targets = [row.figure.times[row.peer] for row in closest.values()]

    figure = Figure(figsize=(9, 1.2 + 0.3 * len(titles)), layout="constrained")
    axes = figure.subplots()
    colours = [HOLDS if r >= t else MISSES for r, t in zip(ratios, targets, strict=True)]
    axes.barh(titles, [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colours)
    axes.scatter(targets, titles, marker="|", s=200, color="black", zorder=3)
    for place, ratio in enumerate(ratios):
        axes.text(1.01, place, number(ratio), va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Times better than the best peer, on a log scale. A black mark is the target.")
    axes.set_ylim(len(titles) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
