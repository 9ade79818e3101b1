"""Max pooling, as the maximum of one strided view for each place in the window."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from warpfold.torch._compile.arrays import Buffer, Destination, Unsupported, View
from warpfold.torch._compile.lowerings.registry import Context, in_memory, lowers, real
from warpfold.torch._compile.sizes import is_static

MOST_TAPS = 25
MOST_KERNELS = 9


class _Band(NamedTuple):
    """Neighbouring outputs along one axis, whose windows have the same places inside the input."""

    first: int
    size: int
    taps: list[int]  # The input's positions in the first one's window.


def _bands(inputs: int, outputs: int, window: int, stride: int, pad: int, gap: int) -> list[_Band]:
    def inside(output: int) -> list[int]:
        return [k for k in range(window) if 0 <= output * stride - pad + k * gap < inputs]

    bands = []
    for places, group in itertools.groupby(range(outputs), inside):
        first, *rest = group
        bands.append(_Band(first, 1 + len(rest), [first * stride - pad + k * gap for k in places]))
    return bands


@lowers("max_pool2d_with_indices")
def max_pool(
    context: Context,
    x: View,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> tuple[View, None]:
    """Padding cuts the output into bands, so that no kernel needs a mask."""
    graph, result = context.graph, context.result
    if context.results[1]:
        raise Unsupported("its gradient needs PyTorch's positions")
    pairs = x.shape[-2:], result.shape[-2:], window, stride or window, padding, dilation
    if not all(is_static(each) for pair in pairs for each in pair):
        raise Unsupported("its image or its window has a dynamic size")
    if window[0] * window[-1] > MOST_TAPS:
        raise Unsupported("its window is large")
    down, across = ([pair[axis] for pair in pairs] for axis in (0, -1))
    regions = list(itertools.product(_bands(*down), _bands(*across)))
    if len(regions) > MOST_KERNELS or not all(band.taps for each in regions for band in each):
        raise Unsupported("its padding is wide")

    x = real(in_memory(x))
    *outer, height, width = x.strides
    strides = (*outer, height * down[3], width * across[3])
    y = graph.stored(Buffer(result.dtype, result.shape, result.strides))
    for rows, columns in regions:
        part = y.narrow(y.rank - 2, rows.first, rows.size)
        part = part.narrow(y.rank - 1, columns.first, columns.size)
        taps = itertools.product(rows.taps, columns.taps)
        views = (x.restride(part.shape, strides, i * height + j * width) for i, j in taps)
        graph.write(functools.reduce(lambda a, b: a.apply("max", b), views), Destination(part))
    return y, None
