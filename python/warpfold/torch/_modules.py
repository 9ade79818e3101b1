"""Swaps a layer by changing its class, so that all else about the object stays as it is."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from warpfold._bundle import Bundle
from warpfold._errors import FallbackWarning, NoKernelError
from warpfold.torch import _functions


def _dim(layer: Any, x: Tensor) -> Any:
    if layer.dim is None and not isinstance(x, torch.fx.Proxy):  # PyTorch's deprecated choice.
        return 0 if x.dim() in (0, 1, 3) else 1
    return layer.dim


# Callers may pass the argument by PyTorch's name for it. torch.jit.script compiles these, but not
# their `else`.
def _softmax(self: Any, input: Tensor) -> Tensor:
    if is_scripting():
        return F.softmax(input, self.dim)
    else:
        return _functions.softmax(input, _dim(self, input), bundle=self.warpfold_bundle)


def _log_softmax(self: Any, input: Tensor) -> Tensor:
    if is_scripting():
        return F.log_softmax(input, self.dim)
    else:
        return _functions.log_softmax(input, _dim(self, input), bundle=self.warpfold_bundle)


def _layer_norm(self: Any, input: Tensor) -> Tensor:
    if is_scripting():
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)
    else:
        return _functions.layer_norm(
            input,
            self.normalized_shape,
            self.weight,
            self.bias,
            self.eps,
            bundle=self.warpfold_bundle,
        )


def _rms_norm(self: Any, x: Tensor) -> Tensor:
    if is_scripting():
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)
    else:
        return _functions.rms_norm(
            x, self.normalized_shape, self.weight, self.eps, bundle=self.warpfold_bundle
        )


class _Kind(NamedTuple):
    layer: type[nn.Module]
    operator: str
    forward: Callable[[Any, Tensor], Tensor]


_KINDS = (
    _Kind(nn.Softmax, "softmax", _softmax),
    _Kind(nn.LogSoftmax, "log_softmax", _log_softmax),
    _Kind(nn.LayerNorm, "layer_norm", _layer_norm),
    _Kind(nn.RMSNorm, "rms_norm", _rms_norm),
)


def _kind_of(cls: type) -> _Kind | None:
    return next((kind for kind in _KINDS if issubclass(cls, kind.layer)), None)


@functools.cache
def _swapped_class(cls: type, forward: Callable[[Any, Tensor], Tensor]) -> type:
    # Pickle finds a class by its name, and this one has none.
    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return _restore, (cls, forward), self.__getstate__()

    members = {"forward": forward, "__reduce_ex__": reduce, "__module__": __name__}
    return type(f"Warpfold{cls.__name__}", (cls,), members)


def _restore(cls: type, forward: Callable[[Any, Tensor], Tensor]) -> object:
    return object.__new__(_swapped_class(cls, forward))


def _obstacle(layer: nn.Module, kind: _Kind, bundle: Bundle) -> str | None:
    if "forward" in vars(layer) or type(layer).forward not in (kind.layer.forward, kind.forward):
        return f"{type(layer).__name__} has a forward of its own"
    if nn.utils.parametrize.is_parametrized(layer):
        return "it is parametrized, which also works by changing its class"
    if kind.operator not in bundle:
        return f"{bundle.path} has no {kind.operator}"
    return None


def swap(model: nn.Module, bundle: Bundle) -> list[str]:
    """Makes the model's LayerNorm, RMSNorm, Softmax and LogSoftmax layers run the bundle's kernels,
    in place, and gives their names. It warns of those that it leaves, and raises NoKernelError if
    that is all of them."""
    chosen: list[tuple[str, Any, _Kind]] = []
    left: dict[str, list[str]] = {}
    for name, layer in model.named_modules():
        if (kind := _kind_of(type(layer))) is None:
            continue
        if obstacle := _obstacle(layer, kind, bundle):
            left.setdefault(obstacle, []).append(name or "the model")
        else:
            chosen.append((name, layer, kind))

    notes = [
        f"{names[0]}{f' and {len(names) - 1} more' if names[1:] else ''}: not swapped, as {why}"
        for why, names in left.items()
    ]
    if not chosen:
        none = "the model has no nn.LayerNorm, nn.RMSNorm, nn.Softmax or nn.LogSoftmax"
        raise NoKernelError("; ".join(notes) or none)
    if torch.backends.mha.get_fastpath_enabled() and any(
        isinstance(each, nn.TransformerEncoderLayer) for each in model.modules()
    ):
        notes.append(
            "in inference, nn.TransformerEncoderLayer may bypass its swapped layers;"
            " torch.backends.mha.set_fastpath_enabled(False) prevents that"
        )
    # Before any change, since a warning may be set to raise.
    for note in notes:
        warnings.warn(note, FallbackWarning, stacklevel=2)

    for _, layer, kind in chosen:
        if type(layer).forward is not kind.forward:
            layer.__class__ = _swapped_class(layer.__class__, kind.forward)
        layer.warpfold_bundle = bundle
    return [name for name, _, _ in chosen]
