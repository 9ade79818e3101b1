"""The operators with the arguments of torch.nn.functional, and a bundle."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from warpfold._bundle import Bundle
from warpfold._errors import InputError
from warpfold.torch import _composites, _operators  # noqa: F401  It defines what `find` gives.
from warpfold.torch._dispatch import FLOATS, find


def _rank(x: Tensor, normalized_shape: Sequence[int]) -> int:
    rank = len(normalized_shape)
    # To torch.jit.trace, sizes are tensors, and it warns when they are compared.
    if rank == 0 or (
        not torch._C._get_tracing_state() and x.shape[-rank:] != tuple(normalized_shape)
    ):
        raise InputError(
            f"x has shape {tuple(x.shape)}, which must end in normalized_shape,"
            f" {tuple(normalized_shape)}, and that needs at least one size"
        )
    return rank


def _softmax(name: str, x: Tensor, dim: int, dtype: torch.dtype | None, bundle: Bundle) -> Tensor:
    if dtype is not None and not torch.is_autocast_enabled():
        x, dtype = x.to(dtype), None
    # Autocast would widen ours, but leaves PyTorch's alone if that is given a type.
    if dtype is not None or (op := find(name, (x,))) is None:
        y: Tensor = getattr(F, name)(x, dim, dtype=dtype)
        return y
    if x.dim() == 0:
        return op(x[None], dim, bundle.path)[0]
    return op(x, dim, bundle.path)


def softmax(
    x: Tensor, dim: int = -1, *, dtype: torch.dtype | None = None, bundle: Bundle
) -> Tensor:
    return _softmax("softmax", x, dim, dtype, bundle)


def log_softmax(
    x: Tensor, dim: int = -1, *, dtype: torch.dtype | None = None, bundle: Bundle
) -> Tensor:
    return _softmax("log_softmax", x, dim, dtype, bundle)


def layer_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    bundle: Bundle,
) -> Tensor:
    if (op := find("layer_norm", (x, weight, bias))) is None:
        return F.layer_norm(x, normalized_shape, weight, bias, eps)
    return op(x, weight, bias, _rank(x, normalized_shape), eps, bundle.path)


def rms_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    bundle: Bundle,
) -> Tensor:
    if (op := find("rms_norm", (x, weight))) is None:
        return F.rms_norm(x, list(normalized_shape), weight, eps)
    if eps is None:
        eps = torch.finfo(torch.float64 if x.dtype == torch.float64 else torch.float32).eps
    return op(x, weight, _rank(x, normalized_shape), eps, bundle.path)


def sddmm(row: Tensor, col: Tensor, u: Tensor, v: Tensor, *, bundle: Bundle) -> Tensor:
    """y[e, h] is the dot product of u[row[e], h] and v[col[e], h]."""
    op = find("sddmm", (row, col, u, v), (torch.int64, torch.int32, *FLOATS))
    if op is None or u.dtype not in FLOATS:
        return _composites.sddmm(row, col, u, v)
    return op(row, col, u, v, bundle.path)
