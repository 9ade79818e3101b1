"""warpfold in PyTorch: tools for compiled models, and operators with autograd."""

from warpfold.torch._compile.explain import Explanation, explain
from warpfold.torch._file_operators import operator
from warpfold.torch._functions import layer_norm, log_softmax, rms_norm, sddmm, softmax
from warpfold.torch._kernel_cache import export
from warpfold.torch._modules import swap
from warpfold.torch._quantize import QuantizedLinear, quantize
from warpfold.torch._record import record

__all__ = [
    "Explanation",
    "QuantizedLinear",
    "explain",
    "export",
    "layer_norm",
    "log_softmax",
    "operator",
    "quantize",
    "record",
    "rms_norm",
    "sddmm",
    "softmax",
    "swap",
]
