"""The steps that time kernels: all peers at their best, and how soon we reach TVM's."""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import operators
import timing
import torch
from job import Arrays, Job, Record
from processes import PeerError, Worker
from race import Entrant, enter, race
from workloads import Workload

TUNING_OPERATORS = ("softmax", "layer_norm", "sum")


@dataclass(frozen=True)
class Bench:
    command: Path
    folder: Path
    device: Record
    workers: dict[str, Worker]
    trials: int
    tvm_trials: int
    rounds: int
    retune: bool
    seconds: float | None  # The most for one tuning.


def say(text: str) -> None:
    print(f"{time.strftime('%T')} {text}", file=sys.stderr, flush=True)


def make_job(bench: Bench, workload: Workload) -> tuple[Job, Callable[[Arrays], bool]]:
    """The job, and the test of its results."""
    torch.set_num_threads(1)  # This process is never stopped, so it must have no pool that spins.
    torch.manual_seed(0)
    inputs = operators.make_inputs(workload, "cpu")
    truths = operators.exact_results(workload, inputs)
    outputs = [(tuple(t.shape), "float32" if t.is_floating_point() else "int64") for t in truths]
    sets = timing.copies_needed(operators.least_bytes(workload), bench.device["cache_bytes"])
    arrays = [each.numpy() for each in inputs]
    job = Job(
        workload, arrays, outputs, sets, bench.device["units"], bench.folder, bench.tvm_trials
    )
    return job, lambda results: operators.agree(
        workload, tuple(map(torch.from_numpy, results)), truths
    )


def run_command(bench: Bench, *arguments: str | Path) -> str:
    done = subprocess.run([bench.command, *arguments], capture_output=True, text=True)
    with (bench.folder / "logs" / "command.log").open("a") as log:
        log.write(done.stderr)
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2]
        raise PeerError(f"{arguments[0]} ended with status {done.returncode}: {said}")
    return done.stdout


def enter_ours(
    bench: Bench,
    job: Job,
    is_right: Callable[[Arrays], bool],
    log: Path,
    trials: int,
    peer: str = "warpfold",
) -> Entrant:
    """Tunes up to `trials`, and exports, which compiles the winner with today's lowering."""
    worker, bundle = bench.workers[peer], log.with_suffix(".bundle")
    options = ["--target=cpu", f"--db={log}", f"--trials={trials}", "--json"]
    if bench.seconds:
        options.append(f"--seconds={bench.seconds}")
    try:
        start = time.perf_counter()
        tuned = json.loads(run_command(bench, "tune", *job.workload.arguments, *options))
        seconds = time.perf_counter() - start
        bundle.unlink(missing_ok=True)
        run_command(bench, "export", "--db", log, "-o", bundle)
    except PeerError as error:
        return Entrant(worker, {"lacks": str(error)})
    entrant = enter(worker, dataclasses.replace(job, bundle=bundle), is_right)
    record = entrant.record | {"tune": tuned, "tuning_seconds": seconds}
    if record.get("config", tuned["config"]) != tuned["config"]:
        record["remark"] = "the bundle chose another schedule than the winner"
    return Entrant(worker, record)


def time_kernels(bench: Bench, workload: Workload) -> Record:
    job, is_right = make_job(bench, workload)
    entrants = {}
    for peer, worker in bench.workers.items():
        if peer == "dgl" and workload.graph is None:
            continue
        say(f"{workload.name}: {peer}")
        if peer == "warpfold":
            log = bench.folder / "warpfold" / f"{workload.name}.db"
            if bench.retune:
                log.unlink(missing_ok=True)
            entrants[peer] = enter_ours(bench, job, is_right, log, bench.trials)
        else:
            # The floor has no results, and checks its own copies.
            entrants[peer] = enter(worker, job, (lambda _: True) if peer == "floor" else is_right)
    peers = race(entrants, bench.rounds)
    say(", ".join(f"{p} {r['time_us']:.0f} us" for p, r in peers.items() if "time_us" in r))
    moved = operators.least_bytes(workload)
    return {"bytes": moved, "sets": job.sets, "graph": bool(workload.graph), "peers": peers}


def time_tuning(bench: Bench, workload: Workload) -> Record:
    """Tunes from an empty log with ever more trials, until the winner is as fast as TVM's."""
    job, is_right = make_job(bench, workload)
    say(f"{workload.name}: tvm")
    theirs = enter(bench.workers["tvm"], job, is_right)
    if "lacks" in theirs.record:
        return {"lacks": f"tvm: {theirs.record['lacks']}"}
    steps: list[Record] = []
    for trials in sorted({min(4**power, bench.trials) for power in range(9)}):
        say(f"{workload.name}: warpfold, {trials} trials")
        with tempfile.TemporaryDirectory() as empty:
            ours = enter_ours(bench, job, is_right, Path(empty, "log.db"), trials)
            step = race({"warpfold": ours, "tvm": theirs}, bench.rounds)
        for peer, record in step.items():
            if "lacks" in record:
                return {"lacks": f"{peer}: {record['lacks']}"}
        steps.append(step)
        if step["warpfold"]["time_us"] <= step["tvm"]["time_us"]:
            return {"reached": True, "steps": steps}
    return {"reached": False, "steps": steps}
