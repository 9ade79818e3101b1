"""Tunes a user's own kernel from its source and arrays, by way of a kernel file."""

import json
import os
import re
import sqlite3
import struct
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from warpfold._command import Progress, run
from warpfold._errors import InputError
from warpfold._tuning import Cache, _dtype, _each, _flags

Value = int | float | str
Language = Literal["cuda", "hip", "opencl", "c"]

_SUFFIXES = {"cuda": "cu", "hip": "hip", "opencl": "cl", "c": "c"}
# A kernel sees only bytes, so an unsigned array goes as the signed one of its width.
_SIGNED = {"uint32": "i32", "uint64": "i64"}
_DESCRIPTIONS = {"f16": "<f2", "f32": "<f4", "f64": "<f8", "i32": "<i4", "i64": "<i8"}
_DESCRIPTIONS |= {"i8": "|i1", "u8": "|u1", "bool": "|b1"}
_DESCRIPTIONS |= {"bf16": "|V2", "f8e4m3": "|V1", "f8e5m2": "|V1"}


@dataclass(frozen=True, kw_only=True)
class TunedKernel:
    """What `tune_kernel` found."""

    @dataclass(frozen=True, kw_only=True)
    class Trial:
        config: dict[str, Value]
        status: str  # "correct", "constraints", "compile", "runtime", "correctness" or "timeout"
        time_us: float | None
        message: str  # The cause, unless it is correct.

    config: dict[str, Value]  # The winner.
    time_us: float
    default_time_us: float | None
    reference: str  # What each trial was checked against: "files" or "the default config".
    device: str
    trials: tuple[Trial, ...]  # With those that the log had.


def _is_array(value: object) -> bool:
    return getattr(value, "ndim", 0) > 0


def _type_of(name: str, array: Any) -> str:
    dtype = _SIGNED.get(_dtype(array.dtype), _dtype(array.dtype))
    if dtype not in _DESCRIPTIONS:
        raise InputError(f"{name} is {array.dtype}; the types are {', '.join(_DESCRIPTIONS)}")
    return dtype


def _length(array: Any) -> int:
    return len(array.reshape(-1))


def _save(path: Path, name: str, array: Any) -> str:
    """Writes the elements in C order, as a flat .npy file, and gives its name."""
    header = {"descr": _DESCRIPTIONS[_type_of(name, array)], "fortran_order": False}
    text = repr(header | {"shape": (_length(array),)}).encode() + b"\n"
    if hasattr(array, "detach"):
        import torch  # The caller has imported it.

        array = array.detach().cpu().contiguous().view(torch.uint8).numpy()
    path.write_bytes(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text + array.tobytes())
    return path.name


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _scalar(name: str, value: Any) -> str:
    number = _plain(value)
    if not isinstance(number, int | float):
        raise TypeError(f"{name} must be an array or a number, not {type(value).__name__}")
    dtype = "f32" if isinstance(number, float) else "i32"
    if hasattr(value, "dtype"):
        dtype = _dtype(value.dtype).replace("uint", "u")
    return f"{number!r}: {dtype}"


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(_plain(value), ensure_ascii=False)


def _tables(tables: Mapping[str, Mapping[str, object]]) -> str:
    lines = []
    for title, table in tables.items():
        lines += [f"[{title}]"] if title else []
        lines += [f"{_toml(k)} = {_toml(v)}" for k, v in table.items() if v is not None]
    return "\n".join(lines) + "\n"


def _language(source: str, target: str | None) -> Language:
    if "__global__" in source:
        return "hip" if "hip_runtime" in source or (target or "").startswith("rocm") else "cuda"
    return "opencl" if re.search(r"\b__kernel\b|\bkernel\s+void\b", source) else "c"


def _trials(db: Path, mark: str, knobs: Mapping[str, list[Any]]) -> list[TunedKernel.Trial]:
    """Those of the task whose kernel file has the mark."""

    def read(name: str, text: str) -> Value:
        return text if text in knobs.get(name, [text]) else json.loads(text)

    with closing(sqlite3.connect(db, timeout=60)) as log:
        log.text_factory = lambda text: text.decode(errors="replace")
        rows = log.execute(
            "SELECT config, status, time_us, message FROM trials WHERE task_id IN "
            "(SELECT task_id FROM uses JOIN sources ON id = source_id WHERE instr(text, ?)) "
            "ORDER BY id",
            [mark],
        ).fetchall()
    return [
        TunedKernel.Trial(
            config={
                name: read(name, text) for name, text in re.findall("([^,=]+)=([^,]+)", config)
            },
            status=status,
            time_us=time_us,
            message=message,
        )
        for config, status, time_us, message in rows
    ]


def tune_kernel(
    source: str,
    entry: str,
    arguments: Mapping[str, Any],
    knobs: Mapping[str, Iterable[Value]],
    *,
    outputs: str | Collection[str] = (),
    updates: str | Collection[str] = (),
    constraints: str | Sequence[str] = (),
    grid: str | int | Sequence[str | int] | None = None,
    block: str | int | Sequence[str | int] | None = None,
    shared: str | int | None = None,
    constant: Mapping[str, Any] | None = None,
    expected: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    options: str | Sequence[str] = (),
    include: Sequence[str | os.PathLike[str]] = (),
    language: Language | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    strategy: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    target: str | None = None,
    device: str | None = None,
    cache: Cache | None = None,
    db: str | os.PathLike[str] = "warpfold.db",
    progress: Progress = False,
) -> TunedKernel:
    """Searches the knobs of a CUDA, HIP, OpenCL or C kernel, and checks every candidate.

    `arguments` has the kernel's NumPy or PyTorch arrays and numbers, in order. `outputs` names the
    arrays that it only writes, and `updates` those that it reads too. None of them is changed.
    Expressions may name the knobs, and the arguments that are numbers.
    """
    constant, expected = constant or {}, expected or {}
    outputs, updates = _each(outputs), _each(updates)
    arrays = {name: value for name, value in arguments.items() if _is_array(value)} | dict(constant)
    written = [name for name in arrays if name in outputs + updates]
    if unknown := {*outputs, *updates} - arrays.keys():
        raise InputError(f"{', '.join(sorted(unknown))} is no array among the arguments")
    if not written:
        raise InputError("name the arrays that the kernel writes, in `outputs` or `updates`")
    for name, array in expected.items():
        if name not in written or _length(array) != _length(arrays[name]):
            raise InputError(f"expected has {name}, which is no output of that many elements")
    # A kernel file needs an input.
    read = [name for name in arrays if name not in outputs or name in updates] or written

    numbers = {name: _plain(value) for name, value in arguments.items() if name not in arrays}

    def expressions(given: object) -> list[str] | None:
        def fill(word: re.Match[str]) -> str:
            is_number = word[0] in numbers and word[0] not in knobs
            return f"({numbers[word[0]]!r})" if is_number else word[0]

        words = re.compile(r"'[^']*'|\"[^\"]*\"|\w+")
        return None if given is None else [words.sub(fill, str(each)) for each in _each(given)]

    def declare(name: str) -> str:
        return f"{name}[length_{_length(arrays[name])}]: {_type_of(name, arrays[name])}"

    values = {name: [_plain(value) for value in _each(each)] for name, each in knobs.items()}
    language = language or _language(source, target)
    if language not in _SUFFIXES:
        raise InputError(f"unknown language '{language}'; there are {', '.join(_SUFFIXES)}")
    with tempfile.TemporaryDirectory(prefix="warpfold-kernel-") as temporary:
        folder = Path(temporary)

        def save(kind: str, given: Mapping[str, Any]) -> dict[str, str]:
            return {
                name: _save(folder / f"{kind}-{number}.npy", name, array)
                for number, (name, array) in enumerate(given.items())
            }

        file = folder / f"kernel.{_SUFFIXES[language]}"
        file.write_text(source, encoding="utf-8")
        tables: dict[str, Mapping[str, object]] = {
            "": {
                "name": entry.partition("<")[0],
                "description": folder.name,
                "inputs": map(declare, read),
                "outputs": map(declare, written),
                "sizes": {f"length_{_length(array)}": _length(array) for array in arrays.values()},
            },
            "kernel": {
                "source": file.name,
                "entry": entry,
                "arguments": [
                    name if name in arrays else _scalar(name, value)
                    for name, value in arguments.items()
                ],
                "grid": expressions(grid),
                "block": expressions(block),
                "shared": next(iter(expressions(shared) or ()), None),
                "constant": {name: name for name in constant},
                "options": _each(options)
                + [f"-I{Path(each).absolute()}" for each in _each(include)],
            },
            "space": values | {"constraints": expressions(constraints) or []},
            "check": {
                "inputs": save("input", {name: arrays[name] for name in read}),
                "outputs": save("expected", expected),
                "rtol": rtol,
                "atol": atol,
            },
        }
        (folder / "kernel.toml").write_text(_tables(tables), encoding="utf-8")
        flags = _flags(trials=trials, seconds=seconds, strategy=strategy, seed=seed, jobs=jobs)
        flags += _flags(timeout=timeout, target=target, device=device, cache=cache, db=db)
        try:
            tuned = run(["tune", *flags, str(folder / "kernel.toml")], progress)
        except InputError as error:
            # The caller never saw that file.
            raise InputError(re.sub(r"^\S*kernel\.toml:\d+:\d+: ", "", str(error))) from None

    return TunedKernel(
        **{key: tuned[key] for key in ("config", "time_us", "default_time_us")},
        reference=tuned["reference"],
        device=tuned["device"],
        trials=tuple(_trials(Path(db), folder.name, values)),
    )
