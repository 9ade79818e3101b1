#!/usr/bin/env python3
"""Replays a strategy on recorded GPU spaces, and prints its mean fraction of the optimum.

Run scripts/test first, which builds what this uses.
"""

import argparse
import csv
import gzip
import json
import random
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean

ROOT = Path(__file__).resolve().parent.parent


def kernel_tuner_scores(baseline: Path, kernel: str | None) -> dict[int, float]:
    """For each budget, the mean of the strategy that is best there, on one kernel or on all."""
    scores = defaultdict(list)
    with baseline.open() as file:
        for row in csv.DictReader(file):
            if kernel in (None, row["kernel"]):
                scores[int(row["budget"]), row["strategy"]].append(
                    float(row["fraction_of_optimum"])
                )
    best: dict[int, float] = {}
    for (budget, _), each in scores.items():
        best[budget] = max(best.get(budget, 0), mean(each))
    return best


def shuffle_times(space: Path, copy: Path) -> Path:
    with gzip.open(space, "rt") as file:
        header, *rows = csv.reader(file)
    outcomes = [row[-2:] for row in rows]
    random.Random(space.name).shuffle(outcomes)
    with copy.open("w", newline="") as file:
        shuffled = (row[:-2] + outcome for row, outcome in zip(rows, outcomes, strict=True))
        csv.writer(file).writerows([header, *shuffled])
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spaces", type=Path, default=ROOT.parent / "shared" / "spaces")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--strategy", default="model")
    parser.add_argument("--seeds", default="20")
    args = parser.parse_args()
    spaces: list[Path] = sorted(args.spaces.glob("*/*.csv.gz"))
    if not spaces:
        parser.error(f"{args.spaces} has no KERNEL/GPU.csv.gz; give --spaces")
    kernels = sorted({space.parent.name for space in spaces})
    baseline = args.spaces / "kernel_tuner_baseline.csv"
    theirs = {
        k: kernel_tuner_scores(baseline, k) if baseline.exists() else {} for k in [None, *kernels]
    }

    def others(space: Path) -> list[Path]:
        return [other for other in spaces if other.parent == space.parent and other != space]

    def print_row(start: str, trials: int | None, priors: Callable[[Path], list[Path]]) -> None:
        answers = {}
        for space in spaces:
            command = [args.build / "warpfold", "replay", space, "--json"]
            command += ["--strategy", args.strategy, "--seeds", args.seeds]
            command += ["--trials", str(trials)] if trials else []
            command += [f"--prior={prior}" for prior in priors(space)]
            answers[space] = json.loads(subprocess.check_output(command))
        cells = [start, f"{mean(answer['trials'] for answer in answers.values()):.0f}"]
        for kernel, scores in theirs.items():
            ours = mean(
                a["fraction_of_optimum"]
                for s, a in answers.items()
                if kernel in (None, s.parent.name)
            )
            cells.append(f"{ours:.3f}" + (f" ({scores[trials]:.3f})" if trials in scores else ""))
        print("|", " | ".join(cells), "|", flush=True)

    print(f"Over {args.seeds} seeds. In brackets: Kernel Tuner's best strategy, cold.\n")
    print("| Start | Trials | All |", " | ".join(kernels), "|")
    print("|---|" + "---:|" * (len(kernels) + 2))
    for trials in (10, 25, 50, 100, 200):
        print_row("cold", trials, lambda _: [])
    print_row("cold, no budget", None, lambda _: [])
    for trials in (10, 25):
        print_row("other GPUs", trials, others)
    with tempfile.TemporaryDirectory() as folder:
        copies = {s: shuffle_times(s, Path(folder, f"{i}.csv")) for i, s in enumerate(spaces)}
        print_row("other GPUs, shuffled", 100, lambda space: [copies[s] for s in others(space)])
    print(flush=True)
    subprocess.run([args.build / "bench" / "search_choice"], check=True)


if __name__ == "__main__":
    main()
