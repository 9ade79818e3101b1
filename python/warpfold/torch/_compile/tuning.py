"""Tunes a graph's kernels as one workload, into the ordinary log."""

import hashlib
import json
import re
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


def write_workload(problems: list[tuple[Problem, int]], folder: Path) -> Path:
    """Writes `workload.toml`, and the operator files that it names."""
    files: dict[str, str] = {}
    for problem, _ in problems:
        digest = hashlib.sha256(problem.source.encode()).hexdigest()[:8]
        files[problem.source] = f"{re.sub('[^0-9A-Za-z]', '_', problem.name)}-{digest}.toml"
    for source, file in files.items():
        (folder / file).write_text(source, encoding="utf-8")
    entries = (f"  {_entry(p, count, files[p.source])},\n" for p, count in problems)
    workload = folder / "workload.toml"
    workload.write_text(f"workloads = [\n{''.join(entries)}]\n", encoding="utf-8")
    return workload


def tune_problems(
    problems: list[tuple[Problem, int]], seconds: float, db: Path, progress: Progress
) -> None:
    device = problems[0][0].device
    with tempfile.TemporaryDirectory(prefix="warpfold-") as folder:
        tune(
            workload=write_workload(problems, Path(folder)),
            seconds=seconds,
            db=db,
            target=device.target,
            device=device.model or None,
            progress=progress,
        )
