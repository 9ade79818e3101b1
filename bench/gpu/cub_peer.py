"""CUB's reductions, through the library that `scripts/gpu-kit --cub` builds from cub_peer.cu."""

import ctypes
from ctypes import c_bool, c_int, c_size_t, c_void_p
from pathlib import Path

import torch
from operators import Function, Tensors
from torch import Tensor
from workloads import Workload

LIBRARY = Path(__file__).with_name("libcub_peer.so")


def serves(workload: Workload) -> bool:
    """CUB reduces contiguous runs, and has no softmax or norm."""
    return (
        workload.op in ("sum", "argmax")
        and workload.axis in (-1, len(workload.shape) - 1, "all")
        and workload.dtype in ("f32", "bf16")
    )


def variants(workload: Workload) -> dict[str, Function]:
    reduce = ctypes.CDLL(str(LIBRARY)).cub_reduce
    reduce.argtypes = [c_bool, c_bool, c_void_p, c_void_p, c_int, c_int, *[c_void_p] * 3]
    argmax = workload.op == "argmax"
    shape = () if workload.axis == "all" else workload.shape[:-1]

    def function(x: Tensor) -> Tensors:
        # CUB's argmax gives a position and then the value.
        y = x.new_empty((*shape, 2), dtype=torch.int32)[..., 0] if argmax else x.new_empty(shape)
        problem = (argmax, x.dtype == torch.bfloat16, x.data_ptr(), y.data_ptr(), y.numel())
        needed = c_size_t()

        def call(scratch: int | None) -> None:
            stream = torch.cuda.current_stream().cuda_stream
            length = x.numel() // y.numel()
            if code := reduce(*problem, length, scratch, ctypes.byref(needed), stream):
                raise RuntimeError(f"CUB gave CUDA error {code}")

        call(None)
        scratch = x.new_empty(needed.value, dtype=torch.uint8)
        call(scratch.data_ptr())
        return (y,)

    return {"cub": function}
