"""An operator file in a graph. Its kernel joins the run around it, but is not fused with it."""

from collections.abc import Sequence

from warpfold.torch._compile.arrays import Buffer, Call, Unsupported, View
from warpfold.torch._compile.lowerings.registry import Context
from warpfold.torch._compile.sizes import Size, divide, is_static, normal
from warpfold.torch._problems import Definition
from warpfold.torch._shapes import Axes


def _quotient(a: Size, b: Size) -> Size:
    if (quotient := divide(normal(a), normal(b))) is None:
        raise Unsupported("a split axis is not known to divide")
    return quotient


def lower_call(
    context: Context,
    definition: Definition,
    inputs: Sequence[View | None],
    scalars: Sequence[float],
    dims: dict[str, Size],
    chosen: tuple[int, ...] | None,
) -> View | tuple[View, ...]:
    graph = context.graph
    axes = Axes(definition, [x.shape if x else None for x in inputs], dims, chosen, _quotient)
    if not all(graph.sizes.at_most(1, size) for size in axes.sizes):
        raise Unsupported("it has an empty axis")
    dtypes = definition.output_types([x.dtype if x else None for x in inputs])
    outputs = []
    for tensor, dtype, result in zip(definition.outputs, dtypes, context.results, strict=True):
        shape = result.shape if result else tuple(map(normal, axes.shape(tensor)))
        strides = result.strides if result else graph.dense_strides(shape)
        outputs.append(graph.stored(Buffer(dtype, shape, strides)))
    stored = [x and graph.require(x) for x in inputs]
    dynamic = tuple(i for i in definition.indices if not all(map(is_static, axes.of(i))))
    place = graph.next_number(), graph.origin
    graph.steps.append(
        Call(*place, definition, stored, outputs, dims, chosen, list(scalars), dynamic)
    )
    return tuple(outputs) if len(outputs) > 1 else outputs[0]
