"""The Triton peer's kernels. Every size and stride is a constant, as it is for warpfold.

The input is seen as (batch, M rows, N columns), and the columns are reduced. The grid is
(tiles of ROWS rows, batch, SPLITS), where each split takes SPAN columns, BLOCK at a time.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

LOWEST = constexpr(-3e38)  # Finite, so that a split with no columns gives no NaN.
LAST_COLUMN = constexpr(0x7FFFFFFF)


@triton.jit
def locate(
    columns: tensor, M: constexpr, N: constexpr, STRIDED: constexpr, ROWS: constexpr
) -> tuple[tensor, tensor]:
    """The offsets and the mask of this program's tile."""
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    within = rows + columns * M if STRIDED else rows * N + columns
    return tl.program_id(1) * (M * N) + within, (rows < M) & (columns < N)


@triton.jit
def read(x: tensor, residual: tensor, at: tensor, mask: tensor, OP: constexpr) -> tensor:
    if OP == "softmax" or OP == "log_softmax":
        values = tl.load(x + at, mask, float("-inf")).to(tl.float32)
    else:
        values = tl.load(x + at, mask, 0.0).to(tl.float32)
    if OP == "add_rms_norm":
        values += tl.load(residual + at, mask, 0.0).to(tl.float32)
    return values


@triton.jit
def normalize(
    values: tensor,
    shift: tensor,
    total: tensor,
    weight: tensor,
    bias: tensor,
    columns: tensor,
    OP: constexpr,
    EPS: constexpr,
    N: constexpr,
) -> tensor:
    if OP == "softmax":
        result = tl.exp(values - shift) * (1 / total)
    elif OP == "log_softmax":
        result = (values - shift) - tl.log(total)
    else:
        scale = tl.load(weight + columns, columns < N).to(tl.float32)
        result = (values - shift) * tl.rsqrt(total / N + EPS) * scale
        if OP == "layer_norm":
            result += tl.load(bias + columns, columns < N).to(tl.float32)
    return result


@triton.jit
def resident_rows(
    x: tensor,
    residual: tensor,
    weight: tensor,
    bias: tensor,
    y: tensor,
    added: tensor,
    OP: constexpr,
    EPS: constexpr,
    M: constexpr,
    N: constexpr,
    STRIDED: constexpr,
    ROWS: constexpr,
    BLOCK: constexpr,
) -> None:
    """Normalizes rows that stay in registers."""
    columns = tl.arange(0, BLOCK)[None, :]
    at, mask = locate(columns, M, N, STRIDED, ROWS)
    values = read(x, residual, at, mask, OP)
    if OP == "softmax" or OP == "log_softmax":
        shift = tl.maximum(tl.max(values, 1, keep_dims=True), LOWEST)
        total = tl.sum(tl.exp(values - shift), 1, keep_dims=True)
    elif OP == "layer_norm":
        shift = tl.sum(values, 1, keep_dims=True) / N
        centred = tl.where(mask, values - shift, 0.0)
        total = tl.sum(centred * centred, 1, keep_dims=True)
    else:
        shift = tl.zeros((ROWS, 1), tl.float32)
        total = tl.sum(values * values, 1, keep_dims=True)
    tl.store(y + at, normalize(values, shift, total, weight, bias, columns, OP, EPS, N), mask)
    if OP == "add_rms_norm":
        tl.store(added + at, values, mask)


@triton.jit
def streamed_rows(
    x: tensor,
    residual: tensor,
    weight: tensor,
    bias: tensor,
    y: tensor,
    added: tensor,
    partials: tensor,
    OP: constexpr,
    EPS: constexpr,
    M: constexpr,
    N: constexpr,
    STRIDED: constexpr,
    ROWS: constexpr,
    BLOCK: constexpr,
    SPAN: constexpr,
    SPLITS: constexpr,
    GATHER: constexpr,
    APPLY: constexpr,
) -> None:
    """Normalizes rows in two passes. Split rows take a launch for each: GATHER, then APPLY."""
    exponential: constexpr = OP == "softmax" or OP == "log_softmax"
    first = tl.program_id(2) * SPAN + tl.arange(0, BLOCK)[None, :]
    tile = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    slots = partials + (tile * ROWS + tl.arange(0, ROWS))[:, None] * (2 * SPLITS)
    if GATHER:
        shift = tl.full((ROWS, 1), LOWEST if exponential else 0.0, tl.float32)
        totals = tl.zeros((ROWS, BLOCK), tl.float32)
        for step in range(0, SPAN, BLOCK):
            at, mask = locate(first + step, M, N, STRIDED, ROWS)
            values = read(x, residual, at, mask, OP)
            if exponential:
                peak = tl.maximum(shift, tl.max(values, 1, keep_dims=True))
                totals = totals * tl.exp(shift - peak) + tl.exp(values - peak)
                shift = peak
            else:
                totals += values * values
        total = tl.sum(totals, 1, keep_dims=True)
        if not APPLY:
            tl.store(slots + tl.program_id(2), shift)
            tl.store(slots + SPLITS + tl.program_id(2), total)
    else:
        shifts = tl.load(slots + tl.arange(0, SPLITS)[None, :])
        parts = tl.load(slots + SPLITS + tl.arange(0, SPLITS)[None, :])
        shift = tl.max(shifts, 1, keep_dims=True)
        total = tl.sum(parts * tl.exp(shifts - shift), 1, keep_dims=True)
    if APPLY:
        for step in range(0, SPAN, BLOCK):
            # Backwards, since the row's end is the likeliest to be still in the cache.
            columns = first + (SPAN - BLOCK - step)
            at, mask = locate(columns, M, N, STRIDED, ROWS)
            values = read(x, residual, at, mask, OP)
            result = normalize(values, shift, total, weight, bias, columns, OP, EPS, N)
            tl.store(y + at, result, mask)
            if OP == "add_rms_norm":
                tl.store(added + at, values, mask)


@triton.jit
def fold_rows(
    x: tensor,
    y: tensor,
    OP: constexpr,
    M: constexpr,
    N: constexpr,
    STRIDED: constexpr,
    ROWS: constexpr,
    BLOCK: constexpr,
    SPAN: constexpr,
    SPLITS: constexpr,
) -> None:
    """Reduces to y[batch, split, row]. A split argmax leaves keys, which OP "keys" finishes."""
    first = tl.program_id(2) * SPAN + tl.arange(0, BLOCK)[None, :]
    if OP == "keys":
        at, mask = locate(first, M, N, STRIDED, ROWS)
        result = tl.max(tl.load(x + at, mask, -(2**63)), 1)
    elif OP == "sum":
        totals = tl.zeros((ROWS, BLOCK), tl.float32)
        for step in range(0, SPAN, BLOCK):
            at, mask = locate(first + step, M, N, STRIDED, ROWS)
            totals += tl.load(x + at, mask, 0.0).to(tl.float32)
        result = tl.sum(totals, 1)
    else:
        peaks = tl.full((ROWS, BLOCK), float("-inf"), tl.float32)
        steps = tl.zeros((ROWS, BLOCK), tl.int32)
        for step in range(0, SPAN, BLOCK):
            at, mask = locate(first + step, M, N, STRIDED, ROWS)
            values = tl.load(x + at, mask, float("-inf")).to(tl.float32)
            steps = tl.where(values > peaks, step, steps)
            peaks = tl.maximum(peaks, values)
        # A key orders as its value does, and then by the earlier column.
        bits = peaks.to(tl.int32, bitcast=True)
        ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
        result = tl.max((ordered.to(tl.int64) << 32) | (LAST_COLUMN - (first + steps)), 1)
    if OP != "sum" and SPLITS == 1:
        result = LAST_COLUMN - (result & LAST_COLUMN)
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    tl.store(y + (tl.program_id(1) * SPLITS + tl.program_id(2)) * M + rows, result, rows < M)


@triton.jit
def cross_entropy(x: tensor, label: tensor, y: tensor, N: constexpr, BLOCK: constexpr) -> None:
    row = x + tl.program_id(0) * N
    peak = tl.full((1,), LOWEST, tl.float32)
    totals = tl.zeros((BLOCK,), tl.float32)
    for step in range(0, N, BLOCK):
        columns = step + tl.arange(0, BLOCK)
        values = tl.load(row + columns, columns < N, float("-inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(values, 0))
        totals = totals * tl.exp(peak - higher) + tl.exp(values - higher)
        peak = higher
    chosen = tl.load(row + tl.load(label + tl.program_id(0))).to(tl.float32)
    tl.store(y + tl.program_id(0), tl.log(tl.sum(totals, 0)) - (chosen - tl.max(peak, 0)))


@triton.jit
def sddmm(
    row: tensor,
    col: tensor,
    u: tensor,
    v: tensor,
    y: tensor,
    E: constexpr,
    H: constexpr,
    K: constexpr,
    ROWS: constexpr,
    BLOCK: constexpr,
) -> None:
    """A program takes ROWS pairs of an edge and a head."""
    pairs = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live = pairs < E * H
    features = tl.arange(0, BLOCK)[None, :]
    mask = live[:, None] & (features < K)
    left = (tl.load(row + pairs // H, live, 0) * H + pairs % H)[:, None] * K + features
    right = (tl.load(col + pairs // H, live, 0) * H + pairs % H)[:, None] * K + features
    products = tl.load(u + left, mask, 0.0).to(tl.float32) * tl.load(v + right, mask, 0.0)
    tl.store(y + pairs, tl.sum(products, 1), live)


@triton.jit
def spmm(
    offsets: tensor,
    col: tensor,
    x: tensor,
    y: tensor,
    K: constexpr,
    ROWS: constexpr,
    BLOCK: constexpr,
) -> None:
    """A program takes one node, and ROWS of its neighbours at a time."""
    first = tl.load(offsets + tl.program_id(0))
    end = tl.load(offsets + tl.program_id(0) + 1)
    features = tl.arange(0, BLOCK)
    totals = tl.zeros((ROWS, BLOCK), tl.float32)
    while first < end:
        edges = first + tl.arange(0, ROWS)
        at = tl.load(col + edges, edges < end, 0)[:, None] * K + features[None, :]
        totals += tl.load(x + at, (edges < end)[:, None] & (features < K)[None, :], 0.0)
        first += ROWS
    tl.store(y + tl.program_id(0) * K + features, tl.sum(totals, 0), features < K)


@triton.jit
def copy(x: tensor, y: tensor, N: constexpr, BLOCK: constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < N), at < N)
