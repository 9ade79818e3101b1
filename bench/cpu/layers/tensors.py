"""NumPy's arrays as PyTorch's tensors, and back, with no copy. Neither takes the other's bf16."""

import ml_dtypes
import numpy as np
import torch
from job import Array
from torch import Tensor


def to_torch(array: Array) -> Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_numpy(tensor: Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return np.asarray(tensor)
