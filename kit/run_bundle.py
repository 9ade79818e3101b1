"""Runs workloads from a bundle on PyTorch's tensors, and prints a line of JSON for each caller.

On a GPU each runs on the current stream, on a side stream and as a captured graph. Every result is
held against PyTorch's own in float64.
"""

import argparse
import importlib
import json
import sys
import traceback
from collections.abc import Callable
from typing import Any

import operators
import torch
import workloads
from operators import EPS, Function, Tensors
from workloads import Workload

DELAY_CYCLES = 100_000_000  # About 50 ms, in which a launch on another stream would be done.

# It runs the function on `inputs`, after giving them the values of `fresh`.
Mode = Callable[[Function, Tensors, Tensors], Tensors]


def overwrite(inputs: Tensors, fresh: Tensors) -> None:
    for tensor, values in zip(inputs, fresh, strict=True):
        tensor.copy_(values)


def directly(function: Function, inputs: Tensors, fresh: Tensors) -> Tensors:
    overwrite(inputs, fresh)
    return function(*inputs)


def on_side_stream(function: Function, inputs: Tensors, fresh: Tensors) -> Tensors:
    """The inputs get their values late, so a launch on any other stream reads the old ones."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        function(*inputs)  # It fills the stream's pool, since a new allocation may wait.
        torch.cuda._sleep(DELAY_CYCLES)
        results = directly(function, inputs, fresh)
    torch.cuda.synchronize()
    return results


def as_graph(function: Function, inputs: Tensors, fresh: Tensors) -> Tensors:
    """The inputs get their values after the capture, so only a replay can be right."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = function(*inputs)
    overwrite(inputs, fresh)
    graph.replay()
    torch.cuda.synchronize()
    return results


# The direct call is first, as it loads the kernel that a capture needs.
MODES: dict[str, dict[str, Mode]] = {
    "cpu": {"direct": directly},
    "cuda": {"direct": directly, "side stream": on_side_stream, "graph": as_graph},
}


def callers(bundle: Any, workload: Workload) -> dict[str, Function]:
    """The bundle's own operator, and where there is one, its PyTorch operator in a traced graph."""

    def call(*inputs: torch.Tensor) -> Tensors:
        results = bundle[workload.op](*inputs, axis=workload.axis)
        return results if isinstance(results, tuple) else (results,)

    # By name, since this folder's types are checked without the package.
    function = getattr(importlib.import_module("warpfold.torch"), workload.op, None)
    if function is None or workload.axis == "all":
        return {"PyTorch": call}
    axis, row = workload.axis, workload.shape[-1:]

    def call_functional(x: torch.Tensor, *weights: torch.Tensor) -> Tensors:
        arguments = (row, *weights, EPS) if weights else (axis,)
        return (function(x, *arguments, bundle=bundle),)

    torch.compiler.reset()  # One function is traced for only a few shapes.
    traced = torch.compile(call_functional, backend="aot_eager", dynamic=False, fullgraph=True)
    return {"PyTorch": call, "torch.compile": traced}


def check(workload: Workload, function: Function, device: str) -> dict[str, object]:
    inputs = operators.make_inputs(workload, device)
    for name, mode in MODES[device].items():
        try:
            fresh = operators.make_inputs(workload, device)
            results = mode(function, inputs, fresh)
            if not operators.agree(workload, results, operators.exact_results(workload, fresh)):
                return {"status": "failed", "said": f"{name}: a wrong result"}
        except Exception as error:  # The other workloads' results are still wanted.
            traceback.print_exc()
            return {"status": "failed", "said": f"{name}: {error!r}"[:300]}
    return {"status": "passed", "modes": list(MODES[device])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=MODES)
    parser.add_argument("bundle")
    parser.add_argument("names", nargs="+", help="workloads")
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, Python {sys.version}", file=sys.stderr)
    bundle = importlib.import_module("warpfold").load(arguments.bundle)
    known = {w.name: w for w in workloads.load("cpu" if arguments.device == "cpu" else "gpu")}
    for name in arguments.names:
        for caller, function in callers(bundle, known[name]).items():
            result = check(known[name], function, arguments.device)
            print(json.dumps({"workload": name, "caller": caller, **result}), flush=True)


if __name__ == "__main__":
    main()
