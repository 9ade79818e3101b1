"""The Triton peer's linear layers and attention, and the tiles that they are tuned over."""

from functools import partial

import torch
import triton
import triton.language as tl
from operators import Function, Tensors
from torch import Tensor
from triton import cdiv, next_power_of_2
from triton.language import constexpr, tensor
from workloads import Workload

DOT_ROWS = 16  # The least that `tl.dot` takes.
ENOUGH_PROGRAMS = 512  # To fill a large GPU.
LOWEST = constexpr(-3e38)

# Warps, outputs to a program, and the step along the reduced index.
SUM_TILES = [(4, 4, 512), (4, 8, 256), (8, 8, 1024)]
DOT_TILES = [(4, 16, 256), (4, 32, 128), (4, 64, 128)]
# Warps, and positions to a step.
ATTENTION_TILES = [(2, 32), (4, 64), (4, 128)]


@triton.jit
def load_weights(
    weight: tensor,
    scale: tensor,
    n: tensor,
    start: int,
    N: constexpr,
    K: constexpr,
    Q4_0: constexpr,
    OUTPUTS: constexpr,
    STEP: constexpr,
) -> tensor:
    """With Q4_0, byte j of a block holds the weights j and j + 16. Each byte is loaded once."""
    if Q4_0:
        b = (start // 32 + tl.arange(0, STEP // 32))[None, :, None]
        block, mask = n[:, :, None] * (K // 32) + b, (n[:, :, None] < N) & (b < K // 32)
        pairs = tl.load(weight + block * 16 + tl.arange(0, 16)[None, None, :], mask, 0)
        halves = tl.permute(tl.join(pairs & 15, pairs >> 4), (0, 1, 3, 2))
        integers = tl.reshape(halves, (OUTPUTS, STEP // 32, 32)).to(tl.float32) - 8
        scales = tl.load(scale + block, mask, 0.0).to(tl.float32)
        values = tl.reshape(integers * scales, (OUTPUTS, STEP))
    else:
        k = (start + tl.arange(0, STEP))[None, :]
        values = tl.load(weight + n * K + k, (n < N) & (k < K), 0.0)
    return values


@triton.jit
def linear_kernel(
    x: tensor,
    weight: tensor,
    scale: tensor,
    y: tensor,
    M: constexpr,
    N: constexpr,
    K: constexpr,
    Q4_0: constexpr,
    DOT: constexpr,
    ROWS: constexpr,
    OUTPUTS: constexpr,
    STEP: constexpr,
) -> None:
    """A program takes ROWS rows of x: one by a plain sum, or several on the tensor cores."""
    m = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    n = tl.program_id(1) * OUTPUTS + tl.arange(0, OUTPUTS)
    total = tl.zeros((ROWS, OUTPUTS), tl.float32)
    products = tl.zeros((OUTPUTS, STEP), tl.float32)
    for start in range(0, K, STEP):
        k = (start + tl.arange(0, STEP))[None, :]
        rows = tl.load(x + m * K + k, (m < M) & (k < K), 0.0)
        weights = load_weights(weight, scale, n[:, None], start, N, K, Q4_0, OUTPUTS, STEP)
        if DOT:
            total = tl.dot(rows, tl.trans(weights.to(rows.dtype)), total, input_precision="ieee")
        else:
            products += rows.to(tl.float32) * weights.to(tl.float32)
    if not DOT:
        total = tl.sum(products, 1)[None, :]
    tl.store(y + m * N + n[None, :], total, (m < M) & (n[None, :] < N))


@triton.jit
def attend(
    q: tensor,
    key: tensor,
    value: tensor,
    means: tensor,
    logs: tensor,
    SCALE: constexpr,
    G: constexpr,
    T: constexpr,
    D: constexpr,
    ROWS: constexpr,
    WIDTH: constexpr,
    STEP: constexpr,
    SPAN: constexpr,
    SPLITS: constexpr,
) -> None:
    """A program takes a key head's G queries over SPAN positions, with an online softmax. It stores
    the weighted mean of their values, and the logarithm of their weights' sum."""
    head, split = tl.program_id(0), tl.program_id(1)
    g, d = tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    present = (g[:, None] < G) & (d < D)
    queries = tl.load(q + (head * G + g[:, None]) * D + d, present, 0.0)
    peak = tl.full((ROWS,), LOWEST, tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    mixed = tl.zeros((ROWS, WIDTH), tl.float32)
    for start in range(0, SPAN, STEP):
        t = split * SPAN + start + tl.arange(0, STEP)
        at, mask = (head * T + t[:, None]) * D + d, (t[:, None] < T) & (d < D)
        scores = tl.dot(queries, tl.trans(tl.load(key + at, mask, 0.0)), input_precision="ieee")
        scores = tl.where(t[None, :] < T, scores * SCALE, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        values = tl.load(value + at, mask, 0.0)
        mixed = tl.dot(
            weights.to(values.dtype), values, mixed * decay[:, None], input_precision="ieee"
        )
        total = total * decay + tl.sum(weights, 1)
        peak = higher
    part = (head * G + g) * SPLITS + split
    tl.store(means + part[:, None] * D + d, mixed / total[:, None], present)
    if SPLITS > 1:
        tl.store(logs + part, peak + tl.log(total), g < G)


@triton.jit
def merge_splits(
    means: tensor,
    logs: tensor,
    y: tensor,
    D: constexpr,
    SPLITS: constexpr,
    ROWS: constexpr,
    WIDTH: constexpr,
) -> None:
    split, d = tl.arange(0, ROWS), tl.arange(0, WIDTH)
    part = tl.program_id(0) * SPLITS + split
    own = tl.load(logs + part, split < SPLITS, float("-inf"))
    weights = tl.exp(own - tl.max(own, 0))
    mask = (split[:, None] < SPLITS) & (d[None, :] < D)
    mixed = tl.sum(tl.load(means + part[:, None] * D + d[None, :], mask, 0.0) * weights[:, None], 0)
    tl.store(y + tl.program_id(0) * D + d, mixed / tl.sum(weights, 0), d < D)


def linear(rows: int, warps: int, outputs: int, step: int, x: Tensor, *weights: Tensor) -> Tensors:
    (m, k), n = x.shape, len(weights[0])
    y = x.new_empty(m, n)
    # Programs that share weights are neighbours, so that those come from the cache.
    linear_kernel[(cdiv(m, rows), cdiv(n, outputs))](
        x, weights[0], weights[-1], y, m, n, k, len(weights) > 1, rows > 1, rows, outputs, step,
        num_warps=warps,
    )  # fmt: skip
    return (y,)


def attention(warps: int, step: int, wanted: int, q: Tensor, key: Tensor, value: Tensor) -> Tensors:
    batch, heads, t, d = key.shape
    g, width = q.shape[1] // heads, max(DOT_ROWS, next_power_of_2(d))
    span = cdiv(t, wanted * step) * step
    splits, queries = cdiv(t, span), batch * heads * g
    y = torch.empty_like(q)
    means = y if splits == 1 else q.new_empty(queries * splits * d, dtype=torch.float32)
    logs = q.new_empty(queries * splits, dtype=torch.float32)
    rows = max(DOT_ROWS, next_power_of_2(g))
    attend[(batch * heads, splits)](
        q, key, value, means, logs, d**-0.5, g, t, d, rows, width, step, span, splits,
        num_warps=warps,
    )  # fmt: skip
    if splits > 1:
        merge_splits[(queries,)](means, logs, y, d, splits, next_power_of_2(splits), width)
    return (y,)


def variants(workload: Workload) -> dict[str, Function]:
    if workload.op == "decode_attention":
        most = cdiv(ENOUGH_PROGRAMS, workload.shape[0] * dict(workload.dims)["h"])
        return {
            f"warps={warps},step={step},splits={splits}": partial(attention, warps, step, splits)
            for warps, step in ATTENTION_TILES
            for splits in sorted({most, cdiv(most, 4)})
        }
    if workload.op not in ("linear", "linear_q4_0"):
        return {}
    tiles = [(1, *tile) for tile in SUM_TILES] + [(DOT_ROWS, *tile) for tile in DOT_TILES]
    return {"rows={},warps={},outputs={},step={}".format(*t): partial(linear, *t) for t in tiles}
