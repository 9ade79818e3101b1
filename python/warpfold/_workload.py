"""Gathers a model's problems, and writes them as the file that docs/workloads.md describes."""

import ctypes
import itertools
import math
import os
import textwrap
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpfold._errors import Error, InputError
from warpfold._graph import FLOATS, Call, Node, Shape, Size, ends, hull, product
from warpfold._output import write_output
from warpfold._patterns import find_calls

DTYPES = {*FLOATS, "f8e4m3", "f8e5m2", "i8", "u8", "i32", "i64", "bool"}
MOST_ELEMENTS = 1 << 40
WIDTH = 100


@dataclass(kw_only=True)
class Workload:
    """A model's problems. `str` gives the text of its file."""

    @dataclass(frozen=True, kw_only=True)
    class Use:
        name: str  # Of the node, or of the module.
        inputs: dict[str, str]  # For each input of the operator, the tensor's name if it has one.
        output: str

    @dataclass(frozen=True, kw_only=True)
    class Entry:
        """All but the last two are keywords of `tune`."""

        op: str
        shape: Shape
        dtype: str
        axis: tuple[int, ...] | None
        dims: dict[str, int]
        scalars: dict[str, float]
        without: tuple[str, ...]  # Optional inputs that the model omits.
        count: int
        uses: tuple["Workload.Use", ...]

    @dataclass(frozen=True, kw_only=True)
    class Omission:
        what: str
        why: str
        count: int

    entries: list[Entry] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    # The model's own files, which `save` does not replace.
    sources: tuple[Path, ...] = field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        lines = ["workloads = ["]
        for entry in self.entries:
            more = f", and {len(entry.uses) - 1} more" if entry.uses[1:] else ""
            lines += [f"  # {printable(use.name)}{more}" for use in entry.uses[:1]]
            lines.append(f"  {_toml(table_of(entry))},")
        lines.append("]")
        lines += [f"# {line}" for line in describe(self.left_out)]
        return "\n".join(lines) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `tune` takes as its `workload`."""
        if not self.entries:
            raise Error("the workload has no problem; its left_out says why")
        try:
            if Path(path).is_file() and any(
                map(Path(path).samefile, filter(Path.is_file, self.sources))
            ):
                raise InputError(
                    f"{os.fspath(path)} is the model, or a part of it; choose another file"
                )
            write_output(Path(path), str(self).encode())
        except OSError as error:
            raise InputError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def printable(text: str) -> str:
    """A model's names may hold anything, and a line break would end a comment."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: 3 * WIDTH])


def describe(left_out: Sequence[Workload.Omission]) -> Iterator[str]:
    for why in dict.fromkeys(each.why for each in left_out):
        yield f"Left out, as {printable(why)}:"
        kinds = ", ".join(f"{printable(e.what)} ({e.count})" for e in left_out if e.why == why)
        yield from ("  " + line for line in textwrap.wrap(kinds, WIDTH - 4))


def table_of(entry: Workload.Entry) -> dict[str, object]:
    shape = "x".join("..".join(map(str, dict.fromkeys(ends(size)))) for size in entry.shape)
    axis = None if entry.axis == (len(entry.shape) - 1,) else entry.axis
    table: dict[str, object] = {"op": entry.op, "shape": shape, "dtype": entry.dtype, "axis": axis}
    table |= {"dims": entry.dims, "set": entry.scalars}
    table |= {"without": ",".join(entry.without), "count": entry.count}
    return {key: value for key, value in table.items() if value}


def _toml(value: object) -> str:
    """Only our own words and numbers get here."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    if isinstance(value, tuple):
        return str(list(value))
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _obstacle(call: Call) -> str | None:
    shape = call.x.shape
    assert shape is not None
    for value in filter(None, (*call.inputs.values(), call.output)):
        if value.dtype not in DTYPES and (value.dtype or value is call.x):
            return f"warpfold has no element type {value.dtype or 'for it'}"
    most = ends(product(shape))[1]
    if not shape or most == 0:
        return "its input is a scalar, or is empty"
    if most > MOST_ELEMENTS:
        return "its input has more than 2^40 elements"
    if not all(map(math.isfinite, call.scalars.values())):
        return "its eps is not a finite number"
    return None


def _dtype(call: Call) -> str:
    tensors = {**call.inputs, "y": None if call.op.endswith("_backward") else call.output}
    usual = {"label": "i64", "row": "i64", "col": "i64"}
    usual |= {"y": "i64"} if call.op in ("argmax", "argmin") else {}
    dtype = (call.inputs.get("u") or call.x).dtype
    singles = [
        f"{name}={value.dtype}"
        for name, value in tensors.items()
        if value and value.dtype and value.dtype != usual.get(name, dtype)
    ]
    return ",".join([dtype, *singles])


def _as_written(number: float) -> float:
    """1e-05, for the f32 that is 9.999999747378752e-06."""
    short = float(f"{number:.6g}")
    return short if isinstance(number, float) and ctypes.c_float(short).value == number else number


def _entry(node: Node, call: Call) -> Workload.Entry:
    assert call.x.shape is not None
    names = {name: value.name for name, value in call.inputs.items() if value and value.name}
    return Workload.Entry(
        op=call.op,
        shape=tuple(hull(max(end, 1) for end in ends(size)) for size in call.x.shape),
        dtype=_dtype(call),
        axis=call.axes,
        dims=dict(call.dims),
        scalars={name: _as_written(number) for name, number in call.scalars.items()},
        without=tuple(name for name, value in call.inputs.items() if value is None),
        count=node.count,
        uses=(Workload.Use(name=node.name, inputs=names, output=call.output.name),),
    )


def _runs(entry: Workload.Entry) -> list[tuple[int, list[int]]]:
    """Neighbouring axes that bind to one index, with a number for that index."""

    def index(axis: int) -> int:
        return min(axis, 2) if entry.axis is None else axis in entry.axis

    runs = itertools.groupby(range(len(entry.shape)), index)
    return [(number, list(axes)) for number, axes in runs]


def _spanning(entry: Workload.Entry, shapes: Collection[Shape]) -> Workload.Entry:
    axes: list[tuple[int, Size]] = []
    for number, run in _runs(entry):
        sizes = [hull(shape[axis] for shape in shapes) for axis in run]
        # Two ranges of one index are one to a kernel, and so take fewer points.
        if sum(isinstance(size, range) for size in sizes) > 1:
            sizes = [hull(product(shape[axis] for axis in run) for shape in shapes)]
        axes += [(number, size) for size in sizes]
    axis = entry.axis and tuple(a for a, (reduced, _) in enumerate(axes) if reduced)
    return replace(entry, shape=tuple(size for _, size in axes), axis=axis)


def _form(entry: Workload.Entry) -> Hashable:
    return entry.op, entry.dtype, entry.without, *entry.dims.items(), *entry.scalars.items()


def _work(entry: Workload.Entry) -> Hashable:
    """Equal for shapes that differ only in how neighbouring axes are split."""
    sizes = [(number, product(entry.shape[a] for a in run)) for number, run in _runs(entry)]
    return _form(entry), *sizes


def _join(entries: Sequence[Workload.Entry], count: int) -> Workload.Entry:
    uses = {(use.name, use.output): use for entry in entries for use in entry.uses}
    return replace(entries[0], count=count, uses=tuple(uses.values()))


def _by_work(entries: Iterable[Workload.Entry]) -> Iterable[list[Workload.Entry]]:
    groups: dict[Hashable, list[Workload.Entry]] = {}
    for entry in entries:
        groups.setdefault(_work(entry), []).append(entry)
    return groups.values()


class Tally:
    """Counts problems. The sizes that vary among the runs of one site become ranges."""

    def __init__(self) -> None:
        self._sites: dict[Hashable, Workload.Entry] = {}
        self._shapes: dict[Hashable, set[Shape]] = {}
        self._left_out: Counter[tuple[str, str]] = Counter()

    def leave_out(self, what: str, why: str, count: int = 1) -> None:
        self._left_out[what, why] += count

    def add(self, nodes: Sequence[Node]) -> None:
        for node, found in find_calls(nodes):
            call = found if isinstance(found, str) else _obstacle(found) or found
            if isinstance(call, str):
                self.leave_out(node.kind, call, node.count)
                continue
            if call.rest:
                why = "only the rest of that node is a problem"
                self.leave_out(f"{call.rest} in {node.kind}", why, node.count)
            entry = _entry(node, call)
            site = entry.shape if node.site is None else node.site
            key = site, _form(entry), entry.axis, len(entry.shape)
            self._shapes.setdefault(key, set()).add(entry.shape)
            if earlier := self._sites.get(key):
                entry = _join([earlier, entry], earlier.count + entry.count)
            self._sites[key] = entry

    def workload(self) -> Workload:
        groups = _by_work(map(_spanning, self._sites.values(), self._shapes.values()))
        return Workload(
            entries=[_join(group, sum(each.count for each in group)) for group in groups],
            left_out=[
                Workload.Omission(what=what, why=why, count=count)
                for (what, why), count in self._left_out.most_common()
            ],
        )


def union(workloads: Sequence[Workload]) -> Workload:
    """Of one model at several sizes. A problem that they share still runs as often as in one."""
    groups = _by_work(entry for workload in workloads for entry in workload.entries)
    left_out = {(each.what, each.why): each for w in workloads for each in w.left_out}
    return Workload(
        entries=[_join(group, max(each.count for each in group)) for group in groups],
        left_out=list(left_out.values()),
    )
