"""PyTorch's own operators, with out= where they take it."""

from collections.abc import Callable
from functools import partial

import operators
import torch
from job import EPS, Arrays, Call, Job, Prepared, Variant
from torch import Tensor
from workloads import Workload


def returning(function: operators.Function) -> Variant:
    return lambda inputs, _: partial(function, *map(torch.from_numpy, inputs))


def writing(function: Callable[..., object]) -> Variant:
    def bind(inputs: Arrays, outputs: Arrays) -> Call:
        tensors = [torch.from_numpy(each) for each in (*inputs, *outputs)]

        def call() -> None:
            function(*tensors)

        return call

    return bind


def rms_norm(x: Tensor, weight: Tensor, y: Tensor) -> None:
    """On the CPU, PyTorch's own makes more passes and three temporary tensors."""
    power = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1])
    torch.mul(x, power.add_(EPS).rsqrt_(), out=y).mul_(weight)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, y: Tensor, total: Tensor) -> None:
    rms_norm(torch.add(x, residual, out=total), weight, y)


def other_forms(workload: Workload) -> dict[str, Variant]:
    dim = None if workload.axis == "all" else workload.axis
    forms: dict[str, dict[str, Variant]] = {
        "softmax": {"out": writing(lambda x, y: torch.softmax(x, dim, out=y))},
        "log_softmax": {"out": writing(lambda x, y: torch.log_softmax(x, dim, out=y))},
        "rms_norm": {"vector_norm, out": writing(rms_norm)},
        "add_rms_norm": {"vector_norm, out": writing(add_rms_norm)},
        "sum": {"out": writing(lambda x, y: torch.sum(x, dim, out=y))},
        "argmax": {
            "out": writing(lambda x, y: torch.argmax(x, dim, out=y)),
            "max": returning(lambda x: (torch.max(x, dim).indices,)),
        },
    }
    return forms.get(workload.op, {})


def prepare(job: Job) -> Prepared:
    torch.set_grad_enabled(False)
    functions = operators.eager_variants(job.workload, "cpu")
    variants = {name: returning(function) for name, function in functions.items()}
    return Prepared(variants | other_forms(job.workload))
