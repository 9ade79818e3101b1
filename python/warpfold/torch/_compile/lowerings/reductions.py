"""Reductions, softmax and the norms, and their gradients."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from warpfold.torch._compile.arrays import Reduction, Unsupported, View, where
from warpfold.torch._compile.lowerings.registry import Context, lowers, real, widen
from warpfold.torch._compile.sizes import Size, divide, product

Dims = int | Sequence[int] | None
Results = tuple[View | None, ...]


def _axes(x: View, dims: Dims) -> tuple[int, ...]:
    """No dims mean all."""
    dims = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return tuple(sorted({dim % x.rank for dim in dims})) if x.rank else ()


def _reduce(reducer: str, x: View, axes: Iterable[int]) -> View:
    return x.graph.reduce(x, Reduction(reducer, tuple(axes)))


def _without(x: View, axes: Iterable[int], keepdim: bool = False) -> View:
    dropped = set(axes)
    return x if keepdim else x.arrange(*(axis for axis in range(x.rank) if axis not in dropped))


def _count(x: View, axes: Iterable[int]) -> View:
    return x.graph.constant(product(x.shape[axis] for axis in axes), x.dtype)


def _plain(reducer: str) -> Callable[..., View]:
    def lowering(
        context: Context, x: View, dims: Dims = None, keepdim: bool = False, dtype: object = None
    ) -> View:
        if not reducer.startswith("arg"):
            x = x.to(context.result.dtype)
        if x.dtype == torch.bool:
            raise Unsupported("it reduces booleans")
        axes = _axes(x, dims)
        return _without(_reduce(reducer, widen(x), axes), axes, keepdim)

    return lowering


lowers("sum sum.dim_IntList")(_plain("sum"))
lowers("mean mean.dim")(_plain("mean"))
lowers("prod prod.dim_int")(_plain("prod"))
lowers("amax max")(_plain("max"))
lowers("amin min")(_plain("min"))
lowers("argmax")(_plain("argmax"))
lowers("argmin")(_plain("argmin"))


def _with_position(reducer: str) -> Callable[..., Results]:
    def lowering(context: Context, x: View, dim: int, keepdim: bool = False) -> Results:
        if x.dtype == torch.bool:
            raise Unsupported("it reduces booleans")
        axes, x = _axes(x, dim), widen(x)
        reducers = reducer, f"arg{reducer}"
        return tuple(_without(_reduce(each, x, axes), axes, keepdim) for each in reducers)

    return lowering


lowers("max.dim")(_with_position("max"))
lowers("min.dim")(_with_position("min"))


def _quantifier(reducer: str) -> Callable[..., View]:
    def lowering(context: Context, x: View, dim: int | None = None, keepdim: bool = False) -> View:
        axes = _axes(x, dim)
        truths = x.to(torch.bool).to(torch.int32)
        return _without(_reduce(reducer, truths, axes), axes, keepdim).to(torch.bool)

    return lowering


lowers("any any.dim")(_quantifier("max"))
lowers("all all.dim")(_quantifier("min"))


def _moments(x: View, axes: Iterable[int]) -> tuple[View, View, View]:
    """The mean, the deviations from it, and their mean square."""
    mean = _reduce("mean", x, axes := tuple(axes))
    deviation = x - mean
    return mean, deviation, _reduce("mean", deviation * deviation, axes)


def _corrected(variance: View, x: View, axes: tuple[int, ...], correction: float) -> View:
    if correction == 0:
        return variance
    if not x.graph.sizes.at_most(math.floor(correction) + 1, product(x.shape[a] for a in axes)):
        raise Unsupported("it has no degrees of freedom")
    return variance * (_count(x, axes) / (_count(x, axes) - correction))


@lowers("var_mean.correction")
def var_mean(
    context: Context, x: View, dims: Dims = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[View, View]:
    if not isinstance(correction, int | float | None):
        raise Unsupported("its correction is dynamic")
    axes, x = _axes(x, dims), real(x)
    mean, _, variance = _moments(x, axes)
    variance = _corrected(variance, x, axes, 1 if correction is None else correction)
    return _without(variance, axes, keepdim), _without(mean, axes, keepdim)


@lowers("var.correction")
def var(context: Context, *args: Any, **keywords: Any) -> View:
    return var_mean(context, *args, **keywords)[0]


@lowers("std.correction")
def std(context: Context, *args: Any, **keywords: Any) -> View:
    return var(context, *args, **keywords).apply("sqrt")


@lowers("linalg_vector_norm")
def vector_norm(
    context: Context,
    x: View,
    order: Any = 2,
    dims: Dims = None,
    keepdim: bool = False,
    dtype: object = None,
) -> View:
    axes, x = _axes(x, dims), real(x.to(context.result.dtype))
    if order not in (1, 2, math.inf):
        raise Unsupported(f"its order is {order}")
    if order == 2 and product(x.shape[axis] for axis in axes) != 1:
        norm = _reduce("sum", x * x, axes).apply("sqrt")
    else:
        norm = _reduce("sum" if order == 1 else "max", x.apply("abs"), axes)
    return _without(norm, axes, keepdim)


@lowers("logsumexp")
def logsumexp(context: Context, x: View, dims: Dims, keepdim: bool = False) -> View:
    axes, x = _axes(x, dims), real(x.to(context.result.dtype))
    peak = _reduce("max", x, axes)
    total = _reduce("sum", (x - peak).apply("exp"), axes).apply("log") + peak
    return _without(where(peak.apply("abs").apply("==", math.inf), peak, total), axes, keepdim)


def _softmax(x: View, dim: int) -> tuple[View, View]:
    peak = _reduce("max", x, _axes(x, dim))
    weight = (x - peak).apply("exp")
    return weight * (1 / _reduce("sum", weight, _axes(x, dim))), peak


@lowers("_softmax")
def softmax(context: Context, x: View, dim: int, half_to_float: bool) -> View:
    return _softmax(real(x), dim)[0]


@lowers("_safe_softmax")
def safe_softmax(context: Context, x: View, dim: int, dtype: object = None) -> View:
    y, peak = _softmax(real(x.to(context.result.dtype)), dim)
    return where(peak.apply("==", -math.inf), 0, y)


@lowers("_log_softmax")
def log_softmax(context: Context, x: View, dim: int, half_to_float: bool) -> View:
    axes, x = _axes(x, dim), real(x)
    shifted = x - _reduce("max", x, axes)
    return shifted - _reduce("sum", shifted.apply("exp"), axes).apply("log")


@lowers("_softmax_backward_data")
def softmax_backward(context: Context, dy: View, y: View, dim: int, dtype: object) -> View:
    dy, y = real(dy), real(y)
    return y * (dy - _reduce("sum", dy * y, _axes(y, dim)))


@lowers("_log_softmax_backward_data")
def log_softmax_backward(context: Context, dy: View, y: View, dim: int, dtype: object) -> View:
    dy = real(dy)
    return dy - real(y).apply("exp") * _reduce("sum", dy, _axes(y, dim))


def _affine(y: View, weight: View | None, bias: View | None) -> View:
    y = y if weight is None else y * weight.to(y.dtype)
    return y if bias is None else y + bias.to(y.dtype)


def _last_axes(x: View, shape: Sequence[Size]) -> range:
    return range(x.rank - len(shape), x.rank)


@lowers("native_layer_norm")
def layer_norm(
    context: Context, x: View, shape: list[Size], weight: View | None, bias: View | None, eps: float
) -> Results:
    mean, deviation, variance = _moments(real(x), _last_axes(x, shape))
    gain = (variance + eps).apply("rsqrt")
    return _affine(deviation * gain, weight, bias), mean, gain


@lowers("_fused_rms_norm")
def rms_norm(
    context: Context, x: View, shape: list[Size], weight: View | None, eps: float | None
) -> Results:
    x = real(x)
    square = _reduce("mean", x * x, _last_axes(x, shape))
    gain = (square + (torch.finfo(x.dtype).eps if eps is None else eps)).apply("rsqrt")
    return _affine(x * gain, weight, None), gain


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    context: Context,
    dy: View,
    x: View,
    shape: list[Size],
    mean: View,
    gain: View,
    weight: View | None,
    *_: object,
) -> Results:
    axes, rows = _last_axes(x, shape), range(x.rank - len(shape))
    dy = real(dy)

    def unit() -> View:  # Each kernel computes its own, which is faster than storing it.
        return (x.to(dy.dtype) - mean.to(dy.dtype)) * gain.to(dy.dtype)

    pull, own = _affine(dy, weight, None), unit()
    dx = pull - _reduce("mean", pull, axes) - own * _reduce("mean", pull * own, axes)
    sums = (_reduce("sum", term, rows) for term in (dy * unit(), dy))
    return dx * gain.to(dy.dtype), *(_without(each, rows) for each in sums)


def _per_channel(values: View | None, x: View) -> View | None:
    return values and values.to(x.dtype).arrange(0, *[None] * (x.rank - 2))


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    context: Context,
    x: View,
    weight: View | None,
    bias: View | None,
    mean: View,
    variance: View,
    momentum: float,
    eps: float,
) -> Results:
    x = real(x)
    gain = _affine((variance.to(x.dtype) + eps).apply("rsqrt"), weight, None)
    centred = x - mean.to(x.dtype).arrange(0, *[None] * (x.rank - 2))
    return _affine(centred, _per_channel(gain, x), _per_channel(bias, x)), None, None


@lowers("_native_batch_norm_legit_functional")
def batch_norm_training(
    context: Context,
    x: View,
    weight: View | None,
    bias: View | None,
    running_mean: View,
    running_variance: View,
    training: bool,
    momentum: float,
    eps: float,
) -> Results:
    if not training:
        raise Unsupported("it is not training")
    axes, x = (0, *range(2, x.rank)), real(x)
    mean, deviation, variance = _moments(x, axes)
    gain = (variance + eps).apply("rsqrt")
    y = _affine(deviation * gain, _per_channel(weight, x), _per_channel(bias, x))
    pairs = (running_mean, mean), (running_variance, _corrected(variance, x, axes, 1))
    running = (a.to(x.dtype) * (1 - momentum) + b.arrange(1) * momentum for a, b in pairs)
    return y, mean.arrange(1), gain.arrange(1), *running


@lowers("native_group_norm")
def group_norm(
    context: Context, x: View, weight: View | None, bias: View | None, *sizes_and_eps: Any
) -> Results:
    *_, groups, eps = sizes_and_eps
    if (members := divide(x.shape[1], groups)) is None:
        raise Unsupported("its groups are dynamic")
    x = real(x)
    grouped = x.split(1, groups, members)
    axes = range(2, grouped.rank)
    mean, deviation, variance = _moments(grouped, axes)
    gain = (variance + eps).apply("rsqrt")
    graph = context.graph
    unit = graph.cast(deviation * gain, x.dtype, graph.dense_strides(grouped.shape))
    unit = unit.restride(x.shape, graph.dense_strides(x.shape))
    y = _affine(unit, _per_channel(weight, x), _per_channel(bias, x))
    return y, mean.arrange(0, 1), gain.arrange(0, 1)
