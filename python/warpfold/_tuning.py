"""The subcommands as functions. An argument means what the flag of its name does."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypedDict, Unpack

from warpfold._command import Progress, run
from warpfold._errors import InputError
from warpfold._results import Choice, Exported, Tuned, from_json

Path = str | os.PathLike[str]
# 768, range(1, 4097), [1, 8, 64], or a string as the flags take it: "1..4096".
Size = SupportsIndex | range | list[int] | str
Shape = Sequence[Size] | str
Cache = Literal["cold", "warm"]


class Problem(TypedDict, total=False):
    """The keywords that `tune` and `lookup` share. None leaves one at its default."""

    dtype: object  # "bf16", torch.bfloat16, numpy.float32, or "bf16,weight=f32"
    axis: int | Sequence[int] | Literal["all"]
    dims: Mapping[str, Size] | None
    scalars: Mapping[str, float] | None
    strides: Sequence[int] | None
    alignment: int | None
    layout: Mapping[str, Any] | None  # Arrays or views to tune for, or the flag's text for each.
    dynamic: str | Sequence[str] | None
    without: str | Sequence[str] | None
    batch_invariant: bool
    inputs: Mapping[str, Path] | None
    graph: Path | None
    columns: str | Sequence[str | int] | None
    target: str | None
    device: str | None
    cache: Cache | None
    db: Path | None


_DTYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_DTYPES |= {"float8_e4m3fn": "f8e4m3", "float8_e5m2": "f8e5m2"}
_DTYPES |= {"int8": "i8", "uint8": "u8", "int32": "i32", "int64": "i64"}


def _dtype(dtype: object) -> str:
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _DTYPES.get(name, name)


def _size(size: Size) -> str:
    if isinstance(size, str):
        return size
    if isinstance(size, range | list) and not size:
        raise InputError(f"{size} holds no size")
    if isinstance(size, range) and size.step == 1:
        return f"{size[0]}..{size[-1]}"
    if isinstance(size, range | list):
        return "{" + ",".join(map(_size, size)) + "}"
    return str(operator.index(size))


def _each(values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [values]


def _op(op: Path) -> str:
    # A Path is a file even where a built-in operator has its name.
    return op if isinstance(op, str) else os.path.join(".", op)  # noqa: PTH118


def _layout(array: Any) -> str:
    """Of a NumPy, CuPy or PyTorch array, as --layout takes it."""
    if isinstance(array, str):
        return array
    if hasattr(array, "data_ptr"):
        strides, address = array.stride(), array.data_ptr()
    else:
        face = getattr(array, "__array_interface__", None)
        face = face or getattr(array, "__cuda_array_interface__", None)
        if face is None:
            raise TypeError(f"layout takes arrays or text, not {type(array).__name__}")
        if any(stride % array.itemsize for stride in array.strides):
            raise InputError(f"the strides {array.strides} are not whole elements")
        strides, address = [each // array.itemsize for each in array.strides], face["data"][0]
    alignment = math.gcd(address, 64)
    return f"{_dtype(array.dtype)}:{_joined(array.shape)[0]}:{_joined(strides)[0]}:{alignment}"


def _joined(values: object) -> list[str]:
    return [",".join(map(str, _each(values)))]


def _pairs(spell: Callable[[Any], str]) -> Callable[[Mapping[str, Any]], list[str]]:
    return lambda mapping: [f"{name}={spell(value)}" for name, value in mapping.items()]


# The flag of each keyword that is not a plain word or number, and its values.
_SPELLINGS: dict[str, tuple[str, Callable[[Any], Iterable[str]]]] = {
    "shape": ("shape", lambda shape: ["x".join(map(_size, _each(shape)))]),
    "dtype": ("dtype", lambda dtype: [_dtype(dtype)]),
    "axis": ("axis", _joined),
    "strides": ("strides", _joined),
    "columns": ("columns", _joined),
    "gpus": ("gpus", _joined),
    "shard": ("shard", lambda shard: ["/".join(map(str, _each(shard)))]),
    "dims": ("dims", _pairs(_size)),
    "scalars": ("set", _pairs(lambda value: repr(float(value)))),
    "inputs": ("in", _pairs(os.fspath)),
    "layout": ("layout", _pairs(_layout)),
    "dynamic": ("dynamic", _each),
    "without": ("without", _each),
    "ops": ("op", lambda ops: map(_op, _each(ops))),
    "dtypes": ("dtype", lambda dtypes: map(_dtype, _each(dtypes))),
    "targets": ("target", _each),
    "devices": ("device", _each),
}


def _plain(value: object) -> list[str]:
    return [os.fspath(value) if isinstance(value, os.PathLike) else str(value)]


def _flags(**keywords: object) -> list[str]:
    flags = []
    for keyword, value in keywords.items():
        if keyword in ("batch_invariant", "dry_run"):
            flags += ["--" + keyword.replace("_", "-")] if value else []
        elif value is not None:
            flag, spell = _SPELLINGS.get(keyword, (keyword, _plain))
            for text in spell(value):
                if not text:  # The flag would take the next word.
                    raise InputError(f"{keyword} is empty")
                flags.append(f"--{flag}={text}")
    return flags


def _problem(op: Path | None, shape: Shape | None, problem: Problem) -> list[str]:
    for keyword in problem.keys() - Problem.__annotations__.keys():
        known = ", ".join(Problem.__annotations__)
        raise TypeError(f"unknown keyword '{keyword}'; those of a problem are {known}")
    if problem.get("axis", -1) is None:
        raise TypeError("axis must be an integer, a tuple of them, or 'all'")
    if isinstance(shape, range):
        raise TypeError(f"shape has a size for each axis; for one axis, write ({shape},)")
    return [*_flags(shape=shape, **problem), *([] if op is None else ["--", _op(op)])]


def tune(
    op: Path | None = None,
    shape: Shape | None = None,
    *,
    workload: Path | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    kernels: int | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    gpus: int | Sequence[int] | None = None,
    shard: tuple[int, int] | str | None = None,
    dry_run: bool = False,
    progress: Progress = False,
    **problem: Unpack[Problem],
) -> Tuned:
    """Searches for the fastest schedules of a problem, or of a workload's, and logs each trial.

    `shard=(3, 8)` is the third of eight. `progress` is True to print lines on stderr, or a function
    to take them. After Ctrl-C, the same call resumes. With `dry_run`, the result only names its
    `problems`.
    """
    flags = _flags(workload=workload, trials=trials, seconds=seconds, kernels=kernels)
    flags += _flags(strategy=strategy, seed=seed, jobs=jobs, timeout=timeout, gpus=gpus)
    flags += _flags(shard=shard, dry_run=dry_run)
    return from_json(Tuned, run(["tune", *flags, *_problem(op, shape, problem)], progress))


def lookup(op: Path, shape: Shape | None = None, **problem: Unpack[Problem]) -> Choice:
    """The log's best schedule for the problem, else for the nearest one, else the default."""
    return from_json(Choice, run(["lookup", *_problem(op, shape, problem)]))


def export(
    bundle: Path,
    *,
    db: Path | None = None,
    ops: Sequence[Path] = (),
    dtypes: Sequence[object] = (),
    targets: Sequence[str] = (),
    devices: Sequence[str] = (),
    cache: Cache | None = None,
    jobs: int | None = None,
    progress: Progress = False,
) -> Exported:
    """Writes the log's winners, and fallbacks for all other shapes, to a file for `load`."""
    flags = _flags(output=bundle, db=db, ops=ops, dtypes=dtypes, targets=targets, devices=devices)
    return from_json(Exported, run(["export", *flags, *_flags(cache=cache, jobs=jobs)], progress))
