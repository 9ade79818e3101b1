"""Each operator as a PyTorch user writes it, with its inputs and the test of a result."""

from functools import partial

import graphs
import layer_forms
import torch
from layer_forms import DTYPES
from torch import Tensor
from torch.nn import functional
from workloads import Workload

Tensors = layer_forms.Tensors
Function = layer_forms.Function

EPS = 1e-5
TOLERANCES = {"f16": 2**-8, "bf16": 2**-5, "f32": 1e-4}


def make_inputs(workload: Workload, device: str) -> Tensors:
    """In the order of the operator's file."""

    def data(*shape: int) -> Tensor:
        # A mean of 1 keeps long sums away from 0, where a relative tolerance means nothing.
        return torch.empty(shape, dtype=DTYPES[workload.dtype], device=device).normal_(mean=1)

    if workload.is_layer:
        return layer_forms.make_inputs(workload, device)
    shape = workload.shape
    if workload.graph:
        graph = graphs.read(workload.graph)
        first = graph.row if workload.op == "sddmm" else graph.offsets
        features = (data(graph.nodes, *shape) for _ in range(2 if workload.op == "sddmm" else 1))
        return first.to(device, copy=True), graph.col.to(device, copy=True), *features
    return tuple(
        torch.randint(shape[-1], sizes, device=device) if dtype == "i64" else data(*sizes)
        for dtype, sizes in workload.dense_inputs
    )


def eager(workload: Workload) -> Function:
    if workload.is_layer:
        return layer_forms.plain(workload)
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
        "cross_entropy": lambda x, label: (functional.cross_entropy(x, label, reduction="none"),),
        "sddmm": lambda row, col, u, v: ((u[row] * v[col]).sum(-1),),
        "spmm": graphs.spmm_by_scatter,
        "sum": lambda x: (torch.sum(x, dim),),
        "argmax": lambda x: (torch.argmax(x, dim),),
    }
    return functions[workload.op]


def eager_variants(workload: Workload, device: str) -> dict[str, Function]:
    if workload.is_layer:
        forms = layer_forms.forms(workload, device)
        return {name: layer_forms.packing_once(form) for name, form in forms.items()}
    found = {"eager": eager(workload)}
    if workload.graph:
        found |= graphs.variants(
            workload.op, workload.graph, workload.shape, DTYPES[workload.dtype], device
        )
    return found


def compiled(workload: Workload, device: str) -> Function:
    torch.compiler.reset()  # Past a few shapes, one function would silently run eagerly.
    function = layer_forms.to_compile(workload) if workload.is_layer else eager(workload)
    if workload.graph and workload.op == "spmm":
        function = partial(function, row=graphs.read(workload.graph).row.to(device))
    mode = "max-autotune-no-cudagraphs"  # The timer makes the graph.
    result: Function = torch.compile(function, mode=mode, dynamic=False, fullgraph=True)
    return result


def least_bytes(workload: Workload) -> int:
    """What a kernel must read and write, as warpfold counts it."""
    inputs = make_inputs(workload, "meta")
    return sum(t.nbytes for t in inputs + eager(workload)(*inputs))


def exact_results(workload: Workload, inputs: Tensors) -> Tensors:
    return eager(workload)(*(t.double() if t.is_floating_point() else t for t in inputs))


def agree(workload: Workload, results: Tensors, truths: Tensors) -> bool:
    tolerance = TOLERANCES[workload.dtype]

    def close(result: Tensor, truth: Tensor) -> bool:
        if not truth.is_floating_point():
            return bool(torch.equal(result.long(), truth))
        if result.shape != truth.shape or result.dtype != DTYPES[workload.dtype]:
            return False
        floor = tolerance * truth.abs().mean().item()
        return bool(torch.allclose(result.double(), truth, rtol=tolerance, atol=floor))

    return len(results) == len(truths) and all(map(close, results, truths))


def is_right(workload: Workload, function: Function, device: str) -> bool:
    # Fresh inputs, since an unwritten output may be memory that holds an earlier right answer.
    inputs = make_inputs(workload, device)
    return agree(workload, function(*inputs), exact_results(workload, inputs))
