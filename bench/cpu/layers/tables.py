"""The groups of layers, with the peers and targets of each, and their results as Markdown."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from job import Record
from markdown_table import Cells, mean, table, time_of, times
from workloads import Workload

TITLES = {
    "warpfold": "warpfold",
    "default": "Its default",
    "eager": "PyTorch eager",
    "compile": "torch.compile",
    "onnxruntime": "ONNX Runtime",
    "ggml": "ggml",
    "floor": "Memory",
    "arithmetic": "Arithmetic",
}
RIVALS = ("eager", "compile", "onnxruntime", "ggml")
FLOORS = ("floor", "arithmetic")

Ratio = Callable[[Record], float | None]


def known_times(row: Record, peers: Iterable[str]) -> list[float]:
    return [time_us for peer in peers if (time_us := time_of(row, peer))]


def ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def gain(row: Record) -> float | None:
    return ratio(min(known_times(row, RIVALS), default=None), time_of(row, "warpfold"))


def gain_on_eager(row: Record) -> float | None:
    return ratio(time_of(row, "eager"), time_of(row, "warpfold"))


def over_floor(row: Record) -> float | None:
    return ratio(time_of(row, "warpfold"), max(known_times(row, FLOORS), default=None))


def share_of_tuned(row: Record) -> float | None:
    return ratio(time_of(row, "warpfold"), time_of(row, "default"))


RATIOS: dict[Ratio, str] = {
    gain: "Fastest peer / ours",
    gain_on_eager: "PyTorch eager / ours",
    over_floor: "Ours / floor",
    share_of_tuned: "Tuned / default",
}


@dataclass(frozen=True)
class Group:
    title: str
    absent: tuple[str, ...]  # The peers that have no such kernel, and the floors that do not hold.
    targets: dict[Ratio, str]

    @property
    def peers(self) -> list[str]:
        return [peer for peer in TITLES if peer not in self.absent]


GROUPS = {
    "small": Group("Linear, batch 1 to 8", (), {over_floor: "at most 1.25", gain: "none under 1"}),
    "large": Group("Linear, batch over 8", (), {gain: "at least 0.9"}),
    "float": Group("Quantised linear, float activations", ("ggml",), {gain: "at least 1.2"}),
    "int8": Group(
        "Quantised linear, int8 activations",
        ("eager", "compile", "arithmetic"),
        {gain: "at least 1.2"},
    ),
    "decode_attention": Group(
        "Decode attention",
        (),
        {
            gain_on_eager: "at least 2",
            gain: "at least 1.3, or the next",
            over_floor: "at most 1.3, or the last",
        },
    ),
    "transpose": Group(
        "Transpose", ("onnxruntime", "ggml", "arithmetic"), {over_floor: "at most 2"}
    ),
    "distances": Group(
        "Pairwise distances", ("onnxruntime", "ggml"), {gain_on_eager: "at least 2"}
    ),
}


def group_of(workload: Workload) -> str:
    if workload.weights:
        return "int8" if workload.rounds_activations else "float"
    if workload.op == "linear":
        return "small" if workload.shape[0] <= 8 else "large"
    return workload.op


def target_lines(group: Group, rows: list[Record]) -> Iterable[list[str]]:
    for figure, target in (group.targets | {share_of_tuned: "at least 0.8"}).items():
        values = [value for row in rows if (value := figure(row))]
        worst = (max if figure is over_floor else min)(values, default=None)
        counted = f"{len(values)} of {len(rows)}"
        yield [group.title, RATIOS[figure], counted, times(mean(values)), times(worst), target]


def section(rows: dict[str, Record]) -> list[str]:
    cells, targets, details = Cells(TITLES), list[list[str]](), list[str]()
    for key, group in GROUPS.items():
        own = {name: row for name, row in rows.items() if row["group"] == key}
        if not own:
            continue
        targets += target_lines(group, list(own.values()))
        figures = [f for f in RATIOS if f is not gain_on_eager or f in group.targets]
        header = ["Workload", *(TITLES[p] for p in group.peers), *(RATIOS[f] for f in figures)]
        body = [
            [
                name.replace("-", " "),
                *(cells.time(row, peer) for peer in group.peers),
                *(times(figure(row)) for figure in figures),
            ]
            for name, row in own.items()
        ]
        details += [f"### {group.title}\n", *table(header, body)]
    return [
        "## CPU layers\n",
        *table(["Layers", "Figure", "Rows", "Geometric mean", "Worst", "Target"], targets),
        "Cold times in µs: the median ± half the distance between the quartiles.",
        "The floor is the longer of Memory, which reads the bytes or for a transpose copies them,",
        "and Arithmetic. A `-` was not run.\n",
        *details,
        *cells.footnotes(),
    ]
