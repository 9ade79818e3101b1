"""A model's operations, in the terms that ONNX files and PyTorch runs share."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

Size = int | range
Shape = tuple[Size, ...]

NO_OPERATOR = "warpfold has no operator for it"
FUSED = "its softmax or norm is fused with matrix products"
FLOATS = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}


def ends(size: Size) -> tuple[int, int]:
    return (size[0], size[-1]) if isinstance(size, range) else (size, size)


def hull(sizes: Iterable[Size]) -> Size:
    every = [end for size in sizes for end in ends(size)]
    return every[0] if len(set(every)) == 1 else range(min(every), max(every) + 1)


def product(sizes: Iterable[Size]) -> Size:
    least = most = 1
    for low, high in map(ends, sizes):
        least, most = least * low, most * high
    return hull([least, most])


class Role(Enum):
    """What a node may be in an operator that is spelled out."""

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    POW = auto()
    MAX = auto()
    NEG = auto()
    SQRT = auto()
    RSQRT = auto()
    RECIPROCAL = auto()
    ERF = auto()
    TANH = auto()
    SIGMOID = auto()
    SILU = auto()
    CAST = auto()  # Also a copy.
    RESHAPE = auto()
    LOWER_HALF = auto()  # Of the last axis, as are the next two.
    UPPER_HALF = auto()
    JOIN = auto()
    PICK = auto()  # Minus the element at each row's label. Its `call` is the whole cross-entropy.


@dataclass(eq=False)
class Value:
    name: str = ""
    dtype: str = ""  # By warpfold's name for it, if there is one.
    shape: Shape | None = None
    number: float | None = None  # If it is a constant of one element.
    source: "Node | None" = None
    users: list["Node"] = field(default_factory=list)
    escapes: bool = False  # It is a result, or something besides `users` reads it.

    def serves_only(self, nodes: "Iterable[Node]") -> bool:
        return not self.escapes and set(self.users) <= set(nodes)


@dataclass(frozen=True)
class Call:
    """One of warpfold's operators on a model's tensors."""

    op: str
    inputs: Mapping[str, Value | None]  # The first sets the shape. None: the model omits it.
    output: Value
    axes: tuple[int, ...] | None = None  # From 0, and rising. None if the operator takes none.
    scalars: Mapping[str, float] = field(default_factory=dict)
    dims: Mapping[str, Size] = field(default_factory=dict)
    rest: str = ""  # What else the node does: "the sum", before a norm.
    layout: Mapping[str, str] = field(default_factory=dict)  # Of the inputs that are views.

    @property
    def x(self) -> Value:
        first = next(iter(self.inputs.values()))
        assert first is not None
        return first


@dataclass(eq=False)
class Node:
    kind: str  # In the model's terms: "ReduceMean".
    name: str
    inputs: list[Value]
    output: Value
    call: Call | str  # The problem that it is alone, or why it is none.
    role: Role | None = None
    count: int = 1
    site: Hashable = None  # Equal for each run of one place in a model.

    def __post_init__(self) -> None:
        self.output.source = self
        for value in self.inputs:
            value.users.append(self)
