"""Matrix products and attention, where they are faster than PyTorch's libraries."""

import math
from typing import Any

import torch

from warpfold.torch._compile.arrays import Reduction, Unsupported, View, where
from warpfold.torch._compile.lowerings.registry import Context, in_memory, lowers, real
from warpfold.torch._compile.sizes import Size, divide

# Up to so many rows, a product is bound by memory. Beyond, the vendors' libraries gain from tensor
# cores, AMX and AVX-512's dot products, which warpfold does not use.
MOST_ROWS = {"cpu": 32, "cuda": 8}
MOST_ROWS_WITH_AVX2 = 256
MOST_ROWS_WITH_BF16_DOT = 16
MOST_QUERIES = {"cpu": 32, "cuda": 1}
LARGEST_HEAD = 256


def _is_faster(a: View, b: View) -> bool:
    """Than PyTorch's library, by measurements on a CPU and by a guess on a GPU."""
    graph, rows, columns = a.graph, a.shape[-2], b.shape[-1]
    most_rows = most_columns = MOST_ROWS[graph.device.type]
    on_cpu = graph.device.type == "cpu"
    if on_cpu and torch.backends.cpu.get_cpu_capability() == "AVX2":
        if a.dtype.itemsize == 2:  # The library has no good kernel for these.
            return True
        if a.strides[-1] == 1 and b.strides[-2] == 1:  # As in a linear layer.
            most_rows = MOST_ROWS_WITH_AVX2
    elif on_cpu and a.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported():
        most_rows = most_columns = MOST_ROWS_WITH_BF16_DOT
    return graph.sizes.at_most(rows, most_rows) or graph.sizes.at_most(columns, most_columns)


def _operand(x: View, reads: Size) -> View:
    """Stores the operand of a product, unless it only repeats or converts what is in memory."""
    array = x.array
    if array.op == "cast" and array.is_result:
        (source,) = array.args
        if source.broadcasts and source.dtype == array.dtype:
            in_memory(source)
            return real(x)
        if source.array.op == "buffer" and x.graph.sizes.at_most(reads, MOST_ROWS["cuda"]):
            return real(x)
    return real(in_memory(x))


def _sum_of_products(a: View, b: View, axis: int, **how: Any) -> View:
    terms = a * b
    total = a.graph.reduce(terms, Reduction("sum", (axis,), **how))
    terms.array.is_virtual = total is not terms
    return total


@lowers("mm bmm")
def matmul(context: Context, a: View, b: View) -> View:
    rows, columns = a.shape[-2], b.shape[-1]
    if a.dtype.itemsize == 1 or a.dtype != b.dtype:
        raise Unsupported(f"it multiplies {a.dtype} by {b.dtype}")
    if not _is_faster(a, b):
        raise Unsupported("PyTorch's library is faster for so many rows")
    batch = range(a.rank - 2)
    a = _operand(a, columns).arrange(*batch, -2, None, -1)
    b = _operand(b, rows).arrange(*batch, None, -1, -2)
    return _sum_of_products(a, b, a.rank - 1, is_product=True).arrange(*range(a.rank - 1))


@lowers("addmm baddbmm")
def addmm(context: Context, c: View, a: View, b: View, *, beta: Any = 1, alpha: Any = 1) -> View:
    if not (isinstance(alpha, int | float) and isinstance(beta, int | float)) or alpha == 0:
        raise Unsupported("its factors are dynamic or 0")
    y = matmul(context, a, b) * alpha
    return y if beta == 0 else y + c.to(y.dtype) * beta


@lowers("mv")
def matvec(context: Context, a: View, v: View) -> View:
    return matmul(context, a, v.arrange(0, None)).arrange(0)


def _attend(
    context: Context, q: View, k: View, v: View, mask: View | None, causal: bool, scale: Any
) -> tuple[View | None, ...]:
    """Its axes are the batch, the key's head, the query heads that share it, queries, keys, and
    the elements of a head."""
    graph = context.graph
    (batch, heads, queries, width), keys = q.shape, k.shape[2]
    most = MOST_QUERIES[graph.device.type]
    if not graph.sizes.at_most(queries, most):
        raise Unsupported(f"PyTorch's kernel is faster for more than {most} queries")
    if any(context.results[1:]):
        raise Unsupported("its gradient needs PyTorch's statistics")
    shared = divide(heads, k.shape[1])
    if shared is None or k.shape[:2] != v.shape[:2] or not isinstance(scale, float | int | None):
        raise Unsupported("its heads or its scale are dynamic")
    if not graph.sizes.at_most(width, LARGEST_HEAD) or (mask and mask.dtype == torch.bool):
        raise Unsupported("its heads are too large, or its mask is boolean")

    q = real(in_memory(q)).split(1, k.shape[1], shared).arrange(0, 1, 2, 3, None, 4)
    k, v = (_operand(x, queries).arrange(0, 1, None, None, 2, 3) for x in (k, v))
    factor = graph.constant(width, q.dtype).apply("rsqrt") if scale is None else scale
    if scale is None and isinstance(width, int):
        factor = 1 / math.sqrt(width)
    score = _sum_of_products(q, k, 5) * factor
    if mask:
        mask = mask.to(q.dtype).expand((batch, heads, queries, keys))
        score = score + mask.split(1, k.shape[1], shared).arrange(0, 1, 2, 3, 4, None)
    if causal:
        is_seen = graph.positions(keys) <= graph.positions(queries).arrange(0, None)
        score = where(is_seen.arrange(0, 1, None), score, -math.inf)

    loop = object()
    peak = graph.reduce(score, Reduction("max", (4,), loop=loop))
    weight = (score - peak).apply("exp")
    total = graph.reduce(weight, Reduction("sum", (4,), loop=loop))
    mixed = _sum_of_products(weight, v, 4, loop=loop) / total
    y = where(peak.apply("==", -math.inf), 0, mixed)
    y = graph.cast(y, y.dtype, graph.dense_strides(y.shape))
    shape = (batch, heads, queries, v.shape[-1])
    y = graph.cast(
        y.restride(shape, graph.dense_strides(shape)), context.result.dtype, context.result.strides
    )
    y.array.is_result = True
    return in_memory(y), *[None] * (len(context.results) - 1)


def _without_dropout(probability: float) -> None:
    if probability != 0:
        raise Unsupported("it has dropout")


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def cpu_attention(
    context: Context,
    q: View,
    k: View,
    v: View,
    dropout: float = 0,
    causal: bool = False,
    *,
    attn_mask: View | None = None,
    scale: Any = None,
) -> tuple[View | None, ...]:
    _without_dropout(dropout)
    return _attend(context, q, k, v, attn_mask, causal, scale)


@lowers("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def masked_gpu_attention(
    context: Context,
    q: View,
    k: View,
    v: View,
    mask: View | None,
    wants_statistics: bool,
    dropout: float = 0,
    causal: bool = False,
    *_: object,
    scale: Any = None,
) -> tuple[View | None, ...]:
    _without_dropout(dropout)
    if causal:
        raise Unsupported("the GPU's kernels differ in how they align a causal mask")
    return _attend(context, q, k, v, mask, False, scale)


@lowers("_scaled_dot_product_flash_attention")
def gpu_attention(
    context: Context, q: View, k: View, v: View, *others: Any, scale: Any = None
) -> tuple[View | None, ...]:
    return masked_gpu_attention(context, q, k, v, None, False, *others, scale=scale)
