from collections.abc import Sequence
from typing import Any, Literal, final

from warpfold._results import Choice

__version__: str

@final
class Operator:
    @property
    def name(self) -> str: ...
    def __call__(
        self,
        *inputs: Any,
        axis: int | Sequence[int] | Literal["all"] = -1,
        dims: dict[str, int] | None = None,
        out: Any = None,
        **named: Any,
    ) -> Any: ...
    def lookup(
        self,
        *inputs: Any,
        axis: int | Sequence[int] | Literal["all"] = -1,
        dims: dict[str, int] | None = None,
        out: Any = None,
        **named: Any,
    ) -> Choice: ...

# An element type, a shape, strides in elements, and an alignment in bytes.
_Layout = tuple[str, Sequence[int], Sequence[int], int]
_Address = tuple[int, int]

@final
class BoundKernel:
    @property
    def config(self) -> str: ...
    @property
    def tuned(self) -> bool: ...

@final
class Binding:
    def __init__(
        self,
        device: tuple[int, int],
        kernels: Sequence[BoundKernel],
        numbers: Sequence[int],
        forms: Sequence[_Layout],
        /,
    ) -> None: ...
    @property
    def scratch_bytes(self) -> int: ...

@final
class Program:
    def __init__(
        self,
        steps: Sequence[tuple[int, Sequence[_Address], tuple[_Address, int, int, bool] | None]],
        forms: Sequence[int],
        scratch: int,
        /,
    ) -> None: ...
    def run(self, binding: Binding, tensors: list[Any], seconds: list[float] | None, /) -> int: ...

def bind_kernel(
    operator: Operator,
    device: tuple[int, int],
    layouts: Sequence[_Layout | None],
    dims: Sequence[tuple[str, int]],
    axes: Sequence[int] | None,
    scalars: Sequence[float],
    /,
) -> BoundKernel: ...
def open_operators(path: bytes, /) -> list[Operator]: ...
def padding(array: object, /) -> int: ...
