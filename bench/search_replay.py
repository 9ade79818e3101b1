#!/usr/bin/env python3
"""Replays a strategy on recorded spaces, and prints its mean fraction of the optimum.

A row with priors also gives the most that they cost on any one recording.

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
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any

ROOT = Path(__file__).resolve().parent.parent

# The budgets for each kind of prior. With 0, the strategy stops by itself.
BUDGETS = {
    "none": (10, 25, 50, 100, 200, 0),
    "related": (10, 25, 50, 100, 0),
    "shuffled": (50, 100),
}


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
    parser.add_argument("--priors", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--trials", nargs="+", type=int, help="in place of the usual budgets")
    args = parser.parse_args()
    spaces: list[Path] = sorted(args.spaces.glob("*/*.csv.gz"))
    if not spaces:
        parser.error(f"{args.spaces} has no KERNEL/NAME.csv.gz; give --spaces")
    kernels = sorted({space.parent.name for space in spaces})
    baseline = args.spaces / "kernel_tuner_baseline.csv"
    theirs = {
        k: kernel_tuner_scores(baseline, k) if baseline.exists() else {} for k in [None, *kernels]
    }

    def others(space: Path) -> list[Path]:
        return [other for other in spaces if other.parent == space.parent and other != space]

    @cache
    def replay(space: Path, trials: int, priors: tuple[Path, ...]) -> Any:
        command = [args.build / "warpfold", "replay", space, "--json"]
        command += ["--strategy", args.strategy, "--seeds", args.seeds]
        command += ["--trials", str(trials)] if trials else []
        command += [f"--prior={prior}" for prior in priors]
        return json.loads(subprocess.check_output(command))

    def print_row(kind: str, trials: int, as_prior: dict[Path, Path]) -> None:
        answers = {
            space: replay(space, trials, tuple(as_prior[o] for o in others(space) if o in as_prior))
            for space in spaces
        }
        fractions = {space: answer["fraction_of_optimum"] for space, answer in answers.items()}
        used = f"{mean(answer['trials'] for answer in answers.values()):.0f}"
        cells = [kind, used if trials else f"{used}, by itself"]
        for kernel, scores in theirs.items():
            ours = mean(f for space, f in fractions.items() if kernel in (None, space.parent.name))
            cells.append(f"{ours:.3f}" + (f" ({scores[trials]:.3f})" if trials in scores else ""))
        cost, worst = max(
            (replay(space, trials, ())["fraction_of_optimum"] - fraction, space)
            for space, fraction in fractions.items()
        )
        cells.append(f"{cost:.3f} on {worst.relative_to(args.spaces)}" if cost > 0 else "")
        print("|", " | ".join(cells), "|", flush=True)

    print(f"Over {args.seeds} seeds. In brackets: Kernel Tuner's best strategy, cold.\n")
    print("| Priors | Trials | All |", " | ".join(kernels), "| Worst cost |")
    print("|---|" + "---:|" * (len(kernels) + 3))
    with tempfile.TemporaryDirectory() as folder:
        for kind in args.priors:
            as_prior = {
                space: shuffle_times(space, Path(folder, f"{i}.csv"))
                if kind == "shuffled"
                else space
                for i, space in enumerate(spaces)
                if kind != "none"
            }
            for trials in args.trials or BUDGETS[kind]:
                print_row(kind, trials, as_prior)


if __name__ == "__main__":
    main()
