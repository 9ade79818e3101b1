"""One launch of an operator on parts of buffers, for any values of the dynamic sizes."""

import math
from dataclasses import dataclass

from torch import fx

from warpfold.torch._compile.arrays import Buffer, Call, View
from warpfold.torch._compile.sizes import Shape, Size, known_factor
from warpfold.torch._problems import TYPE_NAMES


@dataclass(frozen=True)
class Region:
    buffer: Buffer | None  # None for an input that is never read.
    shape: Shape = ()
    strides: Shape = ()
    offset: Size = 0
    moves_by: Size = 0  # A multiple of this is added to the offset when the kernel runs.

    @staticmethod
    def of(view: View) -> "Region":
        return Region(view.array.store(), view.shape, view.strides, view.offset)

    def layout(self) -> tuple[str, Shape, Shape, int]:
        if self.buffer is None:
            return "f32", (), (), 4
        elements = math.gcd(known_factor(self.offset), known_factor(self.moves_by))
        alignment = math.gcd(self.buffer.alignment, elements * self.buffer.dtype.itemsize)
        return TYPE_NAMES[self.buffer.dtype], self.shape, self.strides, alignment


@dataclass(eq=False)
class Kernel:
    number: int
    origins: list[fx.Node]
    name: str
    source: str  # The operator's file.
    tensors: dict[str, Region | None]  # In the operator's order. An absent one is None.
    outputs: int  # How many of the last tensors it writes.
    scalars: list[Size | float]
    dims: dict[str, Size]
    dynamic: tuple[str, ...]
    dtype: str = "f32"
    axes: tuple[int, ...] | None = None
    scatter: tuple[Region, Size, Size, bool] | None = None  # As in Destination.

    def regions(self) -> list[Region]:
        return [region for region in self.tensors.values() if region]

    def buffers(self) -> list[Buffer]:
        regions = self.regions() + ([self.scatter[0]] if self.scatter else [])
        return [region.buffer for region in regions if region.buffer]

    def written(self) -> list[Buffer]:
        return [region.buffer for region in self.regions()[-self.outputs :] if region.buffer]


def kernel_of_call(call: Call) -> Kernel:
    definition, views = call.definition, [*call.inputs, *call.outputs]
    regions = [Region.of(view) if view else None for view in views]
    return Kernel(
        call.number,
        [call.origin] if call.origin else [],
        definition.name,
        definition.source,
        {tensor.name: region for tensor, region in zip(definition.tensors, regions, strict=True)},
        len(call.outputs),
        list(call.scalars),
        call.dims,
        call.dynamic,
        definition.problem_type([view.dtype if view else None for view in call.inputs]),
        call.axes,
    )
