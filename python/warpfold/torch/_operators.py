"""Defines torch.ops.warpfold. Each operator's last argument is the path of its bundle."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from warpfold._bundle import latest
from warpfold._errors import NoKernelError
from warpfold.torch import _composites
from warpfold.torch._dispatch import Gradient, define, follow_autocast, ops


def _like(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape)


def _dense(x: Tensor | None) -> Tensor | None:
    """As in PyTorch's own operators: a copy and a tuned kernel beat an untuned strided one."""
    return None if x is None else x.contiguous()


def _in_one_type(*tensors: Tensor | None) -> list[Tensor | None]:
    """Under autocast a norm's input is often narrower than its parameters."""
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in tensors if x is not None))
    return [None if x is None else x.to(dtype) for x in tensors]


def _in_type_of(like: Tensor, y: Tensor) -> Tensor:
    """A kernel may have been tuned with another output type than PyTorch's."""
    if y.dtype == like.dtype:
        return y
    if torch.promote_types(y.dtype, like.dtype) != y.dtype:
        raise NoKernelError(f"the bundle's kernel gives {y.dtype}, where {like.dtype} is needed")
    return y.to(like.dtype)


def _define_softmax(name: str, gradient: Callable[[Tensor, Tensor, int], Tensor]) -> None:
    def kernel(x: Tensor, dim: int, bundle: str) -> Tensor:
        return _in_type_of(x, latest(bundle)[name](x.contiguous(), axis=dim))

    def backward_kernel(y: Tensor, dy: Tensor, dim: int, bundle: str) -> Tensor:
        operator = latest(bundle)[f"{name}_backward"]
        return _in_type_of(y, operator(y.contiguous(), dy.contiguous(), axis=dim))

    define(
        f"{name}_backward",
        "(Tensor y, Tensor dy, int dim, str bundle) -> Tensor",
        kernel=backward_kernel,
        composite=gradient,
        fake=_like,
    )
    define(
        name,
        "(Tensor x, int dim, str bundle) -> Tensor",
        kernel=kernel,
        composite=getattr(torch, name),
        fake=_like,
        gradient=Gradient(
            getattr(ops, f"{name}_backward"),
            arguments=("x", "dim", "bundle"),
            results=("y",),
            takes=("y", "dy", "dim", "bundle"),
            gives=("dx",),
        ),
    )
    follow_autocast(name, f"aten::{name}.int")


def _define_norm(name: str, *, centred: bool) -> None:
    parameters = ["weight", "bias"] if centred else ["weight"]

    def kernel(x: Tensor, *arguments: Any) -> Tensor:
        *affine, rank, eps, bundle = arguments
        operator, axis = latest(bundle)[name], tuple(range(-rank, 0))
        inputs = x.contiguous(), *map(_dense, affine)
        try:
            return _in_type_of(x, operator(*inputs, axis=axis, eps=eps))
        except NoKernelError:
            if all(each is None or each.dtype == x.dtype for each in affine):
                raise
        return _in_type_of(x, operator(*_in_one_type(*inputs), axis=axis, eps=eps))

    def composite(x: Tensor, *arguments: Any) -> Any:
        *affine, rank, eps = arguments
        return getattr(F, name)(x, x.shape[-rank:], *affine, eps)

    def backward_fake(
        x: Tensor, dy: Tensor, weight: Tensor | None, rank: int, *_: object
    ) -> tuple[Tensor, ...]:
        like = x if weight is None else weight
        return _like(x), *(like.new_empty(x.shape[-rank:]) for _name in parameters)

    def backward_kernel(
        x: Tensor, dy: Tensor, weight: Tensor | None, rank: int, eps: float, bundle: str
    ) -> tuple[Tensor, ...]:
        if x.numel() == 0:  # Such as an expert that got no token.
            return tuple(each.zero_() for each in backward_fake(x, dy, weight, rank))
        inputs = _in_one_type(x.contiguous(), dy.contiguous(), _dense(weight))
        operator = latest(bundle)[f"{name}_backward"]
        dx, *sums = operator(*inputs, axis=tuple(range(-rank, 0)), eps=eps)
        like = x if weight is None else weight
        return _in_type_of(x, dx), *(_in_type_of(like, each) for each in sums)

    affine = "".join(f"Tensor? {each}, " for each in parameters)
    rest = "int rank, float eps, str bundle"
    results = ", ".join(["Tensor"] * (1 + len(parameters)))
    define(
        f"{name}_backward",
        f"(Tensor x, Tensor dy, Tensor? weight, {rest}) -> ({results})",
        kernel=backward_kernel,
        composite=functools.partial(_composites.norm_backward, centred=centred),
        fake=backward_fake,
    )
    define(
        name,
        f"(Tensor x, {affine}{rest}) -> Tensor",
        kernel=kernel,
        composite=composite,
        fake=_like,
        gradient=Gradient(
            getattr(ops, f"{name}_backward"),
            arguments=("x", *parameters, "rank", "eps", "bundle"),
            results=("y",),
            takes=("x", "dy", "weight", "rank", "eps", "bundle"),
            gives=("dx", *(f"d{each}" for each in parameters)),
        ),
    )
    follow_autocast(name, f"aten::{name}")


def _define_sddmm() -> None:
    def kernel(row: Tensor, col: Tensor, u: Tensor, v: Tensor, bundle: str) -> Tensor:
        return _in_type_of(u, latest(bundle)["sddmm"](*map(_dense, (row, col, u, v))))

    def fake(row: Tensor, col: Tensor, u: Tensor, v: Tensor, bundle: str) -> Tensor:
        return u.new_empty((row.shape[0], u.shape[1]))

    def backward(
        row: Tensor, col: Tensor, u: Tensor, v: Tensor, dy: Tensor, needs_du: bool, needs_dv: bool
    ) -> tuple[Tensor | None, ...]:
        du = _composites.sddmm_backward(u, row, v, col, dy) if needs_du else None
        return du, _composites.sddmm_backward(v, col, u, row, dy) if needs_dv else None

    define(
        "sddmm",
        "(Tensor row, Tensor col, Tensor u, Tensor v, str bundle) -> Tensor",
        kernel=kernel,
        composite=_composites.sddmm,
        fake=fake,
        gradient=Gradient(
            backward,
            arguments=("row", "col", "u", "v", "bundle"),
            results=("y",),
            takes=("row", "col", "u", "v", "dy", "needs_du", "needs_dv"),
            gives=("du", "dv"),
        ),
    )


_define_softmax("softmax", _composites.softmax_backward)
_define_softmax("log_softmax", _composites.log_softmax_backward)
_define_norm("layer_norm", centred=True)
_define_norm("rms_norm", centred=False)
_define_sddmm()
