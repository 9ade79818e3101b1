"""Writes cases for the reference evaluator, with NumPy's answers.

A line of cases.txt is "folder operator axes". The folder has each input; each output as computed in
extended precision (NAME.npy); and each as computed in the kernels' precision (NAME-working.npy).
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
Axes = tuple[int, ...]
random = np.random.default_rng(1)
lines: list[str] = []


def add(op: str, axes: Axes, function: Callable[..., dict[str, Array]], **inputs: Array) -> None:
    folder = Path(f"case{len(lines)}")
    folder.mkdir()
    if "compute" in op:
        (folder / "op.toml").write_text(f'name = "own"\n{op}')
        op = "op.toml"
    lines.append(f"{folder} {op} {','.join(map(str, axes))}\n")
    for name, array in inputs.items():
        np.save(folder / name, array)
    stored = inputs["x"].dtype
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
        others = function.__code__.co_varnames[1:]
        drawn = {name: draw(x.shape if name == "residual" else row, x.dtype.str) for name in others}
        add(op, axes, function, x=x, **drawn)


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
for bits in (32, 64):
    whole = random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (5, 33)).astype(f"int{bits}")
    add("sum", (1,), lambda x: {"y": x.sum(1, dtype=x.dtype)}, x=whole)
    add("min", (0,), lambda x: {"y": x.min(0)}, x=whole)
    add(
        own(["x[m, n]"], "y[m]: i64", "sum(n: cast(x[m, n], i64) * x[m, n])"),
        (-1,),
        lambda x: {"y": (x.astype("i8") * x).sum(1)},
        x=whole,
    )

Path("cases.txt").write_text("".join(lines))
