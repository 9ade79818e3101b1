"""The table and the plot of the step `fallbacks`."""

import math
from pathlib import Path

from job import Record
from markdown_table import mean, table, times

Point = list[float]  # The rows, the width, our time and PyTorch's.
SHORTEST_US = 20  # Below it, the time is mostly that of a call from Python.
MOST_SLOWDOWN = 1.2


def line(name: str, points: list[Point], wrong: int) -> list[str]:
    long = [point for point in points if point[2] > SHORTEST_US]
    slow = [point for point in long if point[2] > MOST_SLOWDOWN * point[3]]
    worst = min(long, key=lambda point: point[3] / point[2], default=None)
    return [
        name,
        times(mean(theirs / ours for _, _, ours, theirs in points)),
        times(
            mean(theirs / ours for _, _, ours, theirs in points if max(ours, theirs) > SHORTEST_US)
        ),
        f"{len(slow)} of {len(points)}" + (f"; {wrong} WRONG" if wrong else ""),
        f"{worst[3] / worst[2]:.2f} at {worst[0]}x{worst[1]}" if worst else "-",
    ]


def section(rows: dict[str, Record]) -> list[str]:
    every = [point for row in rows.values() for point in row["points"]]
    lines = [line(name, row["points"], len(row["wrong"])) for name, row in rows.items()]
    lines.append(line("All", every, sum(len(row["wrong"]) for row in rows.values())))
    header = ["Operator", "Geometric mean", f"Over {SHORTEST_US} µs", "Slow points", "Worst"]
    return [
        "## Fallbacks\n",
        f"PyTorch's time over ours. A point is slow if we take over {SHORTEST_US} µs, and over"
        f" {MOST_SLOWDOWN} times PyTorch's time.\n",
        *table(header, lines),
    ]


def plot(rows: dict[str, Record], file: Path) -> None:
    from matplotlib.figure import Figure

    columns = min(len(rows), 8)
    height = math.ceil(len(rows) / columns)
    figure = Figure(figsize=(2 + 1.6 * columns, 1 + 1.2 * height), layout="constrained")
    grid = figure.subplots(height, columns, sharex=True, sharey=True, squeeze=False)
    for axes in grid.flat[len(rows) :]:
        axes.remove()
    for axes, (name, row) in zip(grid.flat, rows.items(), strict=False):
        for count in sorted({point[0] for point in row["points"]}):
            own = [(n, theirs / ours) for m, n, ours, theirs in row["points"] if m == count]
            axes.plot(*zip(*own, strict=True), linewidth=0.8, label=f"{count} rows")
        axes.axhline(1, color="black", linewidth=0.5)
        axes.set(xscale="log", yscale="log", ylim=(0.2, 20))
        axes.set_title(name, fontsize=8)
    figure.supxlabel("Width")
    figure.supylabel("PyTorch's time over warpfold's")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(file, dpi=80)
