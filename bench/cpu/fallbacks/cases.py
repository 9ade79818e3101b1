"""For each built-in: its inputs at a number of rows and a width, and the same work in PyTorch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

aten = torch.ops.aten
EPS = 1e-5
OUTPUTS = 64  # Of a linear layer whose width is k.
DEPTH = 128  # The k of a quantised layer, which is whole blocks. Its width is n.
HEAD, QUERIES, PAGE = 32, 4, 16
DEGREE = 4


@dataclass
class Case:
    inputs: tuple[Tensor, ...]
    peer: Callable[[], Any]  # Its first result is compared with warpfold's first output.
    named: dict[str, Any] = field(default_factory=dict)
    tolerance: float = 1e-3


@cache
def pool() -> Tensor:
    return torch.randn(1 << 26, generator=torch.Generator().manual_seed(0))


def data(turn: int, *shape: int) -> Tensor:
    """A view of one pool, since drawing numbers for each point would take longer than timing it."""
    count = math.prod(shape)
    return pool()[turn * (count + 1024 - count % 16) :][:count].view(shape)


def rows(
    peer: Callable[..., Any], matrices: int = 1, vectors: int = 0
) -> Callable[[int, int], Case]:
    def make(m: int, n: int) -> Case:
        shapes = [(m, n)] * matrices + [(n,)] * vectors
        inputs = tuple(data(turn, *shape) for turn, shape in enumerate(shapes))
        return Case(inputs, partial(peer, *inputs))

    return make


def along(function: Callable[..., Any], **named: Any) -> Callable[[int, int], Case]:
    return rows(partial(function, dim=-1, **named))


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPS)


def quantised(most: int, dtype: torch.dtype, normed: bool) -> Callable[[int, int], Case]:
    def peer(x: Tensor, *weight: Tensor) -> tuple[Tensor, Tensor]:
        x = rms_norm(x, *weight) if normed else x
        scale = x.abs().amax(-1, keepdim=True) / most
        return (x / scale if dtype.is_floating_point else (x / scale).round_()).to(dtype), scale

    def make(m: int, n: int) -> Case:
        case = rows(peer, vectors=int(normed))(m, n)
        case.tolerance = 0.15  # A tie may round either way.
        return case

    return make


def adam(m: int, n: int) -> Case:
    inputs = (data(0, m, n), data(1, m, n), data(2, m, n), data(3, m, n).abs())
    param, grad, first, second = (each.clone() for each in inputs)
    step = [torch.ones(())]

    def peer() -> Tensor:
        torch._fused_adamw_(
            [param], [grad], [first], [second], [], step,
            lr=1e-3, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8,
            amsgrad=False, maximize=False,
        )  # fmt: skip
        return param

    state = tuple(inputs[place].clone() for place in (0, 2, 3))  # In place, as PyTorch's is.
    return Case((state[0], inputs[1], *state[1:]), peer, {"out": state})


def channels(m: int, n: int) -> tuple[Tensor, Tensor, Tensor]:
    """Images with m planes of n elements, and two values for each channel."""
    count = min(m, 64)
    return data(0, m // count, count, n), data(1, count), data(2, count)


def batch_norm(m: int, n: int) -> Case:
    x, mean, weight = channels(m, n)
    inputs = (x, mean, weight.abs(), weight, mean)
    return Case(inputs, partial(functional.batch_norm, *inputs))


def batch_norm_training(m: int, n: int) -> Case:
    inputs = channels(m, n)
    return Case(inputs, partial(torch.native_batch_norm, *inputs, None, None, True, 0.1, EPS))


def group_norm(m: int, n: int) -> Case:
    x, weight, bias = channels(m, n)
    groups = max(len(weight) // 2, 1)
    peer = partial(torch.group_norm, x, groups, weight, bias)
    return Case((x, weight, bias), peer, {"dims": {"g": groups}})


def global_average_pool(m: int, n: int) -> Case:
    x = channels(m, n)[0]
    return Case((x,), partial(torch.mean, x, -1))


def masked_softmax(m: int, n: int) -> Case:
    x, mask = data(0, m, n), data(1, m, n) > -1
    return Case((x, mask), lambda: torch.where(mask, x, -math.inf).softmax(-1))


def causal_softmax(m: int, n: int) -> Case:
    x = data(0, m // min(m, 64), min(m, 64), n)
    bias = torch.full(x.shape[1:], -math.inf).triu(1)
    return Case((x,), lambda: (x + bias).softmax(-1))


def cross_entropy(m: int, n: int) -> Case:
    inputs = data(0, m, n), torch.randint(n, (m,))
    return Case(inputs, partial(functional.cross_entropy, *inputs, reduction="none"))


def cross_entropy_backward(m: int, n: int) -> Case:
    x, label, less = data(0, m, n), torch.randint(n, (m, 1)), torch.full((m, 1), -1.0)
    return Case((x, label[:, 0]), lambda: x.softmax(-1).scatter_add_(1, label, less))


def layer_norm_backward(m: int, n: int) -> Case:
    x, dy, weight = data(0, m, n), data(1, m, n), data(2, n)
    # PyTorch keeps these from the forward pass, and warpfold finds them again.
    _, mean, gain = torch.native_layer_norm(x, (n,), weight, weight, EPS)
    backward = aten.native_layer_norm_backward.default
    peer = partial(backward, dy, x, (n,), mean, gain, weight, weight, (True, True, True))
    return Case((x, dy, weight), peer, tolerance=0.05)


def rms_norm_backward(x: Tensor, dy: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    gain = x.square().mean(-1, keepdim=True).add_(EPS).rsqrt_()
    unit, pull = x * gain, dy * weight
    return (pull - unit * (pull * unit).mean(-1, keepdim=True)) * gain, (dy * unit).sum(0)


def rope(m: int, n: int) -> Case:
    half, heads = (n + 1) // 2, min(m, 8)
    x = data(0, 1, heads, m // heads, 2 * half)
    cosine, sine = (data(turn, 1, m // heads, 2 * half) for turn in (1, 2))
    return Case(
        (x, cosine, sine),
        lambda: x * cosine + torch.cat((-x[..., half:], x[..., :half]), -1) * sine,
    )


def linear(m: int, n: int) -> Case:
    inputs = data(0, m, n), data(1, OUTPUTS, n), data(2, OUTPUTS)
    return Case(inputs, partial(functional.linear, *inputs))


def gated_linear(m: int, n: int) -> Case:
    x, gate, up = data(0, m, n), data(1, OUTPUTS, n), data(2, OUTPUTS, n)
    return Case((x, gate, up), lambda: functional.silu(x @ gate.T) * (x @ up.T))


def packed_linear(name: str) -> Callable[[int, int], Case]:
    """PyTorch gets the weights unpacked, which spares it that work."""

    def make(m: int, n: int) -> Case:
        x, blocks = data(0, m, DEPTH), DEPTH // 32
        scale = data(1, n, blocks).half()
        nibbles = torch.randint(256, (n, blocks, 16), dtype=torch.uint8)
        halves = (nibbles & 15).float() - 8, (nibbles >> 4).float() - 8
        packed: tuple[Tensor, ...]
        if "fp8" in name:
            packed = (data(1, n, DEPTH).to(torch.float8_e4m3fn),)
            levels, scale = packed[0].float().view(n, blocks, 32), torch.ones_like(scale)
        elif "q8_0" in name:
            packed = torch.randint(-127, 128, (n, blocks, 32), dtype=torch.int8), scale
            levels = packed[0].float()
        elif "q4_0" in name:
            packed, levels = (nibbles, scale), torch.cat(halves, -1)
        else:
            zeros = [torch.full((n, blocks // 2), 0x88, dtype=torch.uint8)] * ("packed" in name)
            packed, levels = (nibbles, scale.float(), *zeros), torch.stack(halves, -1).flatten(-2)
        weight = (levels * scale[..., None]).view(n, DEPTH)
        tolerance = 0.1 if "int8" in name else 1e-3
        return Case((x, *packed), partial(functional.linear, x, weight), tolerance=tolerance)

    return make


def decode_attention(m: int, n: int) -> Case:
    heads, queries = max(m // 64, 1), min(m, QUERIES)
    q = data(0, 1, heads, queries, HEAD)
    key, value = data(1, 1, heads, n, HEAD), data(2, 1, heads, n, HEAD)
    peer = partial(functional.scaled_dot_product_attention, q, key, value)
    return Case((q.flatten(1, 2), key, value), peer)


def paged_attention(m: int, n: int) -> Case:
    heads, queries, pages = max(m // 64, 1), min(m, QUERIES), -(-n // PAGE)
    q, table = data(0, 1, heads, queries, HEAD), torch.randperm(pages)
    key, value = data(1, pages, heads, PAGE, HEAD), data(2, pages, heads, PAGE, HEAD)

    def peer() -> Tensor:
        held = (each[table].transpose(0, 1).flatten(1, 2)[None, :, :n] for each in (key, value))
        return functional.scaled_dot_product_attention(q, *held)

    return Case((q.flatten(1, 2), key, value, table[None], torch.tensor([n])), peer)


def edges(m: int) -> tuple[Tensor, Tensor]:
    return torch.arange(m + 1) * DEGREE, torch.randint(m, (m * DEGREE,))


def spmm(mode: str) -> Callable[[int, int], Case]:
    def make(m: int, n: int) -> Case:
        (offsets, col), x = edges(m), data(0, m, n)
        peer = partial(functional.embedding_bag, col, x, offsets[:-1], mode=mode)
        return Case((offsets, col), peer, {"x": x})

    return make


def sddmm(m: int, n: int) -> Case:
    row, col = torch.arange(m).repeat_interleave(DEGREE), edges(m)[1]
    u, v = data(0, m, 1, n), data(1, m, 1, n)
    return Case((row, col, u, v), lambda: (u[row] * v[col]).sum(-1))


def edge_softmax(m: int, n: int) -> Case:
    """Every node has as many edges, so PyTorch can take a dense softmax."""
    x = data(0, m * DEGREE, n)
    return Case((edges(m)[0], x), partial(torch.softmax, x.view(m, DEGREE, n), 1))


PACKED = ("fp8", "nbits", "nbits_packed", "q4_0", "q4_0_int8", "q8_0", "q8_0_int8")

CASES: dict[str, Callable[[int, int], Case]] = {
    "adam": adam,
    "add": rows(torch.add, 2),
    "add_rms_norm": rows(lambda x, other, weight: rms_norm(x + other, weight), 2, 1),
    "argmax": along(torch.argmax),
    "argmin": along(torch.argmin),
    "batch_norm": batch_norm,
    "batch_norm_training": batch_norm_training,
    "causal_softmax": causal_softmax,
    "copy": rows(torch.clone),
    "cross_entropy": cross_entropy,
    "cross_entropy_backward": cross_entropy_backward,
    "cumsum": along(torch.cumsum),
    "decode_attention": decode_attention,
    "edge_softmax": edge_softmax,
    "gated_linear": gated_linear,
    "gelu": rows(functional.gelu),
    "gelu_tanh": rows(partial(functional.gelu, approximate="tanh")),
    "global_average_pool": global_average_pool,
    "group_norm": group_norm,
    "l1_norm": along(torch.linalg.vector_norm, ord=1),
    "l2_norm": along(torch.linalg.vector_norm),
    "layer_norm": rows(lambda x, w, b: torch.layer_norm(x, w.shape, w, b, EPS), vectors=2),
    "layer_norm_backward": layer_norm_backward,
    "linear": linear,
    **{f"linear_{name}": packed_linear(name) for name in PACKED},
    "log_softmax": along(torch.log_softmax),
    "log_softmax_backward": rows(
        lambda y, dy: torch._log_softmax_backward_data(dy, y, -1, y.dtype), 2
    ),
    "logsumexp": along(torch.logsumexp),
    "masked_softmax": masked_softmax,
    "matvec": rows(torch.mv, vectors=1),
    "max": along(torch.amax),
    "mean": along(torch.mean),
    "min": along(torch.amin),
    "paged_attention": paged_attention,
    "prod": along(torch.prod),
    "quantise_fp8": quantised(448, torch.float8_e4m3fn, normed=False),
    "quantise_int8": quantised(127, torch.int8, normed=False),
    "rms_norm": rows(rms_norm, vectors=1),
    "rms_norm_backward": rows(rms_norm_backward, 2, 1),
    "rms_norm_quantise_fp8": quantised(448, torch.float8_e4m3fn, normed=True),
    "rms_norm_quantise_int8": quantised(127, torch.int8, normed=True),
    "rope": rope,
    "sddmm": sddmm,
    "softmax": along(torch.softmax),
    "softmax_backward": rows(lambda y, dy: torch._softmax_backward_data(dy, y, -1, y.dtype), 2),
    "spmm": spmm("sum"),
    "spmm_max": spmm("max"),
    "spmm_mean": spmm("mean"),
    "sum": along(torch.sum),
    "sum_squares": rows(lambda x: torch.linalg.vector_norm(x, dim=-1).square_()),
    "swiglu": rows(lambda gate, up: functional.silu(gate).mul_(up), 2),
    "transpose": rows(lambda x: x.T.clone(memory_format=torch.contiguous_format)),
    "variance": along(torch.var, correction=0),
}
