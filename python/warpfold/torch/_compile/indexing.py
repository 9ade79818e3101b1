"""Positions in arrays, as sums of a kernel's loop indices.

A kernel starts with one index over all of its output. Wherever a view's strides need an index
to be two, it is split and the kernel is built again. So no subscript has a division."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import sympy

from warpfold.torch._compile.sizes import Assumptions, Size, divide, is_static, normal


@dataclass(eq=False)
class Index:
    key: Hashable  # The same in each attempt to build the kernel.
    size: Size
    number: int


@dataclass(frozen=True)
class Position:
    terms: tuple[tuple[Index, Size], ...] = ()  # Each index with its stride, in order of number.
    offset: Size = 0

    @staticmethod
    def of(strides: dict[Index, Size], offset: Size) -> "Position":
        terms = ((index, normal(stride)) for index, stride in strides.items())
        kept = sorted((term for term in terms if term[1] != 0), key=lambda term: term[0].number)
        return Position(tuple(kept), normal(offset))

    @staticmethod
    def over(indices: Sequence[Index]) -> "Position":
        """Counts through all the values of the indices, the last fastest."""
        strides: dict[Index, Size] = {}
        stride: Size = 1
        for index in reversed(indices):
            strides[index], stride = stride, stride * index.size
        return Position.of(strides, 0)

    @property
    def indices(self) -> tuple[Index, ...]:
        return tuple(index for index, _ in self.terms)

    def plus(self, other: "Position") -> "Position":
        strides = dict(self.terms)
        for index, stride in other.terms:
            strides[index] = strides.get(index, 0) + stride
        return Position.of(strides, self.offset + other.offset)

    def covers(self, count: Size) -> bool:
        """Whether it takes each value below `count` exactly once."""
        sizes = {stride: index.size for index, stride in self.terms}
        reach: Size = 1
        for _ in self.terms:
            if reach not in sizes:
                return False
            reach = normal(reach * sizes.pop(reach))
        return bool(reach == count and self.offset == 0)


class MustSplit(Exception):
    def __init__(self, index: Index, inner: Size) -> None:
        self.index, self.inner = index, inner


class NotAffine(Exception):
    """No split would do, as when 6 x 4 elements are read as 4 x 6 and then transposed."""


class Indices:
    """Makes the indices of one attempt, with the splits that earlier attempts asked for."""

    def __init__(self, splits: dict[Hashable, Size]) -> None:
        self.splits = splits
        self.made: dict[Hashable, Index] = {}

    def loop(self, key: Hashable, size: Size) -> list[Index]:
        if size == 1:
            return []
        if key in self.splits:
            inner = self.splits[key]
            return self.loop((key, 0), divide(size, inner)) + self.loop((key, 1), inner)
        if key not in self.made:
            self.made[key] = Index(key, size, len(self.made))
        return [self.made[key]]


def restride(
    position: Position, axes: Sequence[tuple[Size, Size]], offset: Size, sizes: Assumptions
) -> Position:
    """From a position in a dense array to the one in a view of the same shape. `axes` has the size
    and the view's stride for each axis, from the array's outermost to its innermost."""
    merged: list[tuple[Size, Size]] = []
    for size, stride in axes:
        if merged and merged[-1][1] == normal(stride * size):
            size = normal(size * merged.pop()[0])
        merged.append((size, stride))
    strides: dict[Index, Size] = {}
    digits = coordinates(position, [size for size, _ in merged], sizes)
    for (_, stride), digit in zip(merged, digits, strict=True):
        offset = offset + stride * digit.offset
        strides.update((index, stride * step) for index, step in digit.terms)
    return Position.of(strides, offset)


def coordinates(position: Position, shape: Sequence[Size], sizes: Assumptions) -> list[Position]:
    """The coordinates of a position that counts through `shape` in C order."""
    if len(shape) <= 1:
        return [position] * len(shape)
    units: list[Size] = [1]
    for size in reversed(shape[1:]):
        units.insert(0, normal(units[0] * size))

    def place(stride: Size) -> tuple[int, Size]:
        steps = ((axis, divide(stride, unit)) for axis, unit in enumerate(units))
        return next(each for each in steps if each[1] is not None)

    terms: list[list[tuple[Index, Size]]] = [[] for _ in shape]
    for index, stride in position.terms:
        axis, step = place(stride)
        inner = divide(shape[axis], step) if axis > 0 else None
        if inner is not None and divide(index.size, inner) not in (None, 1):
            raise MustSplit(index, inner)
        terms[axis].append((index, step))

    starts: list[Size] = [0] * len(shape)
    whole, rest = position.offset, []
    if not is_static(whole):
        whole, symbolic = whole.as_coeff_Add()
        whole, rest = int(whole), sympy.Add.make_args(symbolic)
    for axis, unit in enumerate(units):
        if is_static(unit):
            starts[axis], whole = divmod(whole, unit)
    for axis, step in map(place, rest):
        starts[axis] += step

    for axis in range(1, len(shape)):
        last = starts[axis] + sum(step * (index.size - 1) for index, step in terms[axis])
        if not (sizes.at_most(0, starts[axis]) and sizes.at_most(last + 1, shape[axis])):
            raise NotAffine
    return [Position(tuple(t), normal(start)) for t, start in zip(terms, starts, strict=True)]
