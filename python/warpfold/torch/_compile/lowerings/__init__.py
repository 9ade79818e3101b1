"""Defines ATen's operators as arrays. Importing a module registers its lowerings."""

from warpfold.torch._compile.lowerings import (  # noqa: F401
    elementwise,
    movement,
    pooling,
    products,
    reductions,
)
from warpfold.torch._compile.lowerings.registry import LOWERINGS, Context, Result

__all__ = ["LOWERINGS", "Context", "Result"]
