"""Makes PyTorch's CPU tensors pass for those of the GPU of libcuda's double, whose memory is the
host's, by way of another DLPack exchange table."""

import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_char_p, c_int, c_uint32, c_void_p, py_object, pythonapi

import cupy
import torch

NAME = b"dlpack_exchange_api"
Describe = PYFUNCTYPE(c_int, c_void_p, c_void_p)
CurrentWorkStream = PYFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))


class Table(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("others", c_void_p * 4),
        ("describe", Describe),
        ("current_work_stream", CurrentWorkStream),
    )


real = Table.from_address(cupy.address_in(vars(torch.Tensor)["__dlpack_c_exchange_api__"], NAME))
asked: list[tuple[int, int]] = []  # The device of each request for a stream.


def describe(tensor: int, described: int) -> int:
    status: int = real.describe(tensor, described)
    (c_int * 2).from_address(described + 8)[:] = [cupy.CUDA, 0]
    return status


def current_work_stream(kind: int, ordinal: int, stream: "ctypes._Pointer[c_void_p]") -> int:
    asked.append((kind, ordinal))
    stream[0] = cupy.stream
    return 0


table = Table(real.version, real.others, Describe(describe), CurrentWorkStream(current_work_stream))
pythonapi.PyCapsule_New.restype = py_object
pythonapi.PyCapsule_New.argtypes = [c_void_p, c_char_p, c_void_p]
capsule = pythonapi.PyCapsule_New(ctypes.addressof(table), NAME, None)
setattr(torch.Tensor, "__dlpack_c_exchange_api__", capsule)  # noqa: B010  Its type is private.
for name in ("current_device", "set_device", "current_stream"):
    delattr(torch.cuda, name)
