"""The floor: each output is a plain copy of an input's first bytes, and all else is only read."""

import ctypes
import os
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from job import Array, Arrays, Call, Job, Prepared, Variant
from worker import allocate

LINE = 64
STORES = ("plain", "streaming", "memcpy")
# Streams, and lines to prefetch ahead.
WALKS = ((1, 0), (2, 0), (4, 0), (8, 0), (1, 128), (2, 64), (4, 16))

Walk = tuple[int, int]


@cache
def library(folder: Path) -> ctypes.CDLL:
    source, built = Path(__file__).with_name("floor.c"), folder / f"floor-{os.getpid()}.so"
    # Unless told otherwise, the compiler turns the plain loop into memcpy.
    flags = ["-O3", "-march=native", "-fopenmp", "-fno-tree-loop-distribute-patterns"]
    subprocess.run(["gcc", *flags, "-shared", "-fPIC", source, "-o", built], check=True)
    loaded = ctypes.CDLL(str(built))
    built.unlink()
    pointer, wide, narrow = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int
    loaded.copy_lines.argtypes = [pointer, pointer, wide, narrow, narrow, narrow]
    loaded.read_lines.argtypes = [pointer, wide, narrow, narrow]
    loaded.read_lines.restype = wide
    loaded.multiply_add.argtypes = [wide, ctypes.c_float]
    loaded.multiply_add.restype = ctypes.c_double
    return loaded


def lines_of(arrays: Arrays) -> list[Array]:
    """Each as rows of one cache line, the largest first. A last part of a line is left out."""
    whole = [a.reshape(-1).view(np.uint8)[: a.nbytes // LINE * LINE] for a in arrays]
    return sorted((a.view(np.int64).reshape(-1, LINE // 8) for a in whole), key=len, reverse=True)


def bind(moves: ctypes.CDLL, how: int, walk: Walk, inputs: Arrays, outputs: Arrays) -> Call:
    sources = lines_of(inputs)
    steps: list[Callable[[], object]] = []
    for i, to in enumerate(lines_of(outputs)):
        part, sources[i] = sources[i][: len(to)], sources[i][len(to) :]
        steps.append(
            partial(moves.copy_lines, to.ctypes.data, part.ctypes.data, len(part), *walk, how)
        )
    steps += [partial(moves.read_lines, s.ctypes.data, len(s), *walk) for s in sources if len(s)]

    def call() -> tuple[()]:
        for step in steps:
            step()
        return ()

    return call


def check(moves: ctypes.CDLL, how: int, walk: Walk) -> None:
    lines = 4099  # Enough to share, and no multiple of the threads or the streams.
    source, copy = (allocate((lines, LINE // 8), np.int64, turn) for turn in (0, 1))
    source[...] = np.random.default_rng(0).integers(1 << 62, size=source.shape)
    bind(moves, how, walk, [source], [copy])()
    read = moves.read_lines(source.ctypes.data, lines, *walk)
    if not np.array_equal(copy, source) or read != np.bitwise_xor.reduce(source, axis=None):
        raise RuntimeError("the floor misses some bytes")


def prepare(job: Job) -> Prepared:
    written = sum(np.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in job.outputs)
    only_reads = 100 * written < sum(each.nbytes for each in job.inputs)
    moves, variants = library(job.folder), dict[str, Variant]()
    for how, store in enumerate(STORES[:1] if only_reads else STORES):
        for walk in WALKS[:1] if store == "memcpy" else WALKS:
            check(moves, how, walk)
            name = f"{'read' if only_reads else store},streams={walk[0]},ahead={walk[1]}"
            variants[name] = partial(bind, moves, how, walk)
    return Prepared(variants)
