"""A graph as kernels and fallbacks, for all the dynamic sizes that pass its guards."""

from collections.abc import Callable

import torch
from torch import fx

from warpfold._runtime import Binding, BoundKernel
from warpfold.torch._compile.arrays import ArrayGraph, Fallback
from warpfold.torch._compile.assemble import Assembly
from warpfold.torch._compile.fusion import Unfusable, fuse
from warpfold.torch._compile.kernel import Kernel
from warpfold.torch._compile.runs import Bound
from warpfold.torch._compile.sizes import Assumptions, Shape, Size, evaluator, is_static
from warpfold.torch._compile.translate import Translation
from warpfold.torch._kernel_cache import Sources, bind_all
from warpfold.torch._problems import Device, Layout, Problem

Resolve = Callable[[Size], int]


def _concrete(layout: tuple[str, Shape, Shape, int], resolve: Resolve) -> Layout:
    dtype, shape, strides, alignment = layout
    return dtype, tuple(map(resolve, shape)), tuple(map(resolve, strides)), alignment


class _Launch:
    """One of a plan's distinct kernels."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.layouts = {
            name: part.layout() if part else None for name, part in kernel.tensors.items()
        }
        self.sizes = [*kernel.dims.values()]
        for _, shape, strides, _ in filter(None, self.layouts.values()):
            self.sizes += (*shape, *strides)
        self.family = repr(self.describe(lambda size: size if is_static(size) else -1))
        self.sizes += (each for each in kernel.scalars if not isinstance(each, float))
        self.is_static = all(map(is_static, self.sizes))
        self.bound: BoundKernel | None = None

    def describe(
        self, resolve: Resolve
    ) -> tuple[
        tuple[tuple[str, Layout | None], ...], tuple[tuple[str, int], ...], tuple[int, ...] | None
    ]:
        layouts = ((name, each and _concrete(each, resolve)) for name, each in self.layouts.items())
        dims = ((name, resolve(size)) for name, size in self.kernel.dims.items())
        return tuple(layouts), tuple(dims), self.kernel.axes

    def problem(self, device: Device, resolve: Resolve) -> tuple[Problem, list[float]]:
        kernel = self.kernel
        head = device, kernel.name, kernel.source, kernel.dtype
        scalars = [each if isinstance(each, float) else resolve(each) for each in kernel.scalars]
        return Problem(*head, *self.describe(resolve), kernel.dynamic, self.family), scalars


class Plan:
    def __init__(
        self,
        source: fx.GraphModule,
        device: torch.device,
        symbols: dict[Size, int],
        alignments: dict[fx.Node, int],
        refused: dict[fx.Node, str],
    ) -> None:
        sizes = Assumptions(symbols)
        self.device = device
        translation = Translation(source.graph, ArrayGraph(sizes, device), alignments, refused)
        self.steps: list[Kernel | Fallback] = fuse(translation.graph)
        assembly = Assembly(source, translation, self.steps)
        self.module, self.runs, self.tables = assembly.module, assembly.runs, assembly.tables
        self.launches = [_Launch(kernels[0]) for kernels in self.tables.instances]

        needed = [*self.tables.numbers.positions]
        needed += (size for form in self.tables.forms.positions for size in (*form[1], *form[2]))
        needed += (size for launch in self.launches for size in launch.sizes)
        self._formulas = list(dict.fromkeys(size for size in needed if not is_static(size)))
        self._evaluate = evaluator(list(symbols), self._formulas)
        self._guards = evaluator(list(symbols), sizes.guards)

    def admits(self, values: tuple[int, ...]) -> bool:
        return all(slack >= 0 for slack in self._guards(*values))

    def _resolver(self, values: tuple[int, ...]) -> Resolve:
        known = dict(zip(self._formulas, self._evaluate(*values), strict=True))
        return lambda size: size if type(size) is int else known[size]

    def problems(self, values: tuple[int, ...]) -> list[tuple[Problem, int]]:
        """Each distinct problem, and how often a call runs it."""
        device, resolve = Device.of(self.device), self._resolver(values)
        pairs = zip(self.launches, self.tables.instances, strict=True)
        return [(launch.problem(device, resolve)[0], len(kernels)) for launch, kernels in pairs]

    def bind(self, values: tuple[int, ...], sources: Sources) -> Bound:
        """Compiles or loads the kernels for these sizes. Raises Unfusable if one fails."""
        device, resolve = Device.of(self.device), self._resolver(values)
        kernels = {n: each.bound for n, each in enumerate(self.launches) if each.is_static}
        stale = [n for n in range(len(self.launches)) if kernels.get(n) is None]
        found = bind_all([self.launches[n].problem(device, resolve) for n in stale], sources)
        failed: dict[fx.Node, str] = {}
        for number, kernel in zip(stale, found, strict=True):
            if isinstance(kernel, str):
                nodes = (node for each in self.tables.instances[number] for node in each.origins)
                failed |= dict.fromkeys(nodes, f"its kernel failed: {kernel}")
            else:
                kernels[number] = self.launches[number].bound = kernel.bound
        if failed:
            raise Unfusable(failed)
        numbers = list(map(resolve, self.tables.numbers.positions))
        forms = [_concrete(form, resolve) for form in self.tables.forms.positions]
        bound = [kernel for _, kernel in sorted(kernels.items()) if kernel]
        return Bound(Binding(device.dlpack, bound, numbers, forms), numbers, forms)
