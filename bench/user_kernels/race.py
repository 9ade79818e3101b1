"""Tunes one OpenCL kernel with Kernel Tuner for 200 trials, and with warpfold for a third as long.

It needs kernel_tuner, pyopencl and warpfold. Each run is added to --results, and one that is there
is not repeated. At the end Kernel Tuner times all the winners again, in turns.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import kernel_tuner
import numpy as np
import warpfold

SIZE = 256
TRIALS = 200
ROUNDS = 5
SECONDS_OVER = 2  # By about so much, a whole call outlasts its `seconds`.
SOURCE = Path(__file__).with_name("product.cl").read_text()
KNOBS = {
    "block_size_x": [1, 2, 4, 8, 16],
    "block_size_y": [1, 2, 4, 8, 16],
    "WIDTH": [2, 4, 8, 16],
    "ROWS": [1, 2, 4, 8, 16],
    "UNROLL": [1, 2, 4, 8],
}
A, B = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
ARGUMENTS = {"c": np.zeros_like(A), "a": A, "b": B, "n": np.int32(SIZE)}

Run = dict[str, Any]


def with_kernel_tuner(knobs: dict[str, list[int]], **options: object) -> Run:
    results, _ = kernel_tuner.tune_kernel(
        "product",
        SOURCE,
        (SIZE, SIZE),
        list(ARGUMENTS.values()),
        knobs,
        grid_div_x=["block_size_x", "WIDTH"],
        grid_div_y=["block_size_y", "ROWS"],
        answer=[A @ B, None, None, None],
        atol=1e-3,
        lang="OpenCL",
        quiet=True,
        **options,
    )
    best = min(
        (each for each in results if isinstance(each["time"], float)), key=lambda r: r["time"]
    )
    config = {knob: int(best[knob]) for knob in KNOBS}
    return {"config": config, "trials": len(results), "ms": statistics.median(best["times"])}


def with_warpfold(seconds: float, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        tuned = warpfold.tune_kernel(
            SOURCE,
            "product",
            ARGUMENTS,
            KNOBS,
            grid=["n // (block_size_x * WIDTH)", "n // (block_size_y * ROWS)"],
            block=["block_size_x", "block_size_y"],
            outputs="c",
            expected={"c": A @ B},
            seconds=seconds,
            seed=seed,
            cache="warm",
            db=Path(folder, "log.db"),
        )
    return {"config": tuned.config, "trials": len(tuned.trials)}


def median(runs: list[Run], tuner: str, key: str) -> float:
    return float(statistics.median(run[key] for run in runs if run["tuner"] == tuner))


def summarize(runs: list[Run]) -> None:
    rounds = [
        [with_kernel_tuner({k: [v] for k, v in run["config"].items()})["ms"] for run in runs]
        for _ in range(ROUNDS)
    ]
    for run, times in zip(runs, zip(*rounds, strict=True), strict=True):
        run["ms"] = min(times)
    for tuner in dict.fromkeys(run["tuner"] for run in runs):
        ms, seconds, trials = (median(runs, tuner, key) for key in ("ms", "seconds", "trials"))
        print(f"{tuner:20} {ms:.3f} ms after {seconds:.0f} s and {trials:.0f} trials")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--strategies", nargs="+", default=["bayes_opt", "genetic_algorithm", "dual_annealing"]
    )
    parser.add_argument("--one-run", action="store_true", help="stop after one new run")
    asked = parser.parse_args()
    os.environ["POCL_KERNEL_CACHE"] = "0"  # Or later runs would compile less than earlier ones.
    os.environ["POCL_AFFINITY"] = "1"  # As warpfold does, since it makes the times steadier.

    runs: list[Run] = json.loads(asked.results.read_text()) if asked.results.exists() else []
    for tuner in [*asked.strategies, "warpfold"]:
        for seed in range(sum(run["tuner"] == tuner for run in runs), asked.seeds):
            start = time.monotonic()
            if tuner == "warpfold":
                best = min(asked.strategies, key=lambda each: median(runs, each, "ms"))
                run = with_warpfold(median(runs, best, "seconds") / 3 - SECONDS_OVER, seed)
            else:
                random.seed(seed)
                np.random.seed(seed)  # Kernel Tuner draws from both.
                options = {"max_fevals": TRIALS}
                run = with_kernel_tuner(KNOBS, strategy=tuner, strategy_options=options)
            runs.append(run | {"tuner": tuner, "seconds": time.monotonic() - start})
            asked.results.write_text(json.dumps(runs))
            if asked.one_run:
                return
    summarize(runs)


if __name__ == "__main__":
    main()
