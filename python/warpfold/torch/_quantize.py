"""Stores a model's linear layers in GGUF's block formats, for the quantised kernels."""

import sys
from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from warpfold._errors import InputError
from warpfold.torch._file_operators import operator

BLOCK = 32
# As is usual, the gradient passes straight through the rounding of x.
GRADIENTS = {
    "q8_0": """
name = "linear_q8_0_backward"
inputs = ["dy[m..., n]", "quants[n, b, j]: i8", "scale[n, b]: f16"]
outputs = ["dx[m..., (b j)]", "dbias[n]"]
compute = [
  "dx[m, b, j] = sum(n: dy[m, n] * (scale[n, b] * quants[n, b, j]))",
  "dbias[n] = sum(m: dy[m, n])",
]
""",
    "q4_0": """
name = "linear_q4_0_backward"
inputs = ["dy[m..., n]", "quants[n, b, j]: u8", "scale[n, b]: f16", "absent[h] = 0"]
outputs = ["dx[m..., (b h j)]", "dbias[n]"]
sizes = { h = 2 }
compute = [
  "level[n, b, h, j] = select(h == 0, quants[n, b, j] & 15, quants[n, b, j] >> 4) - 8",
  "dx[m, b, h, j] = sum(n: dy[m, n] * (scale[n, b] * level[n, b, h, j]))",
  "dbias[n] = sum(m: dy[m, n])",
]
""",
}
_operators: dict[str, Callable[..., Tensor]] = {}


def _load_operator(format: str) -> None:
    if format not in _operators:
        _operators[format] = operator(f"linear_{format}_int8", gradient=GRADIENTS[format])


def _quantized(weight: Tensor, format: str) -> tuple[Tensor, Tensor]:
    """Rounds as ggml does."""
    blocks = weight.detach().float().unflatten(1, (-1, BLOCK)).contiguous()
    extreme = blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True))
    scale = extreme.abs() / 127 if format == "q8_0" else extreme / -8
    steps = blocks * torch.where(scale == 0, 0, 1 / scale)
    if format == "q8_0":
        quants = (steps + 0.5 * steps.sign()).to(torch.int8)
    else:
        levels = (steps + 8.5).clamp(max=15).to(torch.uint8)
        quants = levels[..., : BLOCK // 2] | levels[..., BLOCK // 2 :] << 4
    return quants, scale.squeeze(-1).half()


class QuantizedLinear(nn.Linear):
    """What `quantize` makes of a linear layer."""

    format: str
    is_transposed: bool  # Whether the layer had its weight as [in_features, out_features].
    quants: Tensor
    scale: Tensor
    empty_weight: Tensor  # Has the type that `weight` would have.

    def forward(self, input: Tensor) -> Tensor:
        return _operators[self.format](input, self.quants, self.scale, self.bias)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        """For code that reads a layer's weight instead of calling it. Each use unpacks it."""
        levels = self.quants
        if self.format == "q4_0":
            levels = torch.cat([levels & 15, levels >> 4], -1).float() - 8
        matrix = (levels * self.scale.float()[..., None]).flatten(1).to(self.empty_weight.dtype)
        return matrix.t() if self.is_transposed else matrix

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The scales stay f16 when the model changes its type."""
        scale = self.scale
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.scale.dtype != scale.dtype:
            self.scale = scale.to(self.scale.device)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        _load_operator(self.format)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, format={self.format}"


def _matrix(layer: nn.Module) -> Tensor | None:
    """A plain linear layer's weight, with a row for each output. Transformers' `Conv1D` is one."""
    conv1d = getattr(sys.modules.get("transformers.pytorch_utils"), "Conv1D", None)
    weight = layer._parameters.get("weight")
    if type(layer) not in (nn.Linear, conv1d) or "forward" in vars(layer):
        return None
    if type(weight) is not nn.Parameter or weight.numel() == 0:
        return None
    return weight if type(layer) is nn.Linear else weight.t()


def quantize(model: nn.Module, format: Literal["q8_0", "q4_0"]) -> list[str]:
    """Converts each linear layer whose rows are whole blocks of 32, in place, and returns their
    names. Other modules that share a layer's weight keep it as it was."""
    if format not in GRADIENTS:
        raise InputError(f"unknown format {format!r}; there are {', '.join(GRADIENTS)}")
    layers = {
        name: (layer, matrix)
        for name, layer in model.named_modules()
        if (matrix := _matrix(layer)) is not None and matrix.shape[1] % BLOCK == 0
    }
    if not layers:
        raise InputError(f"the model has no nn.Linear whose in_features are a multiple of {BLOCK}")
    _load_operator(format)
    # All are checked before any is changed.
    packed = {name: _quantized(matrix, format) for name, (_, matrix) in layers.items()}
    for name, (_, scale) in packed.items():
        if not scale.isfinite().all():
            raise InputError(f"{name or 'the layer'} has a weight that an f16 scale cannot hold")
    for name, (layer, matrix) in layers.items():
        layer.register_buffer("empty_weight", matrix.new_empty(0), persistent=False)
        del layer.weight
        vars(layer).update(format=format, is_transposed=type(layer) is not nn.Linear)
        vars(layer).update(out_features=matrix.shape[0], in_features=matrix.shape[1])
        layer.__class__ = QuantizedLinear
        layer.register_buffer("quants", packed[name][0])
        layer.register_buffer("scale", packed[name][1])
    return list(layers)
