"""Runs an operator file on tensors, compiling kernels as new layouts come."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from warpfold._errors import InputError
from warpfold._runtime import Operator
from warpfold.torch._kernel_cache import MOST_OPEN, Sources, bind_all
from warpfold.torch._problems import (
    FULL_ALIGNMENT,
    TYPE_NAMES,
    TYPES,
    Definition,
    Device,
    Layout,
    Problem,
)
from warpfold.torch._shapes import Axes

MOST_STATIC_SIZES = 6
Dims = tuple[tuple[str, int], ...]


def _layout(x: Tensor) -> Layout:
    if x.dtype not in TYPE_NAMES:
        raise InputError(f"a tensor is {x.dtype}; the types are {', '.join(TYPES)}")
    alignment = FULL_ALIGNMENT if x.data_ptr() % FULL_ALIGNMENT == 0 else x.itemsize
    return TYPE_NAMES[x.dtype], tuple(x.shape), x.stride(), alignment


def _contiguous(dtype: torch.dtype, shape: tuple[int, ...]) -> Layout:
    strides = tuple(math.prod(max(n, 1) for n in shape[a + 1 :]) for a in range(len(shape)))
    return TYPE_NAMES[dtype], shape, strides, FULL_ALIGNMENT


def _stride_order(layout: Layout) -> tuple[object, ...]:
    """What tells a layout from others when its sizes may change."""
    dtype, shape, strides, alignment = layout
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], axis))
    gaps = [strides[a] != math.prod(shape[b] for b in order[k + 1 :]) for k, a in enumerate(order)]
    return dtype, order, gaps, [min(stride, 2) for stride in strides], alignment


@functools.lru_cache(MOST_OPEN)
def _find(
    kernels: "FileKernels",
    device: torch.device,
    layouts: tuple[Layout | None, ...],
    dims: Dims,
    chosen: tuple[int, ...] | None,
) -> Operator:
    problem = kernels.problem(device, layouts, dims, chosen)
    (found,) = bind_all([(problem, ())], kernels.sources)
    if isinstance(found, str):
        raise InputError(found)
    return found.operator


class FileKernels:
    def __init__(self, definition: Definition, sources: Sources) -> None:
        self.definition, self.sources = definition, sources
        self.seen: dict[str, set[tuple[int, ...]]] = {index: set() for index in definition.indices}

    def problem(
        self,
        device: torch.device,
        layouts: tuple[Layout | None, ...],
        dims: Dims,
        chosen: tuple[int, ...] | None,
    ) -> Problem:
        """An index that has had many sizes becomes dynamic, so that compiling ends."""
        definition = self.definition
        axes = Axes(definition, [each and each[1] for each in layouts], dict(dims), chosen)
        for index, sizes in self.seen.items():
            if len(sizes) <= MOST_STATIC_SIZES:
                sizes.add(axes.of(index))
        dynamic = tuple(i for i, sizes in self.seen.items() if len(sizes) > MOST_STATIC_SIZES)
        dtypes = [each and TYPES[each[0]] for each in layouts]
        shapes = map(axes.shape, definition.outputs)
        everything = (*layouts, *map(_contiguous, definition.output_types(dtypes), shapes))
        pairs = list(zip(definition.tensors, everything, strict=True))
        fixed = [
            _stride_order(layout) if layout and set(dynamic) & set(tensor.indices) else layout
            for tensor, layout in pairs
        ]
        static = [axes.of(index) for index in definition.indices if index not in dynamic]
        return Problem(
            Device.of(device),
            definition.name,
            definition.source,
            definition.problem_type(dtypes),
            tuple((tensor.name, layout) for tensor, layout in pairs),
            dims,
            chosen,
            dynamic,
            repr((fixed, static, chosen)),
        )

    def run(
        self,
        inputs: Sequence[Tensor | None],
        scalars: Sequence[float],
        dims: dict[str, int],
        chosen: tuple[int, ...] | None,
    ) -> Any:
        assert inputs[0] is not None
        layouts = tuple(None if x is None else _layout(x) for x in inputs)
        operator = _find(self, inputs[0].device, layouts, tuple(dims.items()), chosen)
        keywords: dict[str, Any] = dict(zip(self.definition.scalars, scalars, strict=True))
        if chosen is not None:
            keywords["axis"] = chosen or "all"
        if dims:
            keywords["dims"] = dims
        return operator(*inputs, **keywords)
