"""Turns a group of arrays into the expressions of one kernel."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

from warpfold.torch._compile.arrays import COSTLY, Array, Buffer, Reduction, View
from warpfold.torch._compile.indexing import (
    Index,
    Indices,
    NotAffine,
    Position,
    coordinates,
    restride,
)
from warpfold.torch._compile.sizes import Size, is_static, product

MOST_EXPRESSIONS = 600
Scope = tuple[Index, ...]  # The loops around an expression, outermost first.


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    position: Position
    gathered: tuple[Size, Size] | None = None  # The size and stride of the axis that is gathered.


@dataclass(eq=False)
class Expression:
    """`op` is an array's, or "load" or "index". Equal expressions are one object."""

    op: str
    args: tuple["Expression", ...]
    dtype: torch.dtype
    detail: Any  # An Access, a number, a size, an Index, or a reducer with its indices.
    indices: frozenset[Index]
    kinds: frozenset[str]  # Which of "costly", "reduction" and "product" it contains.


class MustStore(Exception):
    """The array cannot be computed where it is used, or would be computed too often."""

    def __init__(self, array: Array) -> None:
        self.array = array


class TooLarge(Exception):
    pass


@dataclass
class Group:
    """The arrays of one kernel. It stores `root`, and also those of `members` that are `shared`."""

    root: Array
    members: set[Array] = field(default_factory=set)
    shared: list[Array] = field(default_factory=list)


class Evaluator:
    def __init__(
        self, group: Group, users: dict[Array, set[Array]], splits: dict[Hashable, Size]
    ) -> None:
        self.group, self.users = group, users
        self.graph = group.root.graph
        self.indices = Indices(splits)
        self.expressions: dict[Hashable, Expression] = {}
        self.values: dict[Array, dict[Position, Expression]] = {}
        self.reduced_loops: list[list[Index]] = []

    def stores(self) -> list[tuple[Access, Expression]]:
        """What the kernel writes, with the root last."""
        root = self.group.root
        scope = tuple(self.indices.loop("kept", product(root.shape)))
        position = Position.over(scope)
        if root.destination:
            into = root.destination.view
            target = Access(into.array.store(), self.locate(root, position, into))
        else:
            target = Access(root.store(), position)
        value = self.value(root, position, scope)
        return [*(self.shared_store(each, scope) for each in self.group.shared), (target, value)]

    def shared_store(self, array: Array, scope: Scope) -> tuple[Access, Expression]:
        values = list(self.values.get(array, {}).items())
        if len(values) == 1:
            position, value = values[0]
            is_in_loop = "reduction" in value.kinds or set(scope) <= set(position.indices)
            if is_in_loop and position.covers(product(array.shape)):
                return Access(array.store(), position), value
        raise MustStore(array)

    def make(
        self, op: str, args: tuple[Expression, ...], dtype: torch.dtype, detail: Any = None
    ) -> Expression:
        # The text tells 0.0 from -0.0, and makes NaNs equal.
        key = op, args, dtype, repr(detail) if op == "constant" else detail
        if key not in self.expressions:
            if len(self.expressions) > MOST_EXPRESSIONS:
                raise TooLarge
            indices = frozenset[Index]().union(*(each.indices for each in args))
            kinds = frozenset[str]().union(*(each.kinds for each in args))
            if op == "load":
                indices |= set(detail.position.indices)
            elif op == "index":
                indices |= {detail}
            elif op == "reduce":
                indices -= set(detail[1])
                kinds |= {"reduction"}
            elif op in COSTLY:
                kinds |= {"costly"}
            self.expressions[key] = Expression(op, args, dtype, detail, indices, kinds)
        return self.expressions[key]

    def locate(self, array: Array, position: Position, view: View) -> Position:
        """The place in the view's array that belongs to a position in `array`."""
        order = self.graph.axis_order(array.shape, array.strides)
        axes = [(array.shape[axis], view.strides[axis]) for axis in order]
        return restride(position, axes, view.offset, self.graph.sizes)

    def value(self, array: Array, position: Position, scope: Scope) -> Expression:
        if array not in self.group.members:
            return self.make("load", (), array.dtype, Access(array.store(), position))
        known = self.values.setdefault(array, {})
        if position not in known:
            if any("reduction" in each.kinds for each in known.values()):
                raise MustStore(array)
            try:
                known[position] = self.compute(array, position, scope)
            except NotAffine:
                raise MustStore(array) from None
            except MustStore as failure:
                # In a kernel of its own, this array may well fuse with the one that failed.
                if failure.array.is_virtual or array in self.group.shared:
                    raise MustStore(array) from None
                raise
        return known[position]

    def read(self, view: View, position: Position, scope: Scope, repeated: bool) -> Expression:
        value = self.value(view.array, position, scope)
        if "product" in value.kinds:
            # Reading part of a product, or reading it again, would not suit the product's tiles.
            if repeated or product(view.shape) != product(view.array.shape):
                raise MustStore(view.array)
        elif repeated and value.kinds == {"costly"}:
            raise MustStore(view.array)
        return value

    def compute(self, array: Array, position: Position, scope: Scope) -> Expression:
        if array.op in ("constant", "size"):
            return self.make(array.op, (), array.dtype, array.detail)
        if array.op == "position":
            return self.count(position)
        if array.op == "reduce":
            return self.reduce(array, position, scope)
        if array.op == "concat":
            return self.concat(array, position, scope)
        # This array's splits come before its operands', so that at least it can be computed.
        places = [self.locate(array, position, view) for view in array.args]
        if array.op == "gather":
            source, chosen = array.args
            access = Access(source.array.store(), places[0], array.detail)
            index = self.value(chosen.array, places[1], scope)
            return self.make("load", (index,), array.dtype, access)
        pairs = zip(array.args, places, strict=True)
        args = tuple(self.read(view, at, scope, view.broadcasts) for view, at in pairs)
        if array.op == "cast" and args[0].dtype == array.dtype:
            return args[0]
        return self.make(array.op, args, array.dtype)

    def integer(self, size: Size) -> Expression:
        return self.make("constant" if is_static(size) else "size", (), torch.int64, size)

    def count(self, position: Position) -> Expression:
        terms = [self.integer(position.offset)] if position.offset != 0 else []
        for index, stride in position.terms:
            term = self.make("index", (), torch.int64, index)
            if stride != 1:
                term = self.make("*", (term, self.integer(stride)), torch.int64)
            terms.append(term)
        total = terms.pop() if terms else self.integer(0)
        for term in terms:
            total = self.make("+", (total, term), torch.int64)
        return total

    def concat(self, array: Array, position: Position, scope: Scope) -> Expression:
        """Of two halves. Each is read at the same place, so neither is read out of bounds."""
        order = self.graph.axis_order(array.shape, array.strides)
        place = order.index(array.detail)
        shape = [array.args[0].shape[axis] for axis in order]
        digits = coordinates(position, [*shape[:place], 2, *shape[place:]], self.graph.sizes)
        half = digits.pop(place)
        values = []
        for view in array.args:
            at = Position((), view.offset)
            for axis, digit in zip(order, digits, strict=True):
                step = view.strides[axis]
                scaled = {index: stride * step for index, stride in digit.terms}
                at = at.plus(Position.of(scaled, digit.offset * step))
            values.append(self.read(view, at, scope, repeated=True))
        is_first = self.make("==", (self.count(half), self.integer(0)), torch.bool)
        return self.make("select", (is_first, *values), array.dtype)

    def reduce(self, array: Array, position: Position, scope: Scope) -> Expression:
        reduction: Reduction = array.detail
        (view,) = array.args
        order = list(reduction.axes)
        if not reduction.reducer.startswith("arg"):
            order = [a for a in self.graph.axis_order(view.shape, view.strides) if a in order]
        axes = [(view.shape[axis], view.strides[axis]) for axis in order if view.shape[axis] != 1]
        loop = self.choose_loop(array, product(size for size, _ in axes), position, scope)
        at = restride(Position.over(loop), axes, 0, self.graph.sizes)
        inside = (*(index for index in scope if index not in loop), *loop)
        term = self.value(view.array, at.plus(self.locate(array, position, view)), inside)
        if "product" in term.kinds:
            raise MustStore(self.end_of_epilogue(view.array))
        result = self.make("reduce", (term,), array.dtype, (reduction.reducer, tuple(loop)))
        if reduction.is_product:
            result.kinds |= {"product"}
        return result

    def choose_loop(
        self, array: Array, size: Size, position: Position, scope: Scope
    ) -> list[Index]:
        """Reductions and outputs with the same indices share a stage, and so their loads."""
        if array.detail.loop is not None:
            return self.indices.loop(array.detail.loop, size)
        taken = set(position.indices)
        free = [index for index in scope if index not in taken]
        runs = [free[a:b] for b in range(len(free), 0, -1) for a in range(b)]
        for loop in runs + self.reduced_loops:
            if product(index.size for index in loop) == size and taken.isdisjoint(loop):
                return loop
        self.reduced_loops.append(self.indices.loop(array.number, size))
        return self.reduced_loops[-1]

    def end_of_epilogue(self, array: Array) -> Array:
        """The last array on the way from a product to `array` that other work needs too."""
        while len(self.users[array]) == 1 and array.buffer is None and array.op != "reduce":
            array = next(
                view.array
                for view in array.args
                if any("product" in e.kinds for e in self.values.get(view.array, {}).values())
            )
        return array
