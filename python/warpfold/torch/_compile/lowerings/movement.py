"""Operators that make, copy, gather or overwrite elements, and compute nothing."""

from typing import Any

import torch

from warpfold.torch._compile.arrays import Buffer, Destination, Unsupported, View, where
from warpfold.torch._compile.lowerings.registry import Context, in_memory, lowers
from warpfold.torch._compile.sizes import Shape, Size, is_static, normal, product

# Up to this many elements, computing both halves of a concatenation costs less than storing them.
LARGEST_FUSED_HALF = 256


@lowers("clone _to_copy lift_fresh_copy")
def convert(context: Context, x: View, **keywords: Any) -> View:
    if keywords.get("pin_memory"):
        raise Unsupported("it pins memory")
    return x


@lowers("copy")
def copy(context: Context, like: View, x: View, non_blocking: bool = False) -> View:
    return x


def _filled(context: Context, value: Any, keywords: dict[str, Any]) -> View:
    return convert(context, context.graph.constant(value, context.result.dtype), **keywords)


lowers("zeros zeros_like new_zeros")(lambda context, *_, **how: _filled(context, 0, how))
lowers("ones ones_like new_ones")(lambda context, *_, **how: _filled(context, 1, how))
lowers("scalar_tensor full full_like new_full fill.Scalar")(
    lambda context, *args, **how: _filled(context, args[-1], how)
)


@lowers("arange arange.start arange.start_step")
def arange(context: Context, *bounds: Any, **keywords: Any) -> View:
    if any(isinstance(each, float) for each in bounds) or context.result.dtype.itemsize < 4:
        raise Unsupported("it counts in floating point")
    graph = context.graph
    y = graph.positions(context.result.shape[0])
    if len(bounds) > 2:
        y = y * graph.constant(bounds[2], torch.int64)
    if len(bounds) > 1 and bounds[0] != 0:
        y = y + graph.constant(bounds[0], torch.int64)
    return convert(context, y, **keywords)


def _join(context: Context, parts: list[View], axis: int) -> View:
    """Each part is written to its place by a kernel of its own."""
    graph, result = context.graph, context.result
    parts = [part.to(result.dtype) for part in parts]
    whole = graph.stored(Buffer(result.dtype, result.shape, result.strides))
    start: Size = 0
    for part in parts:
        graph.write(part, Destination(whole.narrow(axis, start, part.shape[axis])))
        start = normal(start + part.shape[axis])
    return whole


@lowers("cat")
def concatenate(context: Context, parts: list[View], dim: int = 0) -> View:
    result = context.result
    axis = dim % len(result.shape)
    half = parts[0].shape[axis]
    is_fused = axis == len(result.shape) - 1 and is_static(half) and half <= LARGEST_FUSED_HALF
    if is_fused and len(parts) == 2 and parts[0].shape == parts[1].shape:
        halves = tuple(part.to(result.dtype) for part in parts)
        return context.graph.add("concat", halves, result.dtype, result.shape, axis)
    return _join(context, parts, axis)


@lowers("stack")
def stack(context: Context, parts: list[View], dim: int = 0) -> View:
    axis = dim % len(context.result.shape)
    axes = (*range(axis), None, *range(axis, parts[0].rank))
    return concatenate(context, [part.arrange(*axes) for part in parts], axis)


@lowers("constant_pad_nd")
def pad(context: Context, x: View, widths: list[Size], value: Any = 0) -> View:
    """On a GPU, PyTorch's attention pads its mask like this."""
    graph = context.graph
    padded = {x.rank - 1 - k // 2 for k, width in enumerate(widths) if width != 0}
    if len(padded) != 1 or not all(graph.sizes.at_most(0, width) for width in widths):
        raise Unsupported("it crops, or does not pad exactly one axis")
    (axis,) = padded
    first = 2 * (x.rank - 1 - axis)

    def border(width: Size) -> list[View]:
        shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
        return (
            [graph.constant(value, x.dtype).expand(shape)] if graph.sizes.at_most(1, width) else []
        )

    return _join(context, [*border(widths[first]), x, *border(widths[first + 1])], axis)


def _gather(context: Context, source: View, axis: int, strides: list[Size], index: View) -> View:
    """`strides` has the source's stride along each of the result's axes."""
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported(f"its positions are {index.dtype}")
    shape = context.result.shape
    args = in_memory(source).restride(shape, tuple(strides)), in_memory(index).expand(shape)
    along = source.shape[axis], source.strides[axis]
    return context.graph.add("gather", args, source.dtype, shape, along)


@lowers("embedding")
def embedding(context: Context, table: View, index: View, *_: object) -> View:
    rows = index.arrange(*range(index.rank), None)
    return _gather(context, table, 0, [*[0] * index.rank, table.strides[1]], rows)


def _with_zero(x: View, axis: int) -> list[Size]:
    return [0 if a == axis else stride for a, stride in enumerate(x.strides)]


@lowers("index_select")
def index_select(context: Context, x: View, dim: int, index: View) -> View:
    if x.rank == 0 or index.rank == 0:
        raise Unsupported("it has no axis")
    axis = dim % x.rank
    spread = index.arrange(0, *[None] * (x.rank - 1 - axis))
    return _gather(context, x, axis, _with_zero(x, axis), spread)


@lowers("gather")
def gather(context: Context, x: View, dim: int, index: View, sparse_grad: bool = False) -> View:
    if x.rank == 0 or index.rank != x.rank:
        raise Unsupported("it has no axis")
    axis, sizes = dim % x.rank, context.graph.sizes
    if not all(a == axis or sizes.at_most(index.shape[a], x.shape[a]) for a in range(x.rank)):
        raise Unsupported("its positions have a larger shape than its source")
    return _gather(context, x, axis, _with_zero(x, axis), index)


@lowers("index.Tensor")
def subscript(context: Context, x: View, indices: list[View | None]) -> View:
    """The positions are joined into one offset, which is -1 if any is out of range."""
    given = {axis: index for axis, index in enumerate(indices) if index}
    if not given or any(index.dtype not in (torch.int32, torch.int64) for index in given.values()):
        raise Unsupported("it takes a mask")
    graph = context.graph
    offset, fits = graph.constant(0, torch.int64), graph.constant(True, torch.bool)
    for axis, index in given.items():
        size, stride = (graph.constant(n[axis], torch.int64) for n in (x.shape, x.strides))
        at = index.to(torch.int64)
        at = where(at < 0, at + size, at)
        offset, fits = offset + at * stride, fits.apply("and", (at >= 0).apply("and", at < size))
    offset = where(fits, offset, -1)

    # As in NumPy, the positions' axes come first unless the subscripts are neighbours.
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [stride for axis, stride in enumerate(x.strides) if axis not in given]
    strides = [*others[:first], *[0] * offset.rank, *others[first:]]
    offset = offset.arrange(*range(offset.rank), *[None] * (len(others) - first))
    span = normal(1 + sum((x.shape[axis] - 1) * x.strides[axis] for axis in given))
    return _gather(context, x.restride((span,), (1,)), 0, strides, offset)


def _replace_slice(context: Context, x: "View | int", part: View, dim: int, index: Size) -> View:
    graph, shape = context.graph, context.result.shape
    axis = dim % len(shape)
    index = index if graph.sizes.at_most(0, index) else normal(index + shape[axis])
    is_chosen = graph.positions(shape[axis]).apply("==", graph.constant(index, torch.int64))
    part = part.to(context.result.dtype).arrange(*range(axis), None, *range(axis, part.rank))
    return where(is_chosen.arrange(0, *[None] * (len(shape) - 1 - axis)), part, x)


lowers("select_scatter")(_replace_slice)


@lowers("select_backward")
def select_backward(context: Context, dy: View, shape: Shape, dim: int, index: Size) -> View:
    return _replace_slice(context, 0, dy, dim, index)


def _check_writable(x: View, source: View) -> None:
    if x.array.op != "buffer" or x.broadcasts or source.array is x.array:
        raise Unsupported("it may overwrite its own source")


@lowers("copy_")
def overwrite(context: Context, x: View, source: View, non_blocking: bool = False) -> View:
    _check_writable(x, source)
    context.graph.write(source, Destination(x))
    return x


def _write_entry(x: View, axis: int, index: View, source: View, wraps: bool) -> View:
    graph = x.graph
    if graph.device.type != "cpu" or product(index.shape) != 1 or index.dtype != torch.int64:
        raise Unsupported("only one position, on the CPU, can be written in place")
    _check_writable(x, source)
    scatter = graph.require(index), x.shape[axis], x.strides[axis], wraps
    graph.write(source, Destination(x.narrow(axis, 0, 1), scatter))
    return x


@lowers("index_copy_")
def index_copy(context: Context, x: View, dim: int, index: View, source: View) -> View:
    if x.rank == 0 or source.rank != x.rank:
        raise Unsupported("it has no axis")
    return _write_entry(x, dim % x.rank, index, source, wraps=False)


@lowers("index_put_")
def index_put(
    context: Context, x: View, indices: list[View | None], source: View, accumulate: bool = False
) -> View:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    if accumulate or len(given) != 1 or given[0][1].rank != 1:
        raise Unsupported("it accumulates, or has several axes of positions")
    return _write_entry(x, *given[0], source, wraps=True)
