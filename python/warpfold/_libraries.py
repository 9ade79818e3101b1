"""What a call needs from NumPy, PyTorch and CuPy. None is imported until its arrays are seen."""

import ctypes
import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from warpfold._errors import Error, InputError
from warpfold._runtime import padding

ALIGNMENT = 64

# The types that NumPy has only through ml_dtypes, and the integers that hold their bits.
_BITS = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}


class Shortcut(NamedTuple):
    """PyTorch's native functions, which the extension calls itself for an ordinary tensor.

    That spares a call of `expose` or `empty`, which takes longer than a small kernel.
    """

    modes: tuple[Callable[[], object], ...]  # If any is true, `expose` has something to check.
    forward_ad: object
    increment_version: Callable[[tuple[object]], None]
    empty_on_cpu: Callable[[tuple[int, ...], tuple[int, ...], object], object]
    dtype_named: Callable[[str], object]


class Library:
    exchange: object = None  # The capsule of DLPack's C exchange API, if the library has one.
    parallel_for = 0  # The address of torch_parallel_for, to run on PyTorch's threads.
    empty_like: Callable[[Any], object]  # Faster than `empty`. Its argument is contiguous.
    thread_count: Callable[[], int] | None = None  # Of `parallel_for`.
    # Makes a GPU current, and gives the one that was. None if `empty` and the stream do not depend
    # on the current one: the runtime enters the tensors' device itself.
    select_device: Callable[[int], int] | None = None

    shortcut: "Shortcut | None" = None

    def expose(self, array: Any, name: str, written: bool) -> object:
        """A DLPack capsule, or with `exchange` the array itself."""
        raise NotImplementedError

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> object:
        """A contiguous array at full alignment, on the device of `like`."""
        raise NotImplementedError

    def current_stream(self) -> int:
        """That of the current GPU. Only a library without `exchange` is asked."""
        raise NotImplementedError


class NumPy(Library):
    def __init__(self, numpy: Any) -> None:
        self.numpy = numpy
        empty, ndarray, byte = numpy.empty, numpy.ndarray, numpy.dtype("uint8")

        # NumPy aligns to only 16 bytes.
        def empty_like(like: Any) -> object:
            memory = empty(like.nbytes + ALIGNMENT, byte)
            return ndarray(like.shape, like.dtype, memory, padding(memory))

        self.empty_like = empty_like

    def expose(self, array: Any, name: str, written: bool) -> object:
        bits = _BITS.get(array.dtype.type.__name__)
        try:
            return (array.view(bits) if bits else array).__dlpack__(max_version=(1, 0))
        except BufferError as error:
            raise InputError(f"{name} ({array.dtype}) cannot be used as it is: {error}") from None

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> object:
        if dtype in _BITS and "ml_dtypes" not in sys.modules:
            try:
                importlib.import_module("ml_dtypes")
            except ImportError:
                raise Error(f"an output is {dtype}, for which NumPy needs ml_dtypes") from None
        one_element = self.numpy.ndarray(shape, dtype, bytes(8), 0, (0,) * len(shape))
        return self.empty_like(one_element)


class Torch(Library):
    def __init__(self, torch: Any, kind: type) -> None:
        if torch.__version__ < "2.11":
            raise Error(f"warpfold needs PyTorch 2.11 or later, and this is {torch.__version__}")
        self.torch = torch
        self.empty_like = torch.empty_like
        self.exchange = torch.Tensor.__dlpack_c_exchange_api__
        # Threads of our own would compete with PyTorch's, which spin between its operators.
        function = ctypes.CDLL(torch._C.__file__).torch_parallel_for
        self.parallel_for = ctypes.cast(function, ctypes.c_void_p).value or 0
        self.thread_count = torch.get_num_threads
        self.is_tracing = torch._C._is_tracing
        self.dispatch_modes = torch._C._len_torch_dispatch_stack
        self.function_modes = torch._C._is_torch_function_mode_enabled
        self.forward_ad = torch.autograd.forward_ad
        if kind in (torch.Tensor, torch.nn.Parameter):  # A subclass may want outputs of its kind.
            self.shortcut = Shortcut(
                (self.is_tracing, self.dispatch_modes, self.function_modes),
                self.forward_ad,
                torch._C._increment_version,
                torch._C._dynamo.guards._empty_strided_cpu,
                partial(getattr, torch),
            )

    def expose(self, array: Any, name: str, written: bool) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise InputError(
                f"{name} requires a gradient, which a bundle's operator does not record;"
                " use warpfold.torch, detach() or torch.no_grad()"
            )
        # A trace would keep the output's allocation, and not the kernel that fills it.
        if self.is_tracing() or (
            (self.dispatch_modes() or self.function_modes()) and self.is_making_fx()
        ):
            raise InputError(
                f"{name} is being traced, but a trace cannot record a bundle's operator;"
                " use warpfold.torch, or wrap the call in a torch.library.custom_op"
            )
        if self.forward_ad._current_level >= 0 and self.has_tangent(array):
            raise InputError(
                f"{name} has a tangent, which a bundle's operator would drop;"
                " use warpfold.torch or detach()"
            )
        if array.is_neg():
            raise InputError(f"{name} is a negated view of its memory; use resolve_neg()")
        if written:
            # So autograd notices if it had saved the old values.
            self.torch.autograd.graph.increment_version(array)
        return array

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> object:
        return like.new_empty(shape, dtype=getattr(self.torch, dtype))

    def is_making_fx(self) -> bool:
        core = self.torch._C
        proxy = core._TorchDispatchModeKey.PROXY
        return bool(
            core._get_dispatch_mode(proxy) or self.torch._ops._get_dispatch_mode_pre_dispatch(proxy)
        )

    def has_tangent(self, array: Any) -> bool:
        return self.forward_ad.unpack_dual(array).tangent is not None


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.empty_like = cupy.empty_like
        self.select_device = self.swap_device

    def expose(self, array: Any, name: str, written: bool) -> object:
        # -1 asks for no synchronisation: the kernel goes on CuPy's own current stream.
        return array.__dlpack__(stream=-1)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> object:
        return self.cupy.empty(shape, dtype)

    def swap_device(self, ordinal: int) -> int:
        previous: int = self.cupy.cuda.runtime.getDevice()
        self.cupy.cuda.runtime.setDevice(ordinal)
        return previous

    def current_stream(self) -> int:
        return int(self.cupy.cuda.get_current_stream().ptr)


def library_of(kind: type, name: str) -> Library:
    if issubclass(kind, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise InputError(f"{name} is a masked array, and its mask would be ignored; fill it")
    for module, array, library in (
        (sys.modules.get("numpy"), "ndarray", NumPy),
        (sys.modules.get("torch"), "Tensor", partial(Torch, kind=kind)),
        (sys.modules.get("cupy"), "ndarray", CuPy),
    ):
        if module is not None and issubclass(kind, getattr(module, array)):
            return library(module)
    raise TypeError(f"{name} must be an array of NumPy, PyTorch or CuPy, not {kind.__name__}")
