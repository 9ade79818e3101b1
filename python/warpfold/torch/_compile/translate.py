"""Lowers a graph of ATen operators to arrays. What has no lowering becomes a fallback."""

import operator
from collections import Counter
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses.fake_tensor import FakeTensor

from warpfold.torch._compile.arrays import ArrayGraph, Buffer, Fallback, Unsupported, View
from warpfold.torch._compile.lowerings import LOWERINGS, Context, Result
from warpfold.torch._compile.reinplace import EXCLUSIVE, storages
from warpfold.torch._compile.sizes import Shape, Size
from warpfold.torch._problems import FULL_ALIGNMENT, TYPE_NAMES

aten = torch.ops.aten
# Their results are described wholly by their sizes, strides and offsets.
VIEWS = {
    *(aten.view.default, aten._unsafe_view.default, aten._reshape_alias.default),
    *(aten.t.default, aten.transpose.int, aten.permute.default, aten.expand.default),
    *(aten.slice.Tensor, aten.select.int, aten.diagonal.default, aten.unfold.default),
    *(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.unsqueeze.default),
    *(aten.split.Tensor, aten.split_with_sizes.default, aten.unbind.int),
    *(aten.alias.default, aten.detach.default),
}


def mutates(node: fx.Node) -> bool:
    """Only an operator with a schema can show that it does not."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return isinstance(node.target, torch._ops.OperatorBase) or node.op == "call_module"


def is_empty(node: fx.Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, Tensor) and any(type(n) is int and n == 0 for n in example.shape)


def _is_integer(example: object) -> bool:
    return isinstance(example, torch.SymInt | int) and not isinstance(example, bool)


def _used_arguments(node: fx.Node) -> tuple[Any, ...]:
    """A growing cache starts as an empty tensor, which `cat` passes over."""
    if node.target is not aten.cat.default:
        return node.args
    parts: Any = node.args[0]
    return [part for part in parts if not is_empty(part)], *node.args[1:]


class Translation:
    def __init__(
        self,
        source: fx.Graph,
        graph: ArrayGraph,
        alignments: dict[fx.Node, int],
        refused: dict[fx.Node, str],
    ) -> None:
        self.graph = graph
        self.alignments = alignments  # Of the inputs.
        # By node: a view, a size, a list of views, or why a kernel cannot use it.
        self.values: dict[fx.Node, Any] = {}
        self.kept: set[fx.Node] = set()  # The nodes that PyTorch gives.
        self.views: set[fx.Node] = set()  # Those that PyTorch runs only if it needs their results.
        inputs = Counter(s for node in source.find_nodes(op="placeholder") for s in storages(node))
        self.shared_storages = {storage for storage, count in inputs.items() if count > 1}
        for node in source.nodes:
            graph.origin = node
            if node.op == "call_function" and mutates(node) and not node.meta.get(EXCLUSIVE):
                graph.epoch += 1
            try:
                if node in refused:
                    raise Unsupported(refused[node])
                self.values[node] = self.lower(node)
            except Unsupported as reason:
                self.keep(node, str(reason))

    def layout(self, value: object) -> tuple[Result, Size]:
        """Of a tensor that a kernel can use, with its offset in its storage."""
        if type(value) is not FakeTensor or value.layout != torch.strided or value.is_nested:
            raise Unsupported("one of its values is no dense tensor")
        if value.dtype not in TYPE_NAMES or value.is_neg():
            raise Unsupported(f"it has a tensor of {value.dtype}")
        if value.device != self.graph.device:
            raise Unsupported(f"it has a tensor on {value.device}")
        sizes = self.graph.sizes
        shape, strides = tuple(map(sizes.read, value.shape)), tuple(map(sizes.read, value.stride()))
        offset = sizes.read(value.storage_offset())
        if any(each is None for each in (*shape, *strides, offset)):
            raise Unsupported("its sizes depend on data")
        if not all(sizes.at_most(1, size) for size in shape):
            raise Unsupported("it has an empty tensor")
        return Result(value.dtype, shape, strides), offset

    def size(self, example: Any) -> Size:
        if (size := self.graph.sizes.read(example)) is None:
            raise Unsupported("one of its values depends on data")
        return size

    def argument(self, node: fx.Node) -> Any:
        value = self.values[node]
        if isinstance(value, Unsupported):
            raise Unsupported(*value.args)
        return value

    def lower(self, node: fx.Node) -> Any:
        example = node.meta.get("val")
        if node.op != "call_function":
            raise Unsupported
        is_operator = isinstance(node.target, torch._ops.OperatorBase)
        if _is_integer(example) and (not is_operator or str(node.target).startswith("aten.sym_")):
            return self.size(example)
        if node.target is operator.getitem:
            whole: Any = node.args[0]
            if whole in self.kept:
                raise Unsupported
            if whole in self.views:
                self.views.add(node)
            return self.values[whole][node.args[1]]
        if node.target in VIEWS:
            return self.lower_view(node, example)
        if node.target not in LOWERINGS:
            raise Unsupported("warpfold has no formula for it")

        args, keywords = fx.map_arg((_used_arguments(node), node.kwargs), self.argument)
        if mutates(node):
            if storages(node.all_input_nodes[0]) & self.shared_storages:
                raise Unsupported("it writes memory that two inputs share")
            return LOWERINGS[node.target](Context(self.graph, []), *args, **keywords)
        if not isinstance(example, list | tuple):
            context = Context(self.graph, [self.result(example)])
            return self.finish(LOWERINGS[node.target](context, *args, **keywords), context.result)
        if any(user.target is not operator.getitem for user in node.users):
            raise Unsupported("its results are used together")
        used = {user.args[1] for user in node.users}
        results = [self.result(each) if k in used else None for k, each in enumerate(example)]
        views = LOWERINGS[node.target](Context(self.graph, results), *args, **keywords)
        return [each and self.finish(view, each) for view, each in zip(views, results, strict=True)]

    def lower_view(self, node: fx.Node, example: Any) -> View | list[View]:
        base: Any = node.args[0]
        view: View = self.argument(base)
        _, start = self.layout(base.meta["val"])
        several = isinstance(example, list | tuple)
        layouts = [self.layout(each) for each in (example if several else [example])]
        views = [view.restride(part.shape, part.strides, at - start) for part, at in layouts]
        self.views.add(node)
        return views if several else views[0]

    def result(self, example: object) -> Result:
        result, offset = self.layout(example)
        if result.dtype.is_floating_point and result.dtype.itemsize == 1:
            raise Unsupported("warpfold's 8-bit floats saturate, and PyTorch's do not")
        dense: Shape = self.graph.dense_strides(result.shape, result.strides)
        axes = zip(result.shape, result.strides, dense, strict=True)
        if offset != 0 or any(size != 1 and a != b for size, a, b in axes):
            raise Unsupported("its result is not dense")
        return result

    def finish(self, view: View | None, result: Result) -> View:
        """Rounds as PyTorch does after each operator, and gives PyTorch's strides."""
        if view is None:
            raise Unsupported("warpfold has no formula for one of its results")
        if view.array.is_result and view.array.origin is self.graph.origin:
            return view
        view = self.graph.cast(view.expand(result.shape), result.dtype, result.strides)
        view.array.is_result = True
        return view

    def expose(self, node: fx.Node) -> None:
        """Has the node's value exist as a tensor. Views stay views, so they alias as in PyTorch."""
        if node in self.views or (node not in self.kept and mutates(node)):
            base: Any = node.args[0]
            self.expose(base)
        elif node not in self.kept and isinstance(self.values[node], View):
            self.graph.require(self.values[node]).array.store().escapes = True

    def keep(self, node: fx.Node, reason: str) -> None:
        for each in node.all_input_nodes:
            self.expose(each)
        self.kept.add(node)
        self.graph.steps.append(Fallback(self.graph.next_number(), node, reason))
        example = node.meta.get("val")
        try:
            if _is_integer(example):
                self.values[node] = self.size(example)
            elif node.meta.get(EXCLUSIVE):
                self.values[node] = self.values[node.all_input_nodes[0]]
            else:
                self.values[node] = self.graph.stored(self.buffer(node, example))
        except Unsupported as cause:
            self.values[node] = cause

    def buffer(self, node: fx.Node, example: Tensor | None) -> Buffer:
        result, offset = self.layout(example)
        is_fresh = offset == 0 and not getattr(node.target, "is_view", False) and not mutates(node)
        alignment = FULL_ALIGNMENT if is_fresh and node.op == "call_function" else 0
        alignment = self.alignments.get(node, alignment or result.dtype.itemsize)
        return Buffer(result.dtype, result.shape, result.strides, alignment, node)
