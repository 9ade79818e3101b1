from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from warpfold.torch._compile.arrays import ArrayGraph, Unsupported, View, arithmetic_type
from warpfold.torch._compile.sizes import Shape


@dataclass(frozen=True)
class Result:
    """What PyTorch's own operator would give."""

    dtype: torch.dtype
    shape: Shape
    strides: Shape


@dataclass(frozen=True)
class Context:
    graph: ArrayGraph
    results: list[Result | None]  # None for one that is not used.

    @property
    def result(self) -> Result:
        if self.results[0] is None:
            raise Unsupported("its first result is not used")
        return self.results[0]


# Takes a context and the operator's arguments, with views for tensors. Gives a view, or a tuple of
# views with None for those that it cannot compute. Each is then rounded to its result's type.
Lowering = Callable[..., Any]
LOWERINGS: dict[object, Lowering] = {}
_Function = TypeVar("_Function", bound=Lowering)


def lowers(names: str) -> Callable[[_Function], _Function]:
    """`names` has ATen's overloads, such as "add.Tensor neg". PyTorch's versions differ in which
    they have."""

    def register(function: _Function) -> _Function:
        for name in names.split():
            packet, _, overload = name.partition(".")
            if op := getattr(getattr(torch.ops.aten, packet, None), overload or "default", None):
                LOWERINGS[op] = function
        return function

    return register


def widen(x: View) -> View:
    return x.to(arithmetic_type(x.dtype))


def real(x: View) -> View:
    if not x.dtype.is_floating_point:
        raise Unsupported("it is not on floating point")
    return widen(x)


def in_memory(x: View) -> View:
    """For an operand that is read many times, or at places that depend on data."""
    x.array.alone = True
    return x
