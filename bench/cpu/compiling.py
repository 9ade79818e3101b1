"""Candidates compiled in a second, by us and by Triton, on one core and on two."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from job import Record
from race import summarize

OUTPUTS = {"code_object": "rocm:gfx942", "ptx": "nvptx:sm_90", "cubin": "nvptx:sm_90"}
CANDIDATES_PER_CORE = 96


def pinned(cores: list[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


def our_rate(program: Path, output: str, cores: list[int]) -> float:
    # Both sides assemble with the ptxas that Triton brings.
    ptxas = distribution("triton").locate_file("triton/backends/nvidia/bin")
    count = CANDIDATES_PER_CORE * len(cores)
    answer = subprocess.check_output(
        [*pinned(cores), str(program), OUTPUTS[output], output, str(len(cores)), str(count)],
        env=os.environ | {"PATH": f"{ptxas}:{os.environ['PATH']}"},
    )
    return count / float(json.loads(answer)["seconds"])


def triton_rate(output: str, cores: list[int]) -> float:
    """A process on each core, with an empty cache of its own."""
    command = [sys.executable, str(Path(__file__).with_name("triton_rate.py")), output]
    with contextlib.ExitStack() as stack:
        processes = []
        for core in cores:
            cache = stack.enter_context(tempfile.TemporaryDirectory())
            process = subprocess.Popen(
                pinned([core]) + command,
                env=os.environ | {"TRITON_CACHE_DIR": cache},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            processes.append(stack.enter_context(process))
        pipes = [(p.stdin, p.stdout) for p in processes if p.stdin and p.stdout]
        if not all(stdout.readline() for _, stdout in pipes):
            raise SystemExit(f"bench: Triton cannot compile to {output}; its message is above")
        for stdin, _ in pipes:
            stdin.close()
        answers = [json.loads(stdout.read()) for _, stdout in pipes]
    return float(sum(each["count"] / each["seconds"] for each in answers))


def time_compiling(program: Path, output: str, rounds: int) -> Record:
    available = sorted(os.sched_getaffinity(0))[:2]
    rates: dict[tuple[str, int], list[float]] = {}
    for _ in range(rounds):
        for count in range(1, len(available) + 1):
            cores = available[:count]
            rates.setdefault(("warpfold", count), []).append(our_rate(program, output, cores))
            rates.setdefault(("triton", count), []).append(triton_rate(output, cores))
    record: Record = {"target": OUTPUTS[output], "warpfold": [], "triton": []}
    for (side, count), samples in rates.items():
        rate, spread = summarize(samples)
        record[side].append({"cores": count, "rate": rate, "spread": spread, "samples": samples})
    return record
