"""Measures what a log of 20,000 tasks costs `tune` and `lookup`, against an empty one.

    python3 bench/log_scale.py FOLDER [--tasks 20000]

The log is the one that report_scale.py makes, and stays in FOLDER. It exits 1 if tuning takes over
1.5 times as long as in an empty log, or a lookup over 100 ms.
"""

import argparse
import json
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from report_scale import PROGRAM, make_log

MOST_TUNING_RATIO, MOST_LOOKUP_SECONDS = 1.5, 0.1

TUNE = "tune softmax --shape {3,7,30,70}x{50,110,300,700,1100} --trials 6"
LOOKUPS = {
    "exact": "--shape 30x300",
    "nearest": "--shape 300x1000",
    "default": "--shape 900000x3",
    "another device": "--shape 300x1000 --device H100",
}


def seconds_of(line: str, log: Path) -> float:
    start = time.perf_counter()
    command = [PROGRAM, *line.split(), "--cache=warm", f"--db={log}"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def copy_for_this_machine(source: Path, copy: Path) -> None:
    """Gives a third of the made-up tasks this machine's name, so that lookups can use them."""
    listed = subprocess.run([PROGRAM, "devices", "--json"], check=True, capture_output=True)
    model = next(each["model"] for each in json.loads(listed.stdout) if each["api"] == "cpu")
    shutil.copy(source, copy)
    with closing(sqlite3.connect(copy)) as log, log:
        log.execute("UPDATE OR IGNORE tasks SET device = ? WHERE device GLOB '* 0'", (model,))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, default=20_000)
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    made, empty, large = (asked.folder / f"{name}.db" for name in (asked.tasks, "empty", "large"))
    if not made.exists():
        make_log(made, asked.tasks)
    empty.unlink(missing_ok=True)
    copy_for_this_machine(made, large)

    base, loaded = (seconds_of(f"{TUNE} --target cpu", log) for log in (empty, large))
    print(f"tuning 20 problems: {base:.1f} s empty, {loaded:.1f} s large, {loaded / base:.2f}x")
    fits = loaded <= MOST_TUNING_RATIO * base
    for name, flags in LOOKUPS.items():
        base, loaded = (
            statistics.median(seconds_of(f"lookup softmax {flags}", log) for _ in range(5))
            for log in (empty, large)
        )
        print(f"lookup, {name}: {1e3 * base:.0f} ms empty, {1e3 * loaded:.0f} ms large")
        fits &= loaded < MOST_LOOKUP_SECONDS
    large.unlink()
    return 0 if fits else 1


if __name__ == "__main__":
    sys.exit(main())
