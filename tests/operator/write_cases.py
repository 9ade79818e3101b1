"""Writes cases for the reference evaluator, with NumPy's answers.

A line of cases.txt is "folder operator axes dims". The folder has each input; each output as
computed in extended precision (NAME.npy); and each in the kernels' precision (NAME-working.npy).
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
Axes = tuple[int, ...]
random = np.random.default_rng(1)
lines: list[str] = []


def add(
    op: str, axes: Axes, function: Callable[..., dict[str, Array]], dims: str = "-", **inputs: Array
) -> None:
    folder = Path(f"case{len(lines)}")
    folder.mkdir()
    if op.endswith(".toml"):
        op = (Path(__file__).parents[2] / "examples" / op).read_text().split("\n", 1)[1]
    if "compute" in op:
        (folder / "op.toml").write_text(f'name = "own"\n{op}')
        op = "op.toml"
    lines.append(f"{folder} {op} {','.join(map(str, axes))} {dims}\n")
    for name, array in inputs.items():
        np.save(folder / name, array)
    stored = inputs.get("x", [*inputs.values()][-1]).dtype
    for suffix, real in [("", np.longdouble), ("-working", np.promote_types(stored, "f4"))]:
        widened = {k: v.astype(real) if v.dtype.kind == "f" else v for k, v in inputs.items()}
        with np.errstate(all="ignore"):
            for name, array in function(**widened).items():
                result = np.asarray(array)
                np.save(
                    folder / (name + suffix),
                    result.astype(stored) if result.dtype.kind == "f" else result,
                )


def built_ins(axes: Axes) -> dict[str, Callable[..., dict[str, Array]]]:
    def mean(x: Array) -> Array:
        return x.mean(axes, keepdims=True)

    def log_softmax(x: Array) -> Array:
        shifted = x - x.max(axes, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))

    def softmax(x: Array) -> Array:
        powers = np.exp(x - x.max(axes, keepdims=True))
        return powers / powers.sum(axes, keepdims=True)

    def along(x: Array, row: Array) -> Array:
        return row.reshape([size if a in axes else 1 for a, size in enumerate(x.shape)])

    def rms_norm(x: Array, weight: Array) -> Array:
        return x / np.sqrt(mean(x * x) + x.dtype.type(1e-5)) * along(x, weight)

    def logsumexp(x: Array) -> Array:
        peak = x.max(axes, keepdims=True)
        shift = np.where(np.isfinite(peak), peak, 0)
        return (np.log(np.exp(x - shift).sum(axes, keepdims=True)) + shift).squeeze(axes)

    def norm_backward(x: Array, dy: Array, weight: Array, centred: bool) -> dict[str, Array]:
        others = tuple(a for a in range(x.ndim) if a not in axes)
        step = x - mean(x) if centred else x
        root = np.sqrt(mean(step * step) + x.dtype.type(1e-5))
        pull = dy * along(x, weight)
        dstep = pull / root - step * mean(pull * step) / root**3
        return {
            "dx": dstep - mean(dstep) if centred else dstep,
            "dweight": (dy * step / root).sum(others),
            "dbias": dy.sum(others),
        }

    def flat(x: Array) -> Array:
        moved = np.moveaxis(x, axes, range(-len(axes), 0))
        return moved.reshape((*moved.shape[: x.ndim - len(axes)], -1))

    return {
        "sum": lambda x: {"y": x.sum(axes)},
        "mean": lambda x: {"y": x.mean(axes)},
        "min": lambda x: {"y": x.min(axes)},
        "max": lambda x: {"y": x.max(axes)},
        "argmin": lambda x: {"y": flat(x).argmin(-1)},
        "argmax": lambda x: {"y": flat(x).argmax(-1)},
        "softmax": lambda x: {"y": softmax(x)},
        "log_softmax": lambda x: {"y": log_softmax(x)},
        "logsumexp": lambda x: {"y": logsumexp(x)},
        "variance": lambda x: {"y": x.var(axes)},
        "l1_norm": lambda x: {"y": abs(x).sum(axes)},
        "l2_norm": lambda x: {"y": np.sqrt((x * x).sum(axes))},
        "sum_squares": lambda x: {"y": (x * x).sum(axes)},
        "matvec": lambda x, v: {"y": (x * along(x, v)).sum(axes)},
        "softmax_backward": lambda y, dy: {"dx": y * (dy - (y * dy).sum(axes, keepdims=True))},
        "log_softmax_backward": lambda y, dy: {"dx": dy - np.exp(y) * dy.sum(axes, keepdims=True)},
        "rms_norm_backward": lambda x, dy, weight: norm_backward(x, dy, weight, centred=False),
        "layer_norm_backward": lambda x, dy, weight: norm_backward(x, dy, weight, centred=True),
        "rms_norm": lambda x, weight: {"y": rms_norm(x, weight)},
        "layer_norm": lambda x, weight, bias: {"y": rms_norm(x - mean(x), weight) + along(x, bias)},
        "add_rms_norm": lambda x, residual, weight: {
            "y": rms_norm(x + residual, weight),
            "total": x + residual,
        },
    }


def draw(shape: Axes, dtype: str = "f4") -> Array:
    return (3 * random.standard_normal(shape)).astype(dtype)


def with_edge_values(x: Array) -> Array:
    x[0, :30], x[1], x[2, [5, 20]], x[3, 7], x[4] = -np.inf, -np.inf, np.nan, np.inf, 2
    return x


for x, axes in [
    (draw((70, 301)), (1,)),
    (draw((3, 517), "f8"), (1,)),
    (draw((4, 300, 5), "f2"), (1,)),
    (np.asfortranarray(draw((4, 3, 5)).round()), (0, 2)),
    (draw((6, 7)), (0, 1)),
    (draw((6, 1)), (1,)),
    (with_edge_values(draw((6, 37))), (1,)),
]:
    row = tuple(x.shape[a] for a in axes)
    for op, function in built_ins(axes).items():
        # With one element the centred gradient is all cancellation, and has no digit to compare.
        if op == "layer_norm_backward" and row == (1,):
            continue
        first, *others = function.__code__.co_varnames
        drawn = {
            name: draw(x.shape if name in {"residual", "dy"} else row, x.dtype.str)
            for name in others
        }
        add(op, axes, function, "-", **{first: x}, **drawn)

LAST = (-1,)
SPMM: dict[str, Callable[..., Array]] = {"spmm": np.sum, "spmm_mean": np.mean, "spmm_max": np.max}


def softmax_of(x: Array, axis: int = -1) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def cross_entropy(x: Array, label: Array) -> dict[str, Array]:
    rows = np.moveaxis(x, (0, 2), (1, 2)).reshape(len(label), -1) if x.ndim == 3 else x
    picked = softmax_of(rows)[np.arange(len(label)), np.maximum(label, 0)]
    return {"y": np.where(label == -100, 0, -np.log(picked))}


def group_norm(x: Array, weight: Array, bias: Array) -> dict[str, Array]:
    groups = x.reshape(len(x), 3, -1)
    spread = groups.var(2, keepdims=True) + x.dtype.type(1e-5)
    unit = ((groups - groups.mean(2, keepdims=True)) / np.sqrt(spread)).reshape(x.shape)
    shape = (-1,) + (1,) * (x.ndim - 2)
    return {"y": unit * weight.reshape(shape) + bias.reshape(shape)}


def spmm(reduce: Callable[..., Array]) -> Callable[..., dict[str, Array]]:
    def function(offsets: Array, col: Array, weight: Array, x: Array) -> dict[str, Array]:
        rows = np.split(weight[:, None] * x[col], offsets[1:-1])
        return {"y": [reduce(r, 0) if len(r) else np.zeros(x.shape[1], x.dtype) for r in rows]}

    return function


def edge_softmax(offsets: Array, x: Array) -> dict[str, Array]:
    return {"y": np.concatenate([softmax_of(rows, 0) for rows in np.split(x, offsets[1:-1])])}


for real, integer in [("f4", "i8"), ("f2", "i4"), ("f8", "i4")]:
    add("prod", (0,), lambda x: {"y": x.prod(0)}, x=1 + draw((40, 5), real) / 30)
    add("copy", LAST, lambda x: {"y": x}, x=np.asfortranarray(draw((3, 4, 5), real)))
    for shape in [(), (3, 4, 5)]:
        add(
            "add",
            LAST,
            lambda x, other: {"y": x + other},
            x=draw(shape, real),
            other=draw(shape, real),
        )
    for shape in [(2, 6), (1, 3, 50), (2, 12, 3, 5)]:
        add(
            "global_average_pool",
            LAST,
            lambda x: {"y": x.reshape(*x.shape[:2], -1).mean(2)},
            x=draw(shape, real),
        )
        weight, bias = draw((2, shape[1]), "f4" if real == "f2" else real)
        add(
            "group_norm",
            LAST,
            group_norm,
            "g=3",
            x=np.asfortranarray(draw(shape, real)),
            weight=weight,
            bias=bias,
        )
    add(
        "masked_softmax",
        LAST,
        lambda x, mask: {"y": softmax_of(np.where(mask, x, -np.inf))},
        x=draw((30, 4), real),
        mask=draw((30, 4)) > 0,
    )
    add(
        "causal_softmax",
        LAST,
        lambda x: {"y": softmax_of(np.where(np.tri(5, 7), x, -np.inf))},
        x=draw((2, 3, 5, 7), real),
    )
    label = np.array([0, 11, -100, 7, 4], integer)
    add("cross_entropy", LAST, cross_entropy, x=draw((5, 12), real), label=label)
    add("cross_entropy", (0, 2), cross_entropy, x=draw((3, 5, 4), real), label=label)
    for degrees, width in [([0, 3, 0, 0, 300, 1, 7, 0], 5), ([1], 1), ([9], 3), ([0, 0], 2)]:
        offsets, edges = np.cumsum([0, *degrees]).astype(integer), sum(degrees)
        col = random.integers(0, 6, edges)
        for op, reduce in SPMM.items():
            add(
                op,
                LAST,
                spmm(reduce),
                offsets=offsets,
                col=col,
                weight=draw((edges,), real),
                x=draw((6, width), real),
            )
        add("edge_softmax", LAST, edge_softmax, offsets=offsets, x=draw((edges, width), real))
        add(
            "sddmm",
            LAST,
            lambda row, col, u, v: {"y": (u[row] * v[col]).sum(2)},
            row=np.repeat(np.arange(len(degrees), dtype=integer), degrees),
            col=col,
            u=draw((len(degrees), width, 9), real),
            v=draw((6, width, 9), real),
        )
    x = draw((4, 333), real)
    add("top_two.toml", LAST, lambda x: {"first": x.max(1), "second": np.sort(x)[:, -2]}, x=x)
    add("moments.toml", LAST, lambda x: {"centre": x.mean(1), "spread": x.var(1)}, x=x)


def own(inputs: list[str], output: str, formula: str) -> str:
    return (
        f"inputs = {inputs}\noutputs = '{output}'\ncompute = '{output.split(':')[0]} = {formula}'"
    )


add(
    own(["x[i, j]", "b[j, k]"], "y[k, i]", "sum(j: x[i, j] * b[j, k])"),
    (-1,),
    lambda x, b: {"y": (x @ b).T},
    x=draw((5, 90)),
    b=draw((90, 7)),
)
add(
    own(["x[i, j, k]"], "y[j]", "prod(k, i: tanh(x[i, j, k]) + 1.5)"),
    (-1,),
    lambda x: {"y": (np.tanh(x) + 1.5).prod((0, 2))},
    x=draw((3, 4, 5)),
)
add(
    own(
        ["x[m, n]", "mask[m, n]: bool"],
        "y[m, n]",
        "select(n <= m and not mask[m, n], sqrt(abs(x[m, n])), min(-x[m, n], 1)) / size(n)",
    ),
    (-1,),
    lambda x, mask: {
        "y": np.where(np.tri(6, 9, dtype=bool) & ~mask, np.sqrt(abs(x)), np.minimum(-x, 1)) / 9
    },
    x=draw((6, 9)),
    mask=draw((6, 9)) > 0,
)
add(
    own(
        ["x[m, n]"], "y[m]: i64", "sum(n: x[m, n] > 1 or x[m, n] == 0) + cast(max(n: x[m, n]), i32)"
    ),
    (-1,),
    lambda x: {"y": ((x > 1) | (x == 0)).sum(1) + x.max(1).astype("i4")},
    x=draw((6, 40)),
)
add(
    own(["x[m, n]"], "y[m, n]", "x[m, n + 1] - x[m - 1, 0]"),
    LAST,
    lambda x: {"y": np.pad(x, ((0, 0), (0, 1)))[:, 1:] - np.pad(x, ((1, 0), (0, 0)))[:-1, :1]},
    x=draw((4, 6)),
)
add(
    "inputs = ['x[k, i]', 'v[e, k]', 'offsets[i + 1]: offsets(e)']\noutputs = ['y[e]', 'z[k, i]']\n"
    "compute = ['y[e in offsets[i]] = sum(k: x[k, i] * v[e, k])',"
    " 'z[k, i] = min(e in offsets[i]: y[e] * v[e, k])']\nempty = 7",
    LAST,
    lambda x, v, offsets: {
        "y": (y := (x.T[[0, 0, 2, 2, 2]] * v).sum(1)),
        "z": np.stack([(y * v.T)[:, :2].min(1), np.full(4, 7), (y * v.T)[:, 2:].min(1)], 1),
    },
    x=draw((4, 3)),
    v=draw((5, 4)),
    offsets=np.array([0, 2, 2, 5]),
)
for bits in (32, 64):
    whole = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (5, 33)).astype(f"int{bits}")
    add("sum", (1,), lambda x: {"y": x.sum(1)}, x=whole)
    add("min", (0,), lambda x: {"y": x.min(0)}, x=whole)
    add(
        own(["x[m, n]"], "y[m]: i64", "sum(n: cast(x[m, n], i64) * x[m, n])"),
        (-1,),
        lambda x: {"y": (x.astype("i8") * x).sum(1)},
        x=whole,
    )

SCANS = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}
add("cumsum", (0,), lambda x: {"y": x.cumsum(0)}, x=abs(draw((300, 7))))
add("cumsum", (1,), lambda x: {"y": x.cumsum(1)}, x=draw((3, 300, 4), "f2"))
add("cumsum", (1,), lambda x: {"y": x.cumsum(1)}, x=with_edge_values(draw((6, 37))))
add(
    "cumsum",
    (0, 2),
    lambda x: {"y": x.swapaxes(0, 1).reshape(3, -1).cumsum(1).reshape(3, 4, 5).swapaxes(0, 1)},
    x=np.asfortranarray(draw((4, 3, 5))),
)


def scan_with(ufunc: Any) -> Callable[..., dict[str, Array]]:
    return lambda x: {"y": ufunc.accumulate(x, 1)}


for scan, ufunc in SCANS.items():
    for x in (
        with_edge_values(1 + draw((6, 37)) / 30),
        random.integers(-(2**31), 2**31, (5, 33)).astype("i4"),
    ):
        add(own(["x[m, n]"], "y[m, n]", f"{scan}(n: x[m, n])"), LAST, scan_with(ufunc), x=x)

Path("cases.txt").write_text("".join(lines))
