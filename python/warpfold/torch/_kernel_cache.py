"""Finds the kernel for a problem: in a given bundle, in the cache on disk, or by compiling it.

The cache has a bundle for each kernel. A bundle is renamed into place and has checksums, so any
number of processes can share the folder."""

import dataclasses
import functools
import hashlib
import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from warpfold._bundle import Bundle
from warpfold._command import COMMAND
from warpfold._errors import Error, FallbackWarning, InputError, NoKernelError
from warpfold._runtime import BoundKernel, Operator, bind_kernel, open_operators
from warpfold.torch._problems import Problem, ask_compiler

# A kernel may refuse another problem of its family, such as one whose equal strides have come to
# differ. The next variant is then compiled for that problem, and the last takes any layout.
VARIANTS = 3
MOST_OPEN = 128  # Each open bundle takes a file descriptor.

_used: dict[str, dict[str, Any]] = {}  # The request for each kernel that this process has bound.
# Queued work and captured graphs may outlive a model, so code stays loaded.
_loaded: list[BoundKernel] = []
_configs: dict[tuple[object, ...], str | None] = {}


@dataclass(frozen=True)
class Sources:
    db: Path = Path("warpfold.db")
    bundle: Bundle | None = None


class Found(NamedTuple):
    operator: Operator
    bound: BoundKernel


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@functools.cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="warpfold-")


def _folder() -> Path:
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warpfold"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder.absolute()
    except (OSError, RuntimeError):
        pass
    return Path(_private_folder().name)


@dataclass
class _Opened:
    operator: Operator
    is_loaded: bool = False


@functools.lru_cache(MOST_OPEN)
def _open(path: Path) -> _Opened:
    return _Opened(open_operators(os.fsencode(path))[0])


def _name(problem: Problem, variant: int) -> str:
    """A schedule suits sizes within a factor of 8 of those that it was chosen for."""
    shapes = [layout[1] for _, layout in problem.layouts if layout and problem.dynamic]
    scale = [(size.bit_length() + 2) // 3 for shape in shapes for size in shape]
    identity = problem.source, problem.family, problem.dynamic, scale, problem.device.target
    return f"{problem.name}_{_digest(*identity, variant)}"


def _request(problem: Problem, variant: int) -> dict[str, Any]:
    keys = "dtype", "shape", "strides", "alignment"
    present = {name: layout for name, layout in problem.layouts if layout}
    return {
        "name": _name(problem, variant),
        "source": problem.source,
        "device": (problem.device.target, problem.device.model),
        "dtype": problem.dtype,
        "layouts": {name: dict(zip(keys, layout, strict=True)) for name, layout in present.items()},
        "dims": dict(problem.dims),
        "axes": problem.axes,
        "dynamic": problem.dynamic,
        "any_layout": variant == VARIANTS - 1,
        "config": None,
    }


def _bind(operator: Operator, problem: Problem, scalars: Sequence[float]) -> Found:
    layouts = [layout for _, layout in problem.layouts]
    bound = bind_kernel(
        operator, problem.device.dlpack, layouts, problem.dims, problem.axes, scalars
    )
    return Found(operator, bound)


def _record(request: dict[str, Any]) -> None:
    """The first problem stays, since a kernel for it has served all the later ones."""
    if _used.setdefault(request["name"], request)["config"] != request["config"]:
        _used[request["name"]] = request


def _from_bundle(bundle: Bundle, problem: Problem, scalars: Sequence[float]) -> Found | None:
    for variant in range(VARIANTS):
        request = _request(problem, variant)
        try:
            found = _bind(bundle[request["name"]], problem, scalars)
        except NoKernelError:
            continue
        _record(request | {"config": found.bound.config if found.bound.tuned else None})
        return found
    return None


def _add_configs(requests: list[dict[str, Any]], db: Path) -> None:
    if (state := _state(db)) is None:
        return
    log = db.absolute(), state, _state(db.with_name(db.name + "-wal"))
    keys = [(*log, request["name"], request["device"]) for request in requests]
    if unknown := {k: each for k, each in zip(keys, requests, strict=True) if k not in _configs}:
        try:
            found = ask_compiler(action="lookup", db=str(db), problems=list(unknown.values()))
        except InputError as error:
            warnings.warn(f"the default schedules are used: {error}", FallbackWarning, 2)
            found = [None] * len(unknown)
        _configs.update(zip(unknown, found, strict=True))
    for key, request in zip(keys, requests, strict=True):
        request["config"] = _configs[key]


def _compile_missing(requests: list[dict[str, Any]]) -> dict[str, str]:
    """Gives the errors, by bundle."""
    missing = {each["bundle"]: each for each in requests if not Path(each["bundle"]).exists()}
    errors = ask_compiler(action="build", problems=list(missing.values())) if missing else []
    return {path: error for path, error in zip(missing, errors, strict=True) if error is not None}


def bind_all(
    launches: Sequence[tuple[Problem, Sequence[float]]], sources: Sources
) -> list[Found | str]:
    """For each problem and its scalars, a kernel or why there is none."""
    results: dict[int, Found | str] = {}
    for number, launch in enumerate(launches):
        if sources.bundle is not None and (found := _from_bundle(sources.bundle, *launch)):
            results[number] = found
    variants = {number: 0 for number in range(len(launches)) if number not in results}
    discarded: set[Path] = set()
    while variants:
        requests = {n: _request(launches[n][0], variant) for n, variant in variants.items()}
        _add_configs(list(requests.values()), sources.db)
        folder, compiler = _folder(), _state(COMMAND)
        for number, request in requests.items():
            device = dataclasses.replace(launches[number][0].device, dlpack=(0, 0))
            key = _digest(request["name"], request["config"], device, compiler)
            request["bundle"] = str(folder / f"{key}.bundle")
        errors = _compile_missing(list(requests.values()))
        for number, request in requests.items():
            path, variant = Path(request["bundle"]), variants.pop(number)
            if request["bundle"] in errors:
                results[number] = errors[request["bundle"]]
                continue
            try:
                opened = _open(path)
                results[number] = found = _bind(opened.operator, *launches[number])
                if not opened.is_loaded:
                    opened.is_loaded = True
                    _loaded.append(found.bound)
                _record(request)
            except NoKernelError as error:
                results[number] = str(error)
                if variant + 1 < VARIANTS:
                    variants[number] = variant + 1
            except InputError as error:  # The file may be damaged, so it is made once more.
                results[number] = str(error)
                if path not in discarded:
                    discarded.add(path)
                    path.unlink(missing_ok=True)
                    _open.cache_clear()
                    variants[number] = variant
    return [results[number] for number in range(len(launches))]


def export(bundle: str | os.PathLike[str]) -> int:
    """Writes the kernels that this process has used to one bundle, and returns their number.
    `torch.compile` takes it as `options={"bundle": path}`."""
    if not _used:
        raise InputError("there is no kernel to export; call a compiled model first")
    requests = [request | {"bundle": os.fspath(bundle)} for request in _used.values()]
    if error := next(filter(None, ask_compiler(action="build", problems=requests)), None):
        raise Error(error)
    return len(requests)
