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
LENGTH = "t"  # The one index of `dims` that may vary among the runs of a site.
# For an operator with no axis: how many of its first input's first and last axes have an index
# each. The axes between them share one.
OWN_AXES = {
    **dict.fromkeys(["gelu", "gelu_tanh", "swiglu"], (0, 0)),
    **dict.fromkeys(["linear", "linear_nbits", "linear_nbits_packed"], (0, 1)),
    "transpose": (0, 2),
    "rope": (4, 0),
}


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
        dims: dict[str, Size]
        scalars: dict[str, float]
        without: tuple[str, ...]  # Optional inputs that the model omits.
        layout: dict[str, str] = field(default_factory=dict)  # Of the inputs that are views.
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


def _spell(size: Size) -> str:
    return "..".join(map(str, dict.fromkeys(ends(size))))


def table_of(entry: Workload.Entry) -> dict[str, object]:
    shape = "x".join(map(_spell, entry.shape))
    dims = {k: _spell(size) if isinstance(size, range) else size for k, size in entry.dims.items()}
    axis = None if entry.axis == (len(entry.shape) - 1,) else entry.axis
    table: dict[str, object] = {"op": entry.op, "shape": shape, "dtype": entry.dtype, "axis": axis}
    table |= {"dims": dims, "set": entry.scalars, "layout": entry.layout}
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
    terms = most * ends(product(call.dims.get(index, 1) for index in ("n", LENGTH)))[1]
    if not shape or terms == 0:
        return "its input is a scalar, or is empty"
    if most > MOST_ELEMENTS:
        return "its input has more than 2^40 elements"
    if terms > MOST_ELEMENTS:
        return "it has more than 2^40 products"
    for name, number in call.scalars.items():
        if not math.isfinite(number):
            return f"its {name} is not a finite number"
    return None


def _dtype(call: Call) -> str:
    tensors = {**call.inputs, "y": None if call.op.endswith("_backward") else call.output}
    usual = {"label": "i64", "row": "i64", "col": "i64", "quants": "u8", "zeros": "u8"}
    usual |= {"y": "i64"} if call.op in ("argmax", "argmin") else {}
    dtype = (call.inputs.get("u") or call.x).dtype
    singles = [
        f"{name}={value.dtype}"
        for name, value in tensors.items()
        if value and value.dtype and value.dtype != usual.get(name, dtype)
        if name not in call.layout
    ]
    return ",".join([dtype, *singles])


def _as_written(number: float) -> float:
    """1e-05, for the f32 that is 9.999999747378752e-06."""
    short = float(f"{number:.6g}")
    return short if isinstance(number, float) and ctypes.c_float(short).value == number else number


def _positive(size: Size) -> Size:
    return hull(max(end, 1) for end in ends(size))


def _entry(node: Node, call: Call) -> Workload.Entry:
    assert call.x.shape is not None
    names = {name: value.name for name, value in call.inputs.items() if value and value.name}
    return Workload.Entry(
        op=call.op,
        shape=tuple(map(_positive, call.x.shape)),
        dtype=_dtype(call),
        axis=call.axes,
        dims={k: _positive(size) if k == LENGTH else size for k, size in call.dims.items()},
        scalars={name: _as_written(number) for name, number in call.scalars.items()},
        without=tuple(name for name, value in call.inputs.items() if value is None),
        layout=dict(call.layout),
        count=node.count,
        uses=(Workload.Use(name=node.name, inputs=names, output=call.output.name),),
    )


def _runs(entry: Workload.Entry) -> list[tuple[int, list[int]]]:
    """Neighbouring axes that bind to one index, with a number for that index."""

    def index(axis: int) -> int:
        if entry.axis is not None:
            return axis in entry.axis
        first, last = OWN_AXES.get(entry.op, (2, 0))
        return min(axis, first) + max(axis + last + 1 - len(entry.shape), 0)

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
    dims = [each for each in entry.dims.items() if each[0] != LENGTH]
    return (
        entry.op,
        entry.dtype,
        entry.without,
        *dims,
        *entry.scalars.items(),
        *entry.layout.items(),
    )


def _widths(entry: Workload.Entry) -> Shape:
    """The sizes that must not become ranges, since blocks or heads divide them."""
    if entry.op == "decode_attention":
        return entry.shape[1:]
    return entry.shape[-1:] if entry.op == "rope" or entry.op.startswith("linear") else ()


def _work(entry: Workload.Entry) -> Hashable:
    """Equal for shapes that differ only in how neighbouring axes are split."""
    sizes = [(number, product(entry.shape[a] for a in run)) for number, run in _runs(entry)]
    return _form(entry), entry.dims.get(LENGTH), *sizes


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
            site = (entry.shape, entry.dims.get(LENGTH)) if node.site is None else node.site
            key = site, _form(entry), entry.axis, len(entry.shape), _widths(entry)
            self._shapes.setdefault(key, set()).add(entry.shape)
            if earlier := self._sites.get(key):
                lengths = [each.dims[LENGTH] for each in (earlier, entry) if LENGTH in each.dims]
                entry = _join([earlier, entry], earlier.count + entry.count)
                if lengths:
                    entry = replace(entry, dims=entry.dims | {LENGTH: hull(lengths)})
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
