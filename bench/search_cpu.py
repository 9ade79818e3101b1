#!/usr/bin/env python3
"""Holds the default schedule and a short search against an exhaustive one, on this CPU.

The winners are timed afresh, in turns. The exhaustive log is kept, so a second run resumes; delete
it after a change to the generated code. Run scripts/test first, which builds what this uses.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).resolve().parent.parent

# Operator, shape, element type and axis.
PROBLEMS = [
    ("variance", "256x1000", "f32", "1"),
    ("softmax", "4096x1024", "f32", "1"),
    ("softmax", "16384x37", "f32", "1"),
    ("softmax", "32x1000x49", "f32", "1"),
    ("log_softmax", "8x50257", "f32", "1"),
    ("layer_norm", "1024x768", "f32", "1"),
    ("rms_norm", "512x4096", "bf16", "1"),
    ("logsumexp", "2048x512", "f32", "0"),
    ("argmax", "1024x1000", "f32", "1"),
    ("variance", "1x1000000", "f64", "1"),
]


def compare(problem: tuple[str, ...], args: argparse.Namespace) -> tuple[float, float]:
    """Gives the speeds of the default and of the short searches, over the exhaustive winner's."""
    op, shape, dtype, axis = problem

    def config(verb: str, log: Path, *flags: str) -> str:
        command = [args.build / "warpfold", verb, op, "--shape", shape, "--dtype", dtype]
        command += ["--axis", axis, "--target", "cpu", "--db", log, "--json", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return ",".join(f"{k}={v}" for k, v in json.loads(done.stdout)["config"].items())

    configs = [config("tune", args.db, "--strategy", "exhaustive")]
    # Each has an empty log, so that it learns from no other search.
    with tempfile.TemporaryDirectory() as folder:
        configs.append(config("lookup", Path(folder, "absent.db")))
        for seed in map(str, range(args.seeds)):
            configs.append(
                config("tune", Path(folder, seed), "--trials", args.trials, "--seed", seed)
            )
    distinct = sorted(set(configs))
    printed = subprocess.check_output([args.build / "bench" / "search_retime", *problem, *distinct])
    times = dict(zip(distinct, map(float, printed.split()), strict=True))
    default, *searched = (times[configs[0]] / times[each] for each in configs[1:])
    return default, geometric_mean(searched)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument(
        "--db", type=Path, help="the exhaustive log; by default in the build folder"
    )
    parser.add_argument("--trials", default="30")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--problems", type=int, default=len(PROBLEMS), help="only the first so many"
    )
    args = parser.parse_args()
    args.db = args.db or args.build / "search_cpu.db"

    print(f"| Problem | Default | {args.trials} trials |\n|---|---:|---:|", flush=True)
    rows = []
    for problem in PROBLEMS[: args.problems]:
        rows.append(compare(problem, args))
        print("| {} {} {} axis {} | {:.3f} | {:.3f} |".format(*problem, *rows[-1]), flush=True)
    means = map(geometric_mean, zip(*rows, strict=True))
    print("| Geometric mean | {:.3f} | {:.3f} |".format(*means))


if __name__ == "__main__":
    main()
