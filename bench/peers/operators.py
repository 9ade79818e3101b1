"""Each operator as a PyTorch user writes it, with its inputs and the test of a result."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from workloads import Workload

Tensors = tuple[Tensor, ...]
Function = Callable[..., Tensors]

EPS = 1e-5
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
TOLERANCES = {"f16": 2**-8, "bf16": 2**-5, "f32": 1e-4}

# The inputs after x: how many have its shape, and how many are one row.
OTHER_INPUTS = {"layer_norm": (0, 2), "rms_norm": (0, 1), "add_rms_norm": (1, 1)}


def make_inputs(workload: Workload, device: str) -> Tensors:
    whole, rows = OTHER_INPUTS.get(workload.op, (0, 0))
    shapes = [workload.shape] * (1 + whole) + [workload.shape[-1:]] * rows
    # A mean of 1 keeps long sums away from 0, where a relative tolerance means nothing.
    return tuple(
        torch.empty(shape, dtype=DTYPES[workload.dtype], device=device).normal_(mean=1)
        for shape in shapes
    )


def eager(workload: Workload) -> Function:
    dim = None if workload.axis == "all" else workload.axis
    row = workload.shape[-1:]

    def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Tensors:
        total = x + residual
        return functional.rms_norm(total, row, weight, EPS), total

    functions: dict[str, Function] = {
        "softmax": lambda x: (torch.softmax(x, dim),),
        "log_softmax": lambda x: (torch.log_softmax(x, dim),),
        "layer_norm": lambda x, weight, bias: (functional.layer_norm(x, row, weight, bias, EPS),),
        "rms_norm": lambda x, weight: (functional.rms_norm(x, row, weight, EPS),),
        "add_rms_norm": add_rms_norm,
        "sum": lambda x: (torch.sum(x, dim),),
        "argmax": lambda x: (torch.argmax(x, dim),),
    }
    return functions[workload.op]


def least_bytes(workload: Workload) -> int:
    """What a kernel must read and write, as warpfold counts it."""
    inputs = make_inputs(workload, "meta")
    return sum(t.nbytes for t in inputs + eager(workload)(*inputs))


def is_right(workload: Workload, function: Function, device: str) -> bool:
    # Fresh inputs, since an unwritten output may be memory that holds an earlier right answer.
    inputs = make_inputs(workload, device)
    results = function(*inputs)
    truths = eager(workload)(*(t.double() for t in inputs))
    tolerance = TOLERANCES[workload.dtype]

    def agree(result: Tensor, truth: Tensor) -> bool:
        if not truth.is_floating_point():
            return bool(torch.equal(result, truth))
        if result.shape != truth.shape or result.dtype != inputs[0].dtype:
            return False
        floor = tolerance * truth.abs().mean().item()
        return bool(torch.allclose(result.double(), truth, rtol=tolerance, atol=floor))

    return len(results) == len(truths) and all(map(agree, results, truths))
