"""The form in which operators are fused: arrays that are defined element by element from strided
views of earlier arrays. An array takes memory only if it is given a buffer."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import torch
from torch import fx

from warpfold.torch._compile.sizes import Assumptions, Shape, Size, normal, product
from warpfold.torch._problems import FULL_ALIGNMENT, Definition

Operand: TypeAlias = "View | bool | int | float"

# Operations that cost too much to be computed again for each element of a broadcast.
COSTLY = frozenset(["/", "//", "%", "exp", "log", "sqrt", "rsqrt", "tanh", "erf", "sin", "cos"])
COSTLY |= {"pow"}
CONDITIONS = frozenset(["<", "<=", "==", "!=", "and", "or", "not"])


class Unsupported(Exception):
    """An operator stays with PyTorch. The message says why."""


@dataclass(eq=False)
class Buffer:
    dtype: torch.dtype
    shape: Shape
    strides: Shape
    alignment: int = FULL_ALIGNMENT
    source: fx.Node | None = None  # What gives the tensor, unless a kernel does.
    escapes: bool = False  # PyTorch reads it, so it must be a tensor of its own.


@dataclass(eq=False)
class Array:
    """`op` is "buffer", "constant", "size", "position", "cast", "concat", "gather", "reduce", or
    an element-wise operation of the operator language. A computed array's strides are dense."""

    graph: "ArrayGraph"
    number: int  # Its place in the order of execution.
    op: str
    args: tuple["View", ...]
    dtype: torch.dtype
    shape: Shape
    strides: Shape
    detail: Any  # A constant's value, a Reduction, or the axis of a concat or a gather.
    origin: fx.Node | None
    epoch: int  # How many writes to inputs precede it. It must be computed before the next one.
    buffer: Buffer | None = None
    destination: "Destination | None" = None  # It is written there, and has no buffer.
    is_result: bool = False  # It is the value of an ATen operator, and not a step within one.
    is_virtual: bool = False  # It is too large to store, as are the terms of a matrix product.
    is_generated: bool = False  # It is cheap and reads no memory, so each user computes it.
    alone: bool = False  # It must be stored, by a kernel that ends with it.
    needed_at: int | None = None  # The number of the first step, outside fusion, that reads it.

    def view(self) -> "View":
        return View(self, self.shape, self.strides, 0)

    def store(self) -> Buffer:
        if self.buffer is None:
            self.buffer = Buffer(self.dtype, self.shape, self.strides)
        return self.buffer


@dataclass(frozen=True)
class Reduction:
    reducer: str
    axes: tuple[int, ...]
    is_product: bool = False  # A matrix product: it takes an epilogue, but feeds no reduction.
    loop: object = None  # Reductions with the same one, other than None, share an index.


@dataclass(frozen=True)
class Destination:
    view: "View"
    # A single position along an axis that the view lacks, with that axis's size and stride, and
    # whether a negative position counts from the end.
    scatter: "tuple[View, Size, Size, bool] | None" = None


@dataclass(eq=False)
class Call:
    """A kernel of an operator file. Its tensors are stored; an absent one is None."""

    number: int
    origin: fx.Node | None
    definition: Definition
    inputs: list["View | None"]
    outputs: list["View"]
    dims: dict[str, Size]
    axes: tuple[int, ...] | None
    scalars: list[float]
    dynamic: tuple[str, ...]


@dataclass(eq=False)
class Fallback:
    """A node that PyTorch runs."""

    number: int
    node: fx.Node
    reason: str


@dataclass(frozen=True, eq=False)
class View:
    """Arithmetic on views makes arrays. Operands have one type, which a Python number takes."""

    array: Array
    shape: Shape
    strides: Shape
    offset: Size

    @property
    def dtype(self) -> torch.dtype:
        return self.array.dtype

    @property
    def graph(self) -> "ArrayGraph":
        return self.array.graph

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def broadcasts(self) -> bool:
        return any(b == 0 and a != 1 for a, b in zip(self.shape, self.strides, strict=True))

    def restride(self, shape: Shape, strides: Shape, offset: Size = 0) -> Self:
        return type(self)(self.array, shape, strides, normal(self.offset + offset))

    def expand(self, shape: Shape) -> Self:
        if shape == self.shape:
            return self
        spare = len(shape) - self.rank
        if spare < 0 or any(
            a not in (1, b) for a, b in zip(self.shape, shape[spare:], strict=True)
        ):
            raise Unsupported("its operands' dynamic sizes are not known to be equal")
        kept = (0 if a == 1 else b for a, b in zip(self.shape, self.strides, strict=True))
        return self.restride(shape, (*[0] * spare, *kept))

    def arrange(self, *axes: int | None) -> Self:
        """Takes these axes in this order. None adds one of size 1."""
        shape = tuple(1 if a is None else self.shape[a] for a in axes)
        return self.restride(shape, tuple(0 if a is None else self.strides[a] for a in axes))

    def narrow(self, axis: int, start: Size, size: Size) -> Self:
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        return self.restride(shape, self.strides, start * self.strides[axis])

    def split(self, axis: int, outer: Size, inner: Size) -> Self:
        before, after, stride = slice(axis), slice(axis + 1, None), self.strides[axis]
        return self.restride(
            (*self.shape[before], outer, inner, *self.shape[after]),
            (*self.strides[before], normal(stride * inner), stride, *self.strides[after]),
        )

    def to(self, dtype: torch.dtype) -> "View":
        return self if dtype == self.dtype else self.graph.cast(self, dtype)

    def apply(self, op: str, *others: Operand) -> "View":
        return self.graph.apply(op, self, *others)

    def __add__(self, other: Operand) -> "View":
        return self.apply("+", other)

    def __sub__(self, other: Operand) -> "View":
        return self.apply("-", other)

    def __rsub__(self, other: Operand) -> "View":
        return self.graph.apply("-", other, self)

    def __mul__(self, other: Operand) -> "View":
        return self if not isinstance(other, View) and other == 1 else self.apply("*", other)

    def __truediv__(self, other: Operand) -> "View":
        return self.apply("/", other)

    def __rtruediv__(self, other: Operand) -> "View":
        return self.graph.apply("/", other, self)

    def __neg__(self) -> "View":
        return self.apply("negate")

    def __lt__(self, other: Operand) -> "View":
        return self.apply("<", other)

    def __le__(self, other: Operand) -> "View":
        return self.apply("<=", other)

    def __gt__(self, other: Operand) -> "View":
        return self.graph.apply("<", other, self)

    def __ge__(self, other: Operand) -> "View":
        return self.graph.apply("<=", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


def broadcast(shapes: list[Shape]) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1:
                result[axis] = size
    return tuple(result)


def arithmetic_type(dtype: torch.dtype) -> torch.dtype:
    """Integers are computed in 64 bits, and wrap when they are narrowed."""
    if dtype.is_floating_point:
        return dtype if dtype == torch.float64 else torch.float32
    return dtype if dtype == torch.bool else torch.int64


@dataclass(eq=False)
class ArrayGraph:
    sizes: Assumptions
    device: torch.device
    arrays: list[Array] = field(default_factory=list)
    steps: list[Call | Fallback] = field(default_factory=list)
    origin: fx.Node | None = None  # The node that is being lowered.
    epoch: int = 0
    count: int = 0

    def next_number(self) -> int:
        self.count += 1
        return self.count

    def axis_order(self, shape: Shape, strides: Shape) -> list[int]:
        """The axes of more than one element, outermost in memory first."""
        axes = [axis for axis, size in enumerate(shape) if size != 1]
        example = self.sizes.example
        return sorted(axes, key=lambda a: (-example(strides[a]), example(shape[a]) == 1))

    def dense_strides(self, shape: Shape, like: Shape | None = None) -> Shape:
        order = range(len(shape)) if like is None else self.axis_order(shape, like)
        strides: list[Size] = [0] * len(shape)
        stride: Size = 1
        for axis in reversed(order):
            strides[axis], stride = stride, normal(stride * shape[axis])
        return tuple(strides)

    def add(
        self,
        op: str,
        args: tuple[View, ...],
        dtype: torch.dtype,
        shape: Shape,
        detail: Any = None,
        strides: Shape | None = None,
    ) -> View:
        if strides is None:
            # Following an operand's order lets a kernel treat neighbouring axes as one.
            like = (a.strides for a in args if a.shape == shape and not a.broadcasts)
            strides = self.dense_strides(shape, next(like, None))
        place = self.origin, self.epoch
        array = Array(self, self.next_number(), op, args, dtype, shape, strides, detail, *place)
        is_cheap = op not in COSTLY and op not in ("buffer", "reduce", "gather", "concat")
        array.is_generated = is_cheap and all(each.array.is_generated for each in args)
        self.arrays.append(array)
        return array.view()

    def stored(self, buffer: Buffer) -> View:
        view = self.add("buffer", (), buffer.dtype, buffer.shape, strides=buffer.strides)
        view.array.buffer, view.array.is_result = buffer, True
        return view

    def constant(self, value: Any, dtype: torch.dtype) -> View:
        """`value` is a Python number, or a size."""
        if isinstance(value, complex):
            raise Unsupported("it has a complex constant")
        if not isinstance(value, int | float):
            return self.add("size", (), torch.int64, (), value).to(dtype)
        if dtype.is_floating_point:
            value = torch.tensor(float(value), dtype=torch.float64, device="cpu").to(dtype).item()
        elif dtype == torch.bool:
            value = bool(value)
        elif torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max and abs(value) < 2**53:
            value = int(value)
        else:
            raise Unsupported(f"its constant {value} is out of range")
        return self.add("constant", (), dtype, (), value)

    def positions(self, size: Size) -> View:
        return self.add("position", (), torch.int64, (size,))

    def cast(self, x: View, dtype: torch.dtype, strides: Shape | None = None) -> View:
        if dtype != x.dtype and dtype != torch.bool:
            if dtype.itemsize == 1 and x.dtype != torch.bool:
                raise Unsupported("warpfold's 8-bit types saturate, and PyTorch's do not")
            if x.dtype.is_floating_point and not dtype.is_floating_point:
                raise Unsupported("it converts floating point to integers")
        return self.add("cast", (x,), dtype, x.shape, strides=strides)

    def apply(self, op: str, *operands: Operand) -> View:
        values = operands[1:] if op == "select" else operands
        dtype = next(each.dtype for each in values if isinstance(each, View))
        views = [x if isinstance(x, View) else self.constant(x, dtype) for x in operands]
        assert all(each.dtype == dtype for each in views[-len(values) :])
        shape = broadcast([each.shape for each in views])
        args = tuple(each.expand(shape) for each in views)
        return self.add(op, args, torch.bool if op in CONDITIONS else dtype, shape)

    def reduce(self, x: View, reduction: Reduction) -> View:
        """The reduced axes stay, with size 1."""
        shape = tuple(1 if axis in reduction.axes else size for axis, size in enumerate(x.shape))
        finds_position = reduction.reducer.startswith("arg")
        if product(x.shape[axis] for axis in reduction.axes) == 1:
            return self.constant(0, torch.int64).expand(shape) if finds_position else x
        return self.add(
            "reduce", (x,), torch.int64 if finds_position else x.dtype, shape, reduction
        )

    def write(self, x: View, destination: Destination) -> None:
        into = destination.view
        x = x.to(into.dtype).expand(into.shape)
        strides = self.dense_strides(into.shape, into.strides)
        written = self.cast(x, into.dtype, strides).array
        written.destination, written.is_generated = destination, False

    def require(self, x: View) -> View:
        """Has the view's array stored before the next step."""
        x.array.store()
        if x.array.needed_at is None:
            x.array.needed_at = self.next_number()
        return x


def where(condition: View, a: Operand, b: Operand) -> View:
    return condition.graph.apply("select", condition, a, b)
