"""worker.py MODULE DESCRIPTOR: one peer's process. It holds one workload at a time."""

import gc
import importlib
import itertools
import math
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from job import Array, Arrays, Call, Job, LacksError, Record

PAGE = 4096
STAGGER = 5 * 256  # Tensors that are walked in step would otherwise fight over cache sets.
POISON = 0xFF  # NaN, or -1.


def allocate(shape: tuple[int, ...], dtype: Any, turn: int) -> Array:
    memory = np.full(math.prod(shape) * np.dtype(dtype).itemsize + PAGE, POISON, np.uint8)
    return np.ndarray(shape, dtype, memory, (turn * STAGGER - memory.ctypes.data) % PAGE)


def copy_of(array: Array, dtype: Any = None, turn: int = 0) -> Array:
    copy = allocate(array.shape, dtype or array.dtype, turn)
    copy[...] = array
    return copy


def make_sets(job: Job) -> list[tuple[Arrays, Arrays]]:
    turns = itertools.count()
    sets: list[tuple[Arrays, Arrays]] = []
    for _ in range(job.sets):
        inputs = [copy_of(given, turn=next(turns)) for given in job.inputs]
        sets.append((inputs, [allocate(*output, next(turns)) for output in job.outputs]))
    return sets


def time_passes(calls: list[Call], warm_seconds: float, seconds: float) -> float:
    """The mean time of a call in microseconds, over whole passes through the sets."""
    # Holding each result until its next turn makes a peer's own outputs rotate too.
    held: list[object] = [None] * len(calls)
    for limit in (warm_seconds, seconds):
        start, passes = time.perf_counter(), 0
        while not passes or time.perf_counter() - start < limit:
            for i, call in enumerate(calls):
                held[i] = None
                held[i] = call()
            passes += 1
    return 1e6 * (time.perf_counter() - start) / (passes * len(calls))


def time_calls(rotation: Iterator[Call], warm_seconds: float, seconds: float) -> float:
    """The mean time of a call in microseconds, going on from wherever the rotation stopped."""
    for limit in (warm_seconds, seconds):
        start, count = time.perf_counter(), 0
        while not count or time.perf_counter() - start < limit:
            next(rotation)()
            count += 1
    return 1e6 * (time.perf_counter() - start) / count


def share_of_huge_pages() -> float:
    sizes = dict(re.findall(r"(\w+): +(\d+) kB", Path("/proc/self/smaps_rollup").read_text()))
    return round(int(sizes["AnonHugePages"]) / int(sizes["Anonymous"]), 2)


class Server:
    def __init__(self, module: str) -> None:
        self.module = module
        self.sets: list[tuple[Arrays, Arrays]] = []
        self.calls: dict[str, list[Call]] = {}
        self.rotations: dict[str, Iterator[Call]] = {}
        self.to_array: Callable[[Any], Array] = np.asarray

    def load(self, job: Job) -> Record:
        self.sets, self.calls, self.rotations = [], {}, {}
        gc.collect()
        prepared = importlib.import_module(self.module).prepare(job)
        self.sets, self.to_array = make_sets(job), prepared.to_array
        for name, bind in prepared.variants.items():
            self.calls[name] = [bind(*each) for each in self.sets]
        for name, bind_all in prepared.passes.items():
            self.calls[name] = [bind_all(self.sets)]
        if not job.whole_passes:
            self.rotations = {name: itertools.cycle(calls) for name, calls in self.calls.items()}
        return {"variants": list(self.calls), "huge_pages": share_of_huge_pages(), **prepared.notes}

    def results(self, variant: str) -> list[Array]:
        _, outputs = self.sets[-1]
        for output in outputs:
            output.reshape(-1).view(np.uint8).fill(POISON)
        returned = self.calls[variant][-1]()
        return list(outputs if returned is None else map(self.to_array, returned))

    def time(self, variant: str, warm_seconds: float, seconds: float) -> float:
        calls = self.calls[variant]
        sets_per_call = len(self.sets) / len(calls)
        gc.disable()
        try:
            if self.rotations:
                return time_calls(self.rotations[variant], warm_seconds, seconds) / sets_per_call
            return time_passes(calls, warm_seconds, seconds) / sets_per_call
        finally:
            gc.enable()


def main() -> None:
    server, connection = Server(sys.argv[1]), Connection(int(sys.argv[2]))
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((getattr(server, method)(*arguments), None))
        except LacksError as error:
            connection.send((None, str(error)))
        except Exception as error:  # Its other variants and workloads are still wanted.
            traceback.print_exc()
            connection.send(
                (None, " ".join(f"failed with {type(error).__name__}: {error}".split())[:200])
            )


if __name__ == "__main__":
    main()
