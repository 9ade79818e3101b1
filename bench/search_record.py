#!/usr/bin/env python3
"""Records parts of warpfold's own tiled and nested spaces on the CPU, for `replay`.

It needs an idle machine, and takes about 5 minutes on 2 cores. Run scripts/test first, which builds
what this uses.
"""

import argparse
import csv
import gzip
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# For each operator: the part of its space to record, and the flags of each problem.
SPACES = {
    "linear": (
        {"splits": [1], "prefetch": [8], "block_n": [1, 4, 16, 64], "unroll": [1, 4]},
        {
            "48x512x256": "--shape 48x512 --dims n=256",
            "12x512x768": "--shape 12x512 --dims n=768",
        },
    ),
    "linear_q4_0": (
        {"splits": [1], "prefetch": [8], "block_n": [1, 4, 32], "block_k": [0, 256, 512]},
        {"4x1024x512": "--shape 4x1024 --dims n=512"},
    ),
    "decode_attention": (
        {"splits": [1, 2, 4], "prefetch": [8]},
        {
            "1x16x64": "--shape 1x16x64 --dims h=4,t=1024",
            "2x8x128": "--shape 2x8x128 --dims h=2,t=384",
        },
    ),
}


def record(tune: list[str | Path], passes: int, out: Path) -> None:
    """Each pass has its own order. Noise only slows a kernel, so its least time counts."""
    times = defaultdict(list)
    for seed in range(1, passes + 1):
        with tempfile.TemporaryDirectory() as folder:
            flags = f"--target cpu --strategy random --seed {seed} --trials 100000 --cache warm"
            flags += " --db log.db --record pass.csv"
            subprocess.run([*tune, *flags.split()], cwd=folder, check=True)
            with Path(folder, "pass.csv").open() as file:
                header, *rows = csv.reader(file)
        for *config, time_ms, status in rows:
            if status != "correct":
                raise SystemExit(f"{out.name}: {config} has the status {status}")
            times[tuple(config)].append(float(time_ms))
    out.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(out, "wt", newline="") as packed:
        writer = csv.writer(packed, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([*key, f"{min(each):.4g}", "correct"] for key, each in times.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write OPERATOR/PROBLEM.csv.gz")
    parser.add_argument("--operators", nargs="+", choices=SPACES, default=list(SPACES))
    parser.add_argument("--passes", type=int, choices=range(1, 10), default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    for name in args.operators:
        knobs, problems = SPACES[name]
        with tempfile.TemporaryDirectory() as folder:
            operator = Path(folder, f"{name}.toml")
            lists = "".join(f"{knob} = {values}\n" for knob, values in knobs.items())
            formula = (ROOT / "configs" / "ops" / operator.name).read_text()
            operator.write_text(f"{formula}[space]\n{lists}")
            for problem, flags in problems.items():
                tune = [args.build.resolve() / "warpfold", "tune", operator, *flags.split()]
                record(tune, args.passes, args.folder / name / f"{problem}.csv.gz")


if __name__ == "__main__":
    main()
