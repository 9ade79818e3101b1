"""Cold timing, as warpfold does it: passes over copies of the tensors that overflow the cache."""

import ctypes
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from operators import Function, Tensors

CACHE_MULTIPLE = 3
UNKNOWN_CACHE_BYTES = 256 << 20  # For a GPU whose driver does not tell its last level.
MOST_COPIES = 256
PASS_US = 1000  # Long enough to drown an event and the launch of a graph.
MOST_LAUNCHES = 512


@dataclass(frozen=True)
class Timing:
    time_us: float  # The median.
    spread_us: float  # Half the distance between the quartiles.


def copies_needed(moved_bytes: int, cache_bytes: int) -> int:
    to_pass = CACHE_MULTIPLE * (cache_bytes or UNKNOWN_CACHE_BYTES)
    return min(MOST_COPIES, max(1, math.ceil(to_pass / moved_bytes)))


def keep_freed_memory() -> None:
    """Spares each output on the host its page faults, which a preallocated one would not have."""
    trim_threshold, mmap_max = -1, -4  # From glibc's malloc.h.
    ctypes.CDLL(None).mallopt(trim_threshold, -1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def time_on_host(run: Callable[[], None], samples: int) -> list[float]:
    marks = [time.perf_counter()]
    for _ in range(samples):
        run()
        marks.append(time.perf_counter())
    return [1e6 * (end - start) for start, end in pairwise(marks)]


def time_as_graph(run: Callable[[], None], repeats: int, samples: int) -> list[float]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            run()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
    graph.replay()  # With the next, it warms up and lets the host get ahead of the device.
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return [1e3 * start.elapsed_time(end) / repeats for start, end in pairwise(events)]


def measure(
    function: Function, copies: list[Tensors], samples: int, estimate_us: float = math.inf
) -> Timing:
    """The time of one call. With an estimate of it, short passes are repeated up to PASS_US."""
    # Holding each result until its next turn makes the allocator rotate the outputs too.
    outputs: list[Tensors] = [()] * len(copies)

    def one_pass() -> None:
        for i, inputs in enumerate(copies):
            outputs[i] = ()
            outputs[i] = function(*inputs)

    one_pass()
    if copies[0][0].is_cuda:
        wanted = math.ceil(PASS_US / (estimate_us * len(copies)))
        repeats = max(1, min(wanted, MOST_LAUNCHES // len(copies)))
        passes = time_as_graph(one_pass, repeats, samples)
    else:
        passes = time_on_host(one_pass, samples)
    low, median, high = statistics.quantiles([t / len(copies) for t in passes], method="inclusive")
    return Timing(median, (high - low) / 2)
