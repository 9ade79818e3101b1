"""ggml's CPU back end, which scripts/bench builds into the environment. Its results are f32."""

import contextlib
import ctypes
import subprocess
import sys
import weakref
from functools import cache, partial
from pathlib import Path

import numpy as np
from job import Array, Arrays, Call, Job, LacksError, Prepared, Variant
from worker import allocate, copy_of

GGML = Path(sys.prefix) / "ggml"
TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q8_0": 8, "bf16": 30}  # From ggml.h.


@cache
def library(folder: Path, threads: int) -> ctypes.CDLL:
    source, built = Path(__file__).with_name("ggml_graphs.c"), folder / "ggml_graphs.so"
    libraries = GGML / "build" / "bin"
    flags = ["-O2", "-shared", "-fPIC", f"-I{GGML}/source/ggml/include"]
    links = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lggml-cpu", "-lggml-base", "-lm"]
    subprocess.run(["gcc", *flags, source, "-o", built, *links], check=True)
    loaded = ctypes.CDLL(str(built))
    for builder in (loaded.linear, loaded.flash_attention, loaded.plain_attention):
        builder.restype = ctypes.c_void_p
    loaded.start_backend(threads)
    return loaded


def build(job: Job, name: str, buffers: Arrays, y: Array, *numbers: int) -> Call:
    ggml = library(job.folder, job.threads)
    addresses = [ctypes.c_void_p(each.ctypes.data) for each in buffers]
    graph = ctypes.c_void_p(getattr(ggml, name)(*addresses, *numbers))
    if not graph:
        raise LacksError("it does not repack these weights on this CPU")
    run = ggml.run_graph

    def call(_buffers: Arrays = buffers) -> tuple[Array]:  # The graph holds only their addresses.
        if run(graph):
            raise RuntimeError("ggml could not run the graph")
        return (y,)

    weakref.finalize(call, ggml.free_graph, graph)
    return call


def interleave(quants: Array, scale: Array) -> Array:
    """GGUF's blocks: each has its scale, and then its integers."""
    return np.concatenate((scale[..., None].view(np.uint8), quants.view(np.uint8)), axis=-1)


def linear(job: Job, blocks: Array | None, repacked: bool, inputs: Arrays, outputs: Arrays) -> Call:
    workload, y = job.workload, allocate(outputs[0].shape, np.float32, 2)
    if blocks is None:
        buffers, types = [*inputs, y], (workload.dtype, workload.dtype)
    else:
        weight = blocks if repacked else copy_of(blocks)
        buffers, types = [copy_of(inputs[0], np.float32), weight, y], ("f32", workload.weights)
    sizes = (*y.shape, workload.shape[1])
    return build(job, "linear", buffers, y, *(TYPES[t] for t in types), *sizes, repacked)


def attention_sizes(job: Job) -> tuple[int, ...]:
    b, h, t, d = job.inputs[1].shape
    return TYPES[job.workload.dtype], b, h, job.workload.shape[1] // h, t, d


def flash_attention(job: Job, inputs: Arrays, outputs: Arrays) -> Call:
    q, key, value = inputs
    y = allocate(outputs[0].shape, np.float32, 2)
    buffers = [copy_of(q, np.float32), key, value, y]
    return build(job, "flash_attention", buffers, y, *attention_sizes(job))


def plain_attention(
    job: Job, transposed: Array, scores: Array, rows: int, inputs: Arrays, outputs: Arrays
) -> Call:
    y = allocate(outputs[0].shape, np.float32, 2)
    buffers = [copy_of(inputs[0], np.float32), inputs[1], copy_of(transposed), y, scores]
    return build(job, "plain_attention", buffers, y, *attention_sizes(job), rows)


def attention_variants(job: Job) -> dict[str, Variant]:
    _, b, h, g, t, _ = attention_sizes(job)
    transposed = np.ascontiguousarray(job.inputs[2].swapaxes(-1, -2))
    plain = partial(plain_attention, job, transposed, allocate((b, h, g, t), np.float32, 3))
    return {
        "flash_attn_ext": partial(flash_attention, job),
        "mul_mat": partial(plain, 1),
        "mul_mat, grouped": partial(plain, g),
    }


def prepare(job: Job) -> Prepared:
    if job.workload.op == "decode_attention":
        return Prepared(attention_variants(job))
    blocks = interleave(*job.inputs[1:]) if job.workload.weights else None
    variants: dict[str, Variant] = {"mul_mat": partial(linear, job, blocks, False)}
    repacking = partial(linear, job, blocks, True)
    with contextlib.suppress(LacksError):
        repacking(job.inputs, [allocate(*job.outputs[0], 0)])
        variants["mul_mat, repacked"] = repacking
    return Prepared(variants)
