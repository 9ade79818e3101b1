"""sweep.py COMMAND FOLDER RE: times the fallbacks of the built-ins that match, beside PyTorch."""

import importlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from fallbacks.cases import CASES, Case

ROWS = (1, 64, 4096)
WIDTHS = (*range(1, 301), 384, 511, 768, 1000, 1024, 2047, 4096)
LONGEST_OF_MANY_ROWS = 1024  # Past it, the cases of 4,096 rows would outgrow their pool.
ROUNDS = 3
SAMPLE_SECONDS = 1e-4


def first_of(results: Any) -> torch.Tensor:
    first: torch.Tensor = results[0] if isinstance(results, tuple) else results
    return first.float().flatten()


def agree(case: Case, ours: Any, theirs: Any) -> bool:
    result, truth = first_of(ours), first_of(theirs)
    floor = case.tolerance * (1 + truth[:4096].nan_to_num().abs().mean().item())
    return bool(torch.allclose(result, truth, case.tolerance, floor, equal_nan=True))


def seconds_of(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def time_point(operator: Callable[..., Any], case: Case) -> list[float] | None:
    """Our time and PyTorch's in microseconds, or None if the results differ."""
    calls: list[Callable[[], Any]] = [partial(operator, *case.inputs, **case.named), case.peer]
    if not agree(case, *(call() for call in calls)):
        return None
    counts = [int(SAMPLE_SECONDS / seconds_of(call, 1)) + 1 for call in calls]
    rounds = [list(map(seconds_of, calls, counts)) for _ in range(ROUNDS)]
    return [round(1e6 * min(side), 2) for side in zip(*rounds, strict=True)]


def sweep(command: str, name: str, scratch: Path) -> dict[str, Any]:
    bundle = scratch / f"{name}.bundle"
    export = [command, "export", "--op", name, "--target", "cpu", "--db", str(scratch / "none.db")]
    subprocess.run([*export, "-o", str(bundle)], check=True, capture_output=True)
    # By name, since this folder's types are checked without the package.
    operator = importlib.import_module("warpfold").load(bundle)[name]
    points, wrong = [], []
    for rows in ROWS:
        for width in WIDTHS:
            if rows == ROWS[-1] and width > LONGEST_OF_MANY_ROWS:
                break
            if times := time_point(operator, CASES[name](rows, width)):
                points.append([rows, width, *times])
            else:
                wrong.append([rows, width])
    setting = f"{torch.get_num_threads()} threads, torch {torch.__version__}."
    return {"points": points, "wrong": wrong, "setting": setting}


def main(command: str, folder: str, pattern: str) -> int:
    names = [name for name in CASES if re.search(pattern, name)]
    if not names:
        sys.exit(f"bench: --match: no name matches; there are {', '.join(CASES)}")
    file = Path(folder, "fallbacks.json")
    results = json.loads(file.read_text()) if file.exists() else {}
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            print(f"bench: fallbacks: {name}", file=sys.stderr)
            results[name] = sweep(command, name, Path(scratch))
            file.write_text(json.dumps(results))
    return int(any(results[name]["wrong"] for name in names))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
