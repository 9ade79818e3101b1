"""Registers operators in torch.ops.warpfold, and decides what runs for a call: a kernel at once, a
kernel by way of the dispatcher, or PyTorch's own operators."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad, profiler

from warpfold._errors import Error, FallbackWarning, NoKernelError

# torch.library.custom_op would add several microseconds to each call.
_library = torch.library.Library("warpfold", "DEF")
ops = torch.ops.warpfold
_kernels: dict[str, Callable[..., Any]] = {}

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_PLAIN = (Tensor, torch.nn.Parameter)
_STAND_INS = (FakeTensor, FunctionalTensor)  # For plain tensors, while PyTorch traces.
_C = torch._C


def find(
    name: str, tensors: tuple[Tensor | None, ...], dtypes: tuple[torch.dtype, ...] = FLOATS
) -> Callable[..., Tensor] | None:
    """The operator to call on these tensors, or None if only PyTorch's own will do: subclasses,
    such as jagged and distributed tensors, know no others, nor do torch.fx and the ONNX exporter.

    The dispatcher costs more than a small kernel, so this gives the kernel itself where nothing
    records, traces or changes the call."""
    traced = _C._get_tracing_state() is not None
    direct = not torch.compiler.is_dynamo_compiling()
    for x in tensors:
        if x is None:
            continue
        if type(x) not in _PLAIN:
            if type(x) not in _STAND_INS:
                return None
            traced = True
        if x.dtype not in dtypes or x.is_nested or x.layout is not torch.strided:
            return None
        if not x.is_cpu:
            if not (x.is_cuda or x.is_meta):
                return None
            direct = direct and x.is_cuda and not torch.is_autocast_enabled()
        direct = direct and not ((x.requires_grad and torch.is_grad_enabled()) or x.is_neg())
    if traced:
        if torch.onnx.is_in_onnx_export():
            return None
    elif direct and not (
        _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._are_functorch_transforms_active()
        or profiler._is_profiler_enabled
        or forward_ad._current_level >= 0
    ):
        return _kernels[name]
    op: Callable[..., Tensor] = getattr(ops, name).default
    return op


def _has_tangent(arguments: tuple[object, ...]) -> bool:
    return forward_ad._current_level >= 0 and any(
        isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None for x in arguments
    )


@dataclass(frozen=True)
class Gradient:
    """A function that is joined to an operator by names. It may take the operator's arguments and
    results, `dy` for the gradient of a result y, and `needs_dx` for whether dx is wanted."""

    function: Callable[..., Any]
    arguments: Sequence[str]  # The operator's.
    results: Sequence[str]
    takes: Sequence[str]
    gives: Sequence[str]  # `dx` for the gradient of an argument x.

    def save(self, ctx: Any, arguments: tuple[Any, ...], result: Any) -> None:
        results = result if isinstance(result, tuple) else (result,)
        values = dict(zip((*self.arguments, *self.results), (*arguments, *results), strict=True))
        taken = {name: value for name, value in values.items() if name in self.takes}
        ctx.others = {name: x for name, x in taken.items() if not isinstance(x, Tensor)}
        ctx.tensors = [name for name in taken if name not in ctx.others]
        ctx.save_for_backward(*(taken[name] for name in ctx.tensors))

    def backward(self, ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        needs = {
            f"d{n}": need for n, need in zip(self.arguments, ctx.needs_input_grad, strict=True)
        }
        if lacking := [name for name, need in needs.items() if need and name not in self.gives]:
            raise Error(f"the operator's gradient does not give {', '.join(lacking)}")
        values = {f"needs_{name}": need for name, need in needs.items()}
        values |= {f"d{name}": dy for name, dy in zip(self.results, gradients, strict=True)}
        values |= ctx.others | dict(zip(ctx.tensors, ctx.saved_tensors, strict=True))
        result = self.function(*(values[name] for name in self.takes))
        results = result if isinstance(result, tuple) else (result,)
        given = dict(zip(self.gives, results, strict=True))
        return tuple(given[name] if need else None for name, need in needs.items())


def define(
    name: str,
    schema: str,
    *,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    composite: Callable[..., Any] | None = None,
    gradient: Gradient | None = None,
) -> None:
    """`composite` is the same function in PyTorch's operators. It takes all the arguments but the
    last, which is the path of a bundle. It runs where the bundle has no kernel, under torch.func,
    for dual tensors, and for a gradient if there is no `gradient`."""
    _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(ops, name).default

    def decompose(*arguments: Any) -> Any:
        if composite is None:
            raise Error(f"{name} works neither with dual tensors nor under torch.func")
        result = composite(*arguments[:-1])
        if isinstance(result, Tensor):  # A graph counts on the strides that `fake` gives.
            return result.contiguous()
        return tuple(each.contiguous() for each in result)

    def compute(*arguments: Any) -> Any:
        try:
            return kernel(*arguments)
        except NoKernelError as error:
            if composite is None:
                raise
            cause = str(error)
        result = decompose(*arguments)
        warnings.warn(f"PyTorch computes {name}: {cause}", FallbackWarning, stacklevel=2)
        return result

    def below_autograd(*arguments: Any) -> Any:
        with _C._AutoDispatchBelowAutograd():
            return op(*arguments)

    def forward(ctx: Any, *arguments: Any) -> Any:
        result = below_autograd(*arguments)
        if gradient:
            gradient.save(ctx, arguments, result)
        return result

    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if gradient is None:
            raise Error(f"{name} has no gradient; give warpfold.torch.operator one")
        return gradient.backward(ctx, *gradients)

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(f"warpfold_{name}", (torch.autograd.Function,), members)
    differentiable = decompose if composite and not gradient else function.apply

    # torch.library.register_autograd has no forward mode, and drops tangents in silence.
    def differentiate(*arguments: Any) -> Any:
        if _has_tangent(arguments):
            return decompose(*arguments)
        if torch.is_grad_enabled() and _C._any_requires_grad(*arguments):
            return differentiable(*arguments)
        return below_autograd(*arguments)

    _kernels[name] = compute
    _library.impl(name, compute, "CompositeExplicitAutograd")
    _library.impl(name, differentiate, "Autograd")
    _library.impl(name, decompose, "FuncTorchDynamicLayerFrontMode")
    torch.library.register_fake(op, fake, lib=_library)


def follow_autocast(name: str, own: str) -> None:
    """Autocast on a GPU widens the operator if it widens `own`, which differs among PyTorch's
    versions. On the CPU it widens none of them."""
    if _C._dispatch_has_kernel_for_dispatch_key(own, "AutocastCUDA"):
        torch.library.register_autocast(f"warpfold::{name}", "cuda", torch.float32, lib=_library)
