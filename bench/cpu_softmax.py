#!/usr/bin/env python3
"""Tunes softmax on 4096x1024 f32 on the CPU, and holds the winner against a plain copy.

Run scripts/test first, which builds what this uses.
"""

import contextlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
SHAPE = "4096x1024"


def resident_bytes(pid: str) -> int:
    """Of a process and its descendants. Pages that they share count once for each."""
    with contextlib.suppress(OSError, IndexError):  # It has just ended.
        process = Path("/proc", pid)
        own = int(process.joinpath("status").read_text().split("VmRSS:")[1].split()[0]) * 1024
        lists = process.glob("task/*/children")
        return own + sum(resident_bytes(child) for f in lists for child in f.read_text().split())
    return 0


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(BUILD / "warpfold"), "tune", "softmax", "--shape", SHAPE, "--target", "cpu"]
        command += ["--trials", "200", "--db", f"{folder}/bench.db", "--json"]
        start, peak = time.monotonic(), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tune:
            while tune.poll() is None:
                peak = max(peak, resident_bytes(str(tune.pid)))
                time.sleep(0.1)
            answer = json.loads(tune.communicate()[0])
        seconds = time.monotonic() - start

    config = ",".join(f"{knob}={value}" for knob, value in answer["config"].items())
    print(f"{answer['device']}: {answer['measured']} trials, {seconds:.1f} s, {peak / 1e6:.0f} MB")
    print(config, flush=True)
    subprocess.run([BUILD / "bench" / "against_copy", "softmax", SHAPE, config], check=True)


if __name__ == "__main__":
    main()
