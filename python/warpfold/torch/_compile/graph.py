"""A traced graph as a function. It is planned at its first call, when the sizes are known."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import _disable_current_modes

from warpfold._errors import FallbackWarning
from warpfold.torch._compile.fusion import Unfusable
from warpfold.torch._compile.plan import Plan
from warpfold.torch._compile.reinplace import reinplace
from warpfold.torch._compile.runs import Bound
from warpfold.torch._compile.sizes import Size
from warpfold.torch._kernel_cache import Sources
from warpfold.torch._problems import FULL_ALIGNMENT, Problem

MOST_PLANS = 16
MOST_BINDINGS = 1024
LEAST_ALIGNED_BYTES = 256  # A smaller input is often a slice that moves from call to call.
GPU_VECTOR_BYTES = 16

Reader = Callable[[list[Any]], int]
Tuner = Callable[[list[tuple[Problem, int]]], None]


def _sizes_of(position: int, example: object) -> Iterator[tuple[object, Reader]]:
    if not isinstance(example, Tensor):
        yield example, lambda arguments: arguments[position]
    elif example.layout == torch.strided and not example.is_nested:
        for axis in range(example.dim()):
            yield example.size(axis), lambda given, a=axis: given[position].size(a)  # type: ignore[misc]
            yield example.stride(axis), lambda given, a=axis: given[position].stride(a)  # type: ignore[misc]
        yield example.storage_offset(), lambda given: given[position].storage_offset()


def _find_symbols(inputs: list[fx.Node]) -> dict[Size, Reader]:
    """How to read each dynamic size from a call's arguments."""
    readers: dict[Size, Reader] = {}
    for position, node in enumerate(inputs):
        for size, reader in _sizes_of(position, node.meta.get("val")):
            if isinstance(size, torch.SymInt) and isinstance(size.node.expr, sympy.Symbol):
                readers.setdefault(size.node.expr, reader)
    return readers


def _find_device(graph: fx.Graph) -> torch.device:
    examples = (node.meta.get("val") for node in graph.nodes)
    gpus = (each.device for each in examples if isinstance(each, Tensor) and each.is_cuda)
    return next(gpus, torch.device("cpu"))


def _alignment(x: Tensor) -> int:
    """Few distinct alignments mean few distinct kernels."""
    if x.layout == torch.strided and not x.is_nested and x.nbytes >= LEAST_ALIGNED_BYTES:
        alignment = math.gcd(x.data_ptr(), FULL_ALIGNMENT)
        if alignment >= (GPU_VECTOR_BYTES if x.is_cuda else FULL_ALIGNMENT):
            return alignment if alignment == FULL_ALIGNMENT else GPU_VECTOR_BYTES
    return x.itemsize


class CompiledGraph:
    def __init__(self, source: fx.GraphModule, sources: Sources, tune: Tuner | None = None) -> None:
        reinplace(source)
        self._boxed_call = True  # Tells AOTAutograd to pass the arguments as a list, to be emptied.
        self.source, self.sources, self.tune = source, sources, tune
        self.inputs = source.graph.find_nodes(op="placeholder")
        self.gradients = [k for k, node in enumerate(self.inputs) if "tangent" in node.name]
        self.symbols = _find_symbols(self.inputs)
        self.plans: list[Plan] = []
        self.bindings: dict[tuple[int, ...], tuple[Plan, Bound] | None] = {}
        self.refused: dict[fx.Node, str] = {}
        self.failure: str | None = None  # Why PyTorch runs the whole graph.
        self.trusts_alignment = True
        self.lock = threading.Lock()

    def __call__(self, arguments: list[Any]) -> Any:
        for position in self.gradients:  # No guard sees that a gradient is only marked as -x or 0.
            x = arguments[position]
            if isinstance(x, Tensor) and (x.is_neg() or x._is_zerotensor()):
                arguments[position] = torch.empty_like(x).copy_(x)
        found = self.find(arguments)
        if found is None:
            return self.fall_back(arguments)
        plan, bound = found
        results = self.execute(plan, bound, arguments)
        if self.trusts_alignment and any(run.has_copied_input for run in plan.runs):
            with self.lock:  # Or it might copy a model's weights in every call.
                self.trusts_alignment, self.plans, self.bindings = False, [], {}
        return results

    def execute(self, plan: Plan, bound: Bound, arguments: list[Any]) -> Any:
        return plan.module.forward(bound, arguments)

    def fall_back(self, arguments: list[Any]) -> Any:
        inputs = arguments.copy()
        arguments.clear()
        return self.source(*inputs)

    def sizes(self, arguments: list[Any]) -> tuple[int, ...]:
        return tuple([read(arguments) for read in self.symbols.values()])

    def find(self, arguments: list[Any]) -> tuple[Plan, Bound] | None:
        values = self.sizes(arguments)
        try:
            return self.bindings[values]
        except (KeyError, TypeError):
            pass
        plain = (Tensor, torch.nn.Parameter)
        if self.failure or any(isinstance(x, Tensor) and type(x) not in plain for x in arguments):
            return None
        with self.lock, _disable_current_modes():
            try:
                found = self.bind(values, arguments)
            except Exception as error:
                self.failure, found = f"{type(error).__name__}: {error}", None
                message = f"PyTorch runs a graph that warpfold could not compile: {self.failure}"
                warnings.warn(message, FallbackWarning, stacklevel=2)
            if len(self.bindings) == MOST_BINDINGS:
                del self.bindings[next(iter(self.bindings))]
            self.bindings[values] = found
        return found

    def bind(self, values: tuple[int, ...], arguments: list[Any]) -> tuple[Plan, Bound] | None:
        while True:
            plan = next((each for each in self.plans if each.admits(values)), None)
            try:
                if plan is None:
                    if len(self.plans) == MOST_PLANS:
                        return None
                    plan = self.make_plan(values, arguments)
                    self.plans.append(plan)
                if self.tune:
                    tune, self.tune = self.tune, None
                    tune(plan.problems(values))
                return plan, plan.bind(values, self.sources)
            except Unfusable as failure:
                if failure.reasons.keys() <= self.refused.keys():
                    raise
                reason = next(iter(failure.reasons.values()))
                warnings.warn(f"PyTorch runs an operator, as {reason}", FallbackWarning, 2)
                self.refused |= failure.reasons
                self.plans = [each for each in self.plans if each is not plan]

    def make_plan(self, values: tuple[int, ...], arguments: list[Any]) -> Plan:
        pairs = zip(self.inputs, arguments, strict=True)
        alignments = {
            node: _alignment(x) if self.trusts_alignment else x.itemsize
            for node, x in pairs
            if isinstance(x, Tensor)
        }
        symbols = dict(zip(self.symbols, values, strict=True))
        return Plan(self.source, _find_device(self.source.graph), symbols, alignments, self.refused)
