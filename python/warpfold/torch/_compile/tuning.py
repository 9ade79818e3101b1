"""Tunes a graph's kernels as one workload, into the ordinary log."""

import json
import tempfile
from pathlib import Path

from warpfold._command import Progress
from warpfold._tuning import tune
from warpfold.torch._problems import Problem


def _joined(numbers: tuple[int, ...]) -> str:
    return ",".join(map(str, numbers))


def _table(pairs: dict[str, object]) -> str:
    """As inline TOML, which spells strings, integers and lists as JSON does."""
    items = (
        f"{json.dumps(key)} = {_table(value) if isinstance(value, dict) else json.dumps(value)}"
        for key, value in pairs.items()
    )
    return f"{{ {', '.join(items)} }}"


def _entry(problem: Problem, count: int, file: str) -> str:
    present = {name: layout for name, layout in problem.layouts if layout}
    entry = {
        "op": file,
        "count": count,
        "dtype": problem.dtype,
        "layout": {
            name: f"{dtype}:{_joined(shape)}:{_joined(strides)}:{alignment}"
            for name, (dtype, shape, strides, alignment) in present.items()
        },
        "dims": dict(problem.dims),
        "dynamic": list(problem.dynamic),
        "without": [name for name, _ in problem.layouts if name not in present],
        "axis": None if problem.axes is None else list(problem.axes) or "all",
    }
    return _table({key: value for key, value in entry.items() if value})


def tune_problems(
    problems: list[tuple[Problem, int]], seconds: float, db: Path, progress: Progress
) -> None:
    if not problems:
        return
    device = problems[0][0].device
    with tempfile.TemporaryDirectory(prefix="warpfold-") as name:
        folder = Path(name)
        files = {problem.source: "" for problem, _ in problems}
        for number, source in enumerate(files):
            files[source] = f"{number}.toml"
            (folder / files[source]).write_text(source, encoding="utf-8")
        entries = (_entry(problem, count, files[problem.source]) for problem, count in problems)
        workload = folder / "workload.toml"
        workload.write_text("workloads = [\n" + ",\n".join(entries) + "\n]\n", encoding="utf-8")
        tune(
            workload=workload,
            seconds=seconds,
            db=db,
            target=device.target,
            device=device.model or None,
            progress=progress,
        )
