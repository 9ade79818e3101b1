"""Our operators that torch.nn.functional lacks, in PyTorch's own terms."""

import torch
from torch import Tensor


def _widen(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def softmax_backward(y: Tensor, dy: Tensor, dim: int) -> Tensor:
    pull = _widen(dy) * y
    return (pull - y * pull.sum(dim, keepdim=True)).to(y.dtype)


def log_softmax_backward(y: Tensor, dy: Tensor, dim: int) -> Tensor:
    return (dy - _widen(y).exp() * _widen(dy).sum(dim, keepdim=True)).to(y.dtype)


def norm_backward(
    x: Tensor, dy: Tensor, weight: Tensor | None, rank: int, eps: float, *, centred: bool
) -> list[Tensor]:
    """dx and dweight over the last `rank` axes, and dbias too if the norm is `centred`."""
    axes = tuple(range(-rank, 0))
    step, dy = _widen(x), _widen(dy)
    if centred:
        step = step - step.mean(axes, keepdim=True)
    gain = (step.square().mean(axes, keepdim=True) + eps).rsqrt()
    unit = step * gain
    pull = dy if weight is None else dy * weight
    dx = pull - unit * (pull * unit).mean(axes, keepdim=True)
    if centred:
        dx = dx - pull.mean(axes, keepdim=True)
    sums = [dy * unit, dy] if centred else [dy * unit]
    # The new axis gives a lone row something to sum over.
    rows = tuple(range(x.dim() - rank + 1))
    dtype = x.dtype if weight is None else weight.dtype
    return [(dx * gain).to(x.dtype), *(each[None].sum(rows).to(dtype) for each in sums)]


def _gather(nodes: Tensor, at: Tensor) -> Tensor:
    """As in the kernels, a node out of range is an error on the CPU and NaN on a GPU, where
    PyTorch's own check would end the process's use of the device."""
    if nodes.is_cpu or not nodes.is_floating_point():
        return nodes.index_select(0, at)
    padded = torch.nn.functional.pad(nodes, (0, 0, 0, 0, 0, 1), value=torch.nan)
    return padded.index_select(0, _or_last(at, nodes.shape[0]))


def _or_last(at: Tensor, count: int) -> Tensor:
    return torch.where((at >= 0) & (at < count), at, count)


def sddmm(row: Tensor, col: Tensor, u: Tensor, v: Tensor) -> Tensor:
    if not u.is_floating_point():
        return (_gather(u, row) * _gather(v, col)).sum(-1)
    return (_widen(_gather(u, row)) * _gather(v, col)).sum(-1).to(u.dtype)


def sddmm_backward(own: Tensor, at: Tensor, other: Tensor, other_at: Tensor, dy: Tensor) -> Tensor:
    """The gradient of one side's features, which the edges read at `at`."""
    edges = dy[..., None] * _widen(_gather(other, other_at))
    total = edges.new_zeros((own.shape[0] + 1, *own.shape[1:]))
    return total.index_add(0, _or_last(at, own.shape[0]), edges)[:-1].to(own.dtype)
