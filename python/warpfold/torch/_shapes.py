"""The shapes of an operator's outputs. It follows src/problem/axes.cpp, but takes symbolic sizes,
and leaves it to the runtime to check that the inputs agree."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from warpfold._errors import InputError
from warpfold.torch._problems import Declaration, Definition


class Axes:
    """The index and the size of each axis of a problem."""

    def __init__(
        self,
        definition: Definition,
        shapes: Sequence[Sequence[Any] | None],
        dims: Mapping[str, Any],
        chosen: Sequence[int] | None,
        divide: Callable[[Any, Any], Any] = operator.floordiv,
    ) -> None:
        self.definition = definition
        self.indices = self._of_first(len(shapes[0] or ()), chosen)
        self.indices += [i for i in definition.indices if i not in definition.tensors[0].indices]
        self.sizes: list[Any] = [definition.sizes.get(index) for index in self.indices]
        given = [(t, s) for t, s in zip(definition.inputs, shapes, strict=True) if s is not None]
        self._learn(*given[0], divide)
        for axis, index in enumerate(self.indices):
            if self.sizes[axis] is None:
                self.sizes[axis] = dims.get(index)
        while any(self._learn(tensor, shape, divide) for tensor, shape in given):
            pass
        for index, size in zip(self.indices, self.sizes, strict=True):
            if size is None:
                raise InputError(f"the size of index '{index}' is unknown; pass it in dims")

    def _of_first(self, rank: int, chosen: Sequence[int] | None) -> list[str]:
        first, axis, rest = self.definition.tensors[0], self.definition.axis, self.definition.rest
        if axis is None:
            spare = max(rank - len(first.axes) + 1, 0)
            return [index for index in first.indices for _ in range(spare if index == rest else 1)]
        chosen = [-1][:rank] if chosen is None else chosen or range(rank)
        if not all(-rank <= each < rank for each in chosen):
            raise InputError(
                f"axis {list(chosen)} is out of range, as {first.name} has {rank} axes"
            )
        other = first.indices[-1 if first.indices[0] == axis else 0]
        return [axis if a in chosen or a - rank in chosen else other for a in range(rank)]

    def _parts(self, tensor: Declaration) -> list[list[int]]:
        """For each of the tensor's axes, those of the problem that it is made of."""
        parts: list[list[int]] = []
        for subscript in tensor.axes:
            found = [a for index in subscript for a, own in enumerate(self.indices) if own == index]
            parts += [found] if len(subscript) > 1 else ([axis] for axis in found)
        return sorted(parts) if tensor.indices == self.definition.tensors[0].indices else parts

    def _learn(
        self, tensor: Declaration, shape: Sequence[Any], divide: Callable[[Any, Any], Any]
    ) -> bool:
        parts, learnt = self._parts(tensor), False
        if len(parts) != len(shape):
            raise InputError(f"{tensor.name} has {len(shape)} axes, and needs {len(parts)}")
        for part, size in zip(parts, shape, strict=True):
            known = [self.sizes[axis] for axis in part if self.sizes[axis] is not None]
            if len(known) == len(part) - 1:
                size = size - 1 if tensor.role == "offsets" else size
                unknown = next(axis for axis in part if self.sizes[axis] is None)
                self.sizes[unknown] = divide(size, math.prod(known)) if known else size
                learnt = True
        return learnt

    def shape(self, tensor: Declaration) -> tuple[Any, ...]:
        return tuple(math.prod(self.sizes[a] for a in part) for part in self._parts(tensor))

    def of(self, index: str) -> tuple[Any, ...]:
        return tuple(s for own, s in zip(self.indices, self.sizes, strict=True) if own == index)
