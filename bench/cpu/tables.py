"""Renders the results as Markdown, and the kernels' as a plot too."""

import json
import math
from pathlib import Path

import fallbacks.tables
import layers.tables
from job import Record
from markdown_table import Cells, mean, table, time_of, times, with_spread

TITLES = {
    "warpfold": "warpfold",
    "eager": "PyTorch eager",
    "compile": "torch.compile",
    "onnxruntime": "ONNX Runtime",
    "tvm": "TVM",
    "dgl": "DGL",
    "floor": "Floor",
}
RIVALS = [peer for peer in TITLES if peer not in ("warpfold", "floor")]
OUTPUTS = {"code_object": "gfx942 code object", "ptx": "sm_90 PTX", "cubin": "sm_90 cubin"}


def gain(row: Record) -> float | None:
    """The fastest peer's time over ours."""
    ours, theirs = time_of(row, "warpfold"), [t for p in RIVALS if (t := time_of(row, p))]
    return min(theirs) / ours if ours and theirs else None


def over_floor(row: Record) -> float | None:
    ours, floor = time_of(row, "warpfold"), time_of(row, "floor")
    return ours / floor if ours and floor else None


def short(name: str) -> str:
    return name.removesuffix("-f32").replace("-", " ")


def kernels_section(rows: dict[str, Record]) -> list[str]:
    cells = Cells(TITLES)
    body = [
        [
            short(name),
            *(cells.time(row, p) for p in TITLES),
            times(gain(row)),
            times(over_floor(row)),
        ]
        for name, row in rows.items()
    ]
    gains = [g for row in rows.values() if (g := gain(row))]
    dense = [r for row in rows.values() if not row["graph"] and (r := over_floor(row))]
    header = ["Workload", *TITLES.values(), "Fastest peer / ours", "Ours / floor"]
    summary = [
        [f"Fastest peer / ours, geometric mean of {len(gains)}", times(mean(gains)), "at least 2"],
        ["The least of those", times(min(gains, default=None)), "at least 1"],
        [f"Ours / floor, geometric mean of {len(dense)} dense", times(mean(dense)), "at most 1.5"],
    ]
    return [
        "## CPU kernels\n",
        "Cold times in µs, in f32: the median ± half the distance between the quartiles.",
        "A `-` was not run.\n",
        *table(header, body),
        *cells.footnotes(),
        *table(["Figure", "Measured", "Target"], summary),
        "![Each peer's time over warpfold's](performance.png)\n",
    ]


def compiling_section(rows: dict[str, Record]) -> list[str]:
    def line(output: str, row: Record) -> list[str]:
        ours, theirs = row["warpfold"], row["triton"]
        cells = [OUTPUTS[output]]
        for i in (0, 1):
            if i == len(ours):
                return [*cells, "-", "-", "-", "-"]
            cells += [with_spread(side[i]["rate"], side[i]["spread"]) for side in (ours, theirs)]
            cells.append(times(ours[i]["rate"] / theirs[i]["rate"]))
        return [*cells, times(ours[1]["rate"] / ours[0]["rate"])]

    header = ["To", "warpfold, 1 core", "Triton, 1 core", "Ratio"]
    header += ["warpfold, 2 cores", "Triton, 2 cores", "Ratio", "Our 2 cores / 1"]
    return [
        "## Compiling\n",
        "Softmax candidates a second. The targets are 5 times Triton's on one core, or 1.5 times",
        "to a cubin, and 1.8 times our own on two cores.\n",
        *table(header, (line(output, row) for output, row in rows.items())),
    ]


def tuning_section(rows: dict[str, Record]) -> list[str]:
    def line(name: str, row: Record) -> list[str]:
        if "lacks" in row:
            return [short(name), *["-"] * 6, row["lacks"].replace("|", "/")]
        ours, theirs = row["steps"][-1]["warpfold"], row["steps"][-1]["tvm"]
        share = ours["tuning_seconds"] / theirs["tuning_seconds"]
        cells = [short(name)]
        for side, trials in ((theirs, theirs["trials"]), (ours, ours["tune"]["measured"])):
            cells += [str(trials), f"{side['tuning_seconds']:.1f}"]
            cells.append(with_spread(side["time_us"], side["spread_us"]))
        return [*cells, f"{share:.3f}" if row["reached"] else "not reached"]

    header = ["Workload", "TVM's trials", "Wall, s", "Kernel, µs"]
    header += ["Our trials", "Wall, s", "Kernel, µs", "Our wall / TVM's"]
    return [
        "## Tuning\n",
        "The shortest `warpfold tune` that matches TVM's kernel. The target is 0.1 of its time.\n",
        *table(header, (line(name, row) for name, row in rows.items())),
    ]


def plot(rows: dict[str, Record], file: Path) -> None:
    from matplotlib.figure import Figure

    rows = {name: row for name, row in rows.items() if time_of(row, "warpfold")}
    figure = Figure(figsize=(9, 1.6 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", label="warpfold")
    ratios = [0.7, 2.5]
    for peer, marker in zip([*RIVALS, "floor"], "osD^v|", strict=True):
        points = [
            (time_us / row["peers"]["warpfold"]["time_us"], i)
            for i, row in enumerate(rows.values())
            if (time_us := time_of(row, peer))
        ]
        if points:
            style = {"color": "gray", "s": 160, "linewidths": 3} if peer == "floor" else {}
            axes.scatter(
                *zip(*points, strict=True),
                marker=marker,
                label=TITLES[peer],
                alpha=0.8,
                zorder=3,
                **style,
            )
            ratios += [ratio for ratio, _ in points]
    axes.set_xscale("log", base=2)
    powers = range(math.floor(math.log2(min(ratios))), math.ceil(math.log2(max(ratios))) + 1)
    axes.set_xticks([2**p for p in powers], [f"{2**p:g}" for p in powers])
    axes.set_yticks(range(len(rows)), [short(name) for name in rows])
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.set_xlabel("Time over warpfold's: further right is slower")
    axes.grid(color="0.9")
    figure.legend(
        loc="outside upper center", ncols=7, frameon=False, columnspacing=1, handletextpad=0.3
    )
    figure.savefig(file, dpi=110)


def render(folder: Path) -> str:
    """Writes performance.md and performance.png from whichever results the folder has."""
    sections = {
        "kernels": kernels_section,
        "layers": layers.tables.section,
        "fallbacks": fallbacks.tables.section,
        "compiling": compiling_section,
        "tuning": tuning_section,
    }
    lines: list[str] = []
    for name, section in sections.items():
        file = folder / f"{name}.json"
        if not file.exists():
            continue
        rows = json.loads(file.read_text())
        lines += section(rows)
        # Rows from several runs may differ in these, and then each is named.
        lines += [f"{setting}\n" for setting in dict.fromkeys(r["setting"] for r in rows.values())]
        if name == "kernels":
            plot(rows, folder / "performance.png")
        if name == "fallbacks":
            fallbacks.tables.plot(rows, folder / "fallbacks.png")
    text = "\n".join(lines)
    (folder / "performance.md").write_text(text)
    return text
