"""Linear layers, attention, transposes and distances, in the forms that PyTorch has for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary
from workloads import BLOCK, Workload

Tensors = tuple[Tensor, ...]
Function = Callable[..., Tensors]

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


@dataclass(frozen=True)
class Form:
    """`pack` turns the inputs after the first into those of `run`, as a model's loader would."""

    run: Function
    pack: Function = lambda *weights: weights


def make_inputs(workload: Workload, device: str) -> Tensors:
    def make(position: int, dtype: str, shape: tuple[int, ...]) -> Tensor:
        if dtype == "i8":
            return torch.randint(-127, 128, shape, dtype=torch.int8, device=device)
        if dtype == "u8":
            return torch.randint(256, shape, dtype=torch.uint8, device=device)
        if workload.weights and position == 2:
            # Every type holds these scales exactly, so all peers have the same weights.
            return ((torch.rand(shape, device=device) + 0.5) / 64).bfloat16().to(DTYPES[dtype])
        return torch.randn(shape, device=device).to(DTYPES[dtype])

    return tuple(make(i, *each) for i, each in enumerate(workload.dense_inputs))


def integers(weights: str, quants: Tensor) -> Tensor:
    """Each block's signed integers, in the order of x."""
    if weights == "q8_0":
        return quants
    nibbles = torch.stack((quants & 15, quants >> 4), -2 if weights == "q4_0" else -1)
    return nibbles.flatten(-2).to(torch.int8) - 8


def dequantise(weights: str, dtype: torch.dtype, quants: Tensor, scale: Tensor) -> Tensors:
    return ((integers(weights, quants).to(dtype) * scale.to(dtype)[..., None]).flatten(1),)


def linear(x: Tensor, weight: Tensor) -> Tensors:
    return (functional.linear(x, weight),)


def quantised_linear(weights: str, x: Tensor, quants: Tensor, scale: Tensor) -> Tensors:
    return linear(x, *dequantise(weights, x.dtype, quants, scale))


def quantised_sum(weights: str, x: Tensor, quants: Tensor, scale: Tensor) -> Tensors:
    """Inductor fuses this into one loop, whereas it would store the weights for a `linear`."""
    wide = x.float()[:, None]
    (weight,) = dequantise(weights, torch.float32, quants, scale)
    return ((wide * weight).sum(-1).to(x.dtype),)


def pack_int4(weights: str, dtype: torch.dtype, quants: Tensor, scale: Tensor) -> Tensors:
    codes = integers(weights, quants).flatten(1) + 8
    if codes.is_cuda:
        pairs = codes[:, ::2].to(torch.uint8) << 4 | codes[:, 1::2].to(torch.uint8)
        packed = torch._convert_weight_to_int4pack(pairs, 8)
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), 1)
    return packed, torch.stack((scale.T, torch.zeros_like(scale.T)), -1).to(dtype).contiguous()


def int4_linear(x: Tensor, packed: Tensor, scales_and_zeros: Tensor) -> Tensors:
    multiply = torch._weight_int4pack_mm if x.is_cuda else torch._weight_int4pack_mm_for_cpu
    return (multiply(x, packed, BLOCK, scales_and_zeros),)


def attention(q: Tensor, key: Tensor, value: Tensor) -> Tensors:
    y = functional.scaled_dot_product_attention(q[:, :, None], key, value, enable_gqa=True)
    return (y[:, :, 0],)


def grouped_attention(q: Tensor, key: Tensor, value: Tensor) -> Tensors:
    """A key head's queries pass as a sequence, so that its keys and values are read once."""
    queries = q.unflatten(1, (key.shape[1], -1))
    return (functional.scaled_dot_product_attention(queries, key, value).flatten(1, 2),)


def attention_by_matmul(q: Tensor, key: Tensor, value: Tensor) -> Tensors:
    queries = (q * q.shape[-1] ** -0.5).unflatten(1, (key.shape[1], -1))
    return (((queries @ key.mT).softmax(-1) @ value).flatten(1, 2),)


def transpose(x: Tensor) -> Tensors:
    return (x.mT.contiguous(),)


def distances(a: Tensor, c: Tensor) -> Tensors:
    """Not through a matrix product, which loses the digits of near points. It has no bf16."""
    wide = torch.promote_types(a.dtype, torch.float32)
    y = torch.cdist(a.to(wide), c.to(wide), compute_mode="donot_use_mm_for_euclid_dist")
    return (y.to(a.dtype),)


def distances_by_sum(a: Tensor, c: Tensor) -> Tensors:
    return ((a.float()[:, None] - c.float()).square().sum(-1).sqrt().to(a.dtype),)


def plain(workload: Workload) -> Function:
    """It takes float64 too, and never rounds the activations."""
    if workload.weights:
        return partial(quantised_linear, workload.weights)
    functions: dict[str, Function] = {
        "linear": linear,
        "decode_attention": attention_by_matmul,
        "transpose": transpose,
        "distances": distances,
    }
    return functions[workload.op]


def to_compile(workload: Workload) -> Function:
    if workload.weights:
        return partial(quantised_sum, workload.weights)
    return distances_by_sum if workload.op == "distances" else plain(workload)


def forms(workload: Workload, device: str) -> dict[str, Form]:
    found = {"eager": Form(plain(workload))}
    weights, dtype = workload.weights, DTYPES[workload.dtype]
    if workload.op == "decode_attention":
        found |= {"sdpa": Form(attention), "sdpa, grouped": Form(grouped_attention)}
    if weights and weights != "q8_0":
        found["int4pack"] = Form(int4_linear, partial(pack_int4, weights, dtype))
    if weights and device == "cuda":  # cuBLAS takes no block format.
        found["dequantised beforehand"] = Form(linear, partial(dequantise, weights, dtype))
    return found


def packing_once(form: Form) -> Function:
    """A function of the operator's own inputs, which packs each set of them at its first call."""
    packed = WeakIdKeyDictionary()

    def call(x: Tensor, *weights: Tensor) -> Tensors:
        if x not in packed:
            packed[x] = form.pack(*weights)
        return form.run(x, *packed[x])

    return call
