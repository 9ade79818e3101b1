"""A run is a sequence of kernels that one native call launches."""

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from warpfold._errors import InputError
from warpfold._runtime import Binding, Program
from warpfold.torch._compile.arrays import Buffer
from warpfold.torch._compile.kernel import Kernel, Region
from warpfold.torch._compile.sizes import Shape, Size, normal
from warpfold.torch._compile.workspace import place_temporaries
from warpfold.torch._problems import Layout

_Item = TypeVar("_Item", bound=Hashable)


class Table(Generic[_Item]):
    """Numbers its distinct items."""

    def __init__(self) -> None:
        self.positions: dict[_Item, int] = {}

    def add(self, item: _Item) -> int:
        return self.positions.setdefault(item, len(self.positions))


@dataclass
class Tables:
    """What a graph's runs refer to by position. Each entry may depend on the dynamic sizes."""

    numbers: Table[Size] = field(default_factory=Table)
    forms: Table[tuple[str, Shape, Shape, int]] = field(default_factory=Table)
    kernels: Table[Hashable] = field(default_factory=Table)
    instances: list[list[Kernel]] = field(default_factory=list)  # The launches of each kernel.

    def add_kernel(self, kernel: Kernel) -> int:
        layouts = tuple(region and region.layout() for region in kernel.tensors.values())
        sizes = tuple(kernel.dims.items()), kernel.axes, tuple(kernel.scalars)
        position = self.kernels.add((kernel.source, layouts, sizes))
        if position == len(self.instances):
            self.instances.append([])
        self.instances[position].append(kernel)
        return position


@dataclass
class Bound:
    """The tables' entries for one set of sizes."""

    binding: Binding
    numbers: list[int]
    forms: list[Layout]
    seconds: list[float] | None = None  # If it is a list, each launch adds its time.


def conforming_copy(x: Tensor, form: Layout, dtype: torch.dtype) -> Tensor:
    _, shape, strides, _ = form
    copy = torch.empty_strided(shape, strides, dtype=dtype, device=x.device)
    distinct = tuple(slice(1 if stride == 0 else None) for stride in strides)
    copy[distinct].copy_(x.detach()[distinct])
    return copy


class Run:
    def __init__(
        self,
        kernels: Sequence[Kernel],
        temporaries: Container[Buffer],
        existing: Container[Buffer],
        tables: Tables,
        device: torch.device,
    ) -> None:
        self.kernels, self.device = kernels, device
        self.has_copied_input = False
        used = dict.fromkeys(buffer for kernel in kernels for buffer in kernel.buffers())
        self.inputs = [each for each in used if each.source is not None or each in existing]
        given = set(self.inputs)
        self.outputs = [each for each in used if each not in given and each not in temporaries]
        self.written = {buffer for kernel in kernels for buffer in kernel.written()}
        offsets, size = place_temporaries(kernels, temporaries)
        tensors = {buffer: t for t, buffer in enumerate(self.inputs + self.outputs, 1)}

        def address(region: Region) -> tuple[int, int]:
            if region.buffer is None:
                return 0, tables.numbers.add(0)
            offset = offsets.get(region.buffer, 0) + region.offset * region.buffer.dtype.itemsize
            return tensors.get(region.buffer, 0), tables.numbers.add(normal(offset))

        def scatter(kernel: Kernel) -> tuple[tuple[int, int], int, int, bool] | None:
            if kernel.scatter is None:
                return None
            index, count, stride, wraps = kernel.scatter
            step = normal(stride * kernel.written()[-1].dtype.itemsize)
            return address(index), tables.numbers.add(count), tables.numbers.add(step), wraps

        steps = [
            (tables.add_kernel(k), list(map(address, k.regions())), scatter(k)) for k in kernels
        ]
        self.forms = [tables.forms.add(self.form(buffer)) for buffer in tensors]
        self.allocations = [(self.forms[tensors[b] - 1], b.dtype) for b in self.outputs]
        self.workspace = tables.numbers.add(size)
        self.program = Program(steps, self.forms, self.workspace)

    def form(self, buffer: Buffer) -> tuple[str, Shape, Shape, int]:
        dtype, shape, strides, alignment = Region(buffer, buffer.shape, buffer.strides).layout()
        # Weights that are mapped from a file may lie at any address, which a CPU can load from.
        is_loaded = buffer.dtype.is_floating_point and buffer not in self.written
        if is_loaded and self.device.type == "cpu" and alignment == buffer.dtype.itemsize:
            alignment = 1
        return dtype, shape, strides, alignment

    def launch(self, bound: Bound, *inputs: Tensor) -> list[Tensor]:
        device, forms, binding = self.device, bound.forms, bound.binding
        outputs = [
            torch.empty_strided(forms[form][1], forms[form][2], dtype=dtype, device=device)
            for form, dtype in self.allocations
        ]
        size = bound.numbers[self.workspace] + binding.scratch_bytes
        tensors = [torch.empty(size, dtype=torch.uint8, device=device), *inputs, *outputs]
        try:
            if misfit := self.program.run(binding, tensors, bound.seconds):
                self.launch_on_copies(bound, tensors, misfit)
        except InputError as error:
            if "out of range" not in str(error):
                raise
            raise IndexError(f"index out of range: {error}") from None
        return outputs

    def launch_on_copies(self, bound: Bound, tensors: list[Any], misfit: int) -> None:
        """For tensors whose strides or alignment are not those that were traced."""
        originals: dict[int, Tensor] = {}
        while misfit:
            if misfit in originals or misfit > len(self.inputs):
                raise AssertionError(f"a new tensor lacks the layout {self.forms[misfit - 1]}")
            buffer, form = self.inputs[misfit - 1], bound.forms[self.forms[misfit - 1]]
            self.has_copied_input |= buffer.source is not None and buffer.source.op == "placeholder"
            originals[misfit] = tensors[misfit]
            tensors[misfit] = conforming_copy(tensors[misfit], form, buffer.dtype)
            misfit = self.program.run(bound.binding, tensors, bound.seconds)
        for position, original in originals.items():
            if self.inputs[position - 1] in self.written:
                original.detach().copy_(tensors[position])
