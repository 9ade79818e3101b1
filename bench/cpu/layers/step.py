"""Times one layer: warpfold's tuned and default schedules, the peers, and the floors, in turns."""

import dataclasses
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import operators
import timing
import torch
from job import Arrays, Job, Record
from kernels import Bench, enter_ours, say
from race import Entrant, enter, race
from workloads import Workload

from layers import tables
from layers.tensors import to_numpy

# Rounding the activations to int8 costs about 0.5% of a typical result, and 2.5% at the worst.
ROUNDED_TOLERANCE = 2**-4


def is_close(workload: Workload, truth: Arrays, results: Arrays) -> bool:
    """A result may have a wider type than was asked for."""
    tolerance = operators.TOLERANCES[workload.dtype]
    if workload.rounds_activations:
        tolerance = ROUNDED_TOLERANCE
    if [each.shape for each in results] != [each.shape for each in truth]:
        return False
    if workload.op == "transpose":
        return bool(np.array_equal(results[0].astype(np.float64), truth[0]))
    floor = tolerance * np.abs(truth[0]).mean()
    return bool(np.allclose(results[0].astype(np.float64), truth[0], tolerance, floor))


def make_job(bench: Bench, workload: Workload) -> tuple[Job, Callable[[Arrays], bool]]:
    torch.set_num_threads(1)  # This process is never stopped, so it must have no pool that spins.
    torch.manual_seed(0)
    inputs = operators.make_inputs(workload, "cpu")
    truth = [to_numpy(each) for each in operators.exact_results(workload, inputs)]
    arrays = [to_numpy(each) for each in inputs]
    job = Job(
        workload,
        arrays,
        [(truth[0].shape, arrays[0].dtype.name)],
        timing.copies_needed(operators.least_bytes(workload), bench.device["cache_bytes"]),
        bench.device["units"],
        bench.folder,
        bench.tvm_trials,
        whole_passes=workload.op == "transpose",
    )
    return job, lambda results: is_close(workload, truth, results)


def floor_job(job: Job) -> Job:
    """A transpose is held against a copy, and the others against one read of all their bytes."""
    moved = operators.least_bytes(job.workload)
    if job.workload.op == "transpose":
        half = np.ones(moved // 2, np.uint8)
        return dataclasses.replace(job, inputs=[half], outputs=[(half.shape, "uint8")])
    return dataclasses.replace(job, inputs=[np.ones(moved, np.uint8)], outputs=[])


def enter_peer(bench: Bench, peer: str, job: Job, is_right: Callable[[Arrays], bool]) -> Entrant:
    if peer == "warpfold":
        log = bench.folder / "warpfold" / f"{job.workload.name}.db"
        if bench.retune:
            log.unlink(missing_ok=True)
        return enter_ours(bench, job, is_right, log, bench.trials)
    if peer == "default":  # The first trial is always the default schedule.
        with tempfile.TemporaryDirectory() as empty:
            return enter_ours(bench, job, is_right, Path(empty, "log.db"), 1, peer)
    # The floors have no results to check.
    if peer == "floor":
        return enter(bench.workers[peer], floor_job(job), lambda _: True)
    if peer == "arithmetic":
        empty_job = dataclasses.replace(job, inputs=[], outputs=[], sets=1)
        return enter(bench.workers[peer], empty_job, lambda _: True)
    return enter(bench.workers[peer], job, is_right)


def time_layer(bench: Bench, workload: Workload) -> Record:
    job, is_right = make_job(bench, workload)
    group = tables.group_of(workload)
    entrants, seconds = {}, {}
    for peer in bench.workers:
        if peer in tables.GROUPS[group].peers:
            start = time.perf_counter()
            entrants[peer] = enter_peer(bench, peer, job, is_right)
            seconds[peer] = round(time.perf_counter() - start, 1)
    peers = race(entrants, bench.rounds)
    say(", ".join(f"{p} {r['time_us']:.0f} us" for p, r in peers.items() if "time_us" in r))
    return {
        "group": group,
        "bytes": operators.least_bytes(workload),
        "multiply_adds": workload.multiply_adds,
        "sets": job.sets,
        "preparing_seconds": seconds,
        "peers": peers,
    }
