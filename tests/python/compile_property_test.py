"""Draws small graphs, and compares their values, strides and gradients with eager PyTorch's."""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from compiled import STRICT, Spy, assert_same, copies
from torch.testing import assert_close

pytestmark = STRICT
GRAPHS = int(os.environ.get("WARPFOLD_GRAPHS", "30"))
SIZES = (1, 2, 3, 4, 6, 8, 17)


def axis(draw, x):
    return draw.randrange(x.dim())


def matmul(draw, x, y):
    flat = y.reshape(-1)
    return x @ flat.repeat(x.shape[-1] * 3)[: x.shape[-1] * 3].view(3, -1).T


def permute(draw, x, y):
    return x.permute(draw.sample(range(x.dim()), x.dim()))


def rotate(draw, x, y):
    half = x.shape[-1] // 2
    return torch.cat([-x[..., half:], x[..., :half]], -1)


def overwrite(draw, x, y):
    z = x.clone()
    z[..., :1] = y.mean()
    return z


def attend(draw, x, y):
    heads = x.reshape(1, 1, -1, x.shape[-1])
    return F.scaled_dot_product_attention(heads, heads, heads.cos(), is_causal=draw.random() < 0.5)[
        0
    ]


STEPS = [
    lambda draw, x, y: x + y,
    lambda draw, x, y: x * y,
    lambda draw, x, y: x - 0.5 * y.mean(),
    lambda draw, x, y: x / (y * y + 1),
    lambda draw, x, y: torch.where(torch.arange(x.shape[-1]) % 2 == 0, x, y),
    lambda draw, x, y: x * x.shape[0],
    lambda draw, x, y: draw.choice([torch.tanh, torch.sigmoid, F.silu, F.gelu, torch.sin])(x),
    lambda draw, x, y: x.double().cos().to(x.dtype),
    lambda draw, x, y: x.sum(axis(draw, x), keepdim=x.dim() == 1 or draw.random() < 0.5),
    lambda draw, x, y: x - x.mean(axis(draw, x), keepdim=True),
    lambda draw, x, y: x.logsumexp(axis(draw, x), keepdim=True),
    lambda draw, x, y: x.softmax(axis(draw, x)),
    lambda draw, x, y: x.log_softmax(axis(draw, x)),
    lambda draw, x, y: F.layer_norm(x, x.shape[-1:], eps=0.1),
    lambda draw, x, y: x.cumsum(axis(draw, x)),  # It stays with PyTorch, and so ends a run.
    lambda draw, x, y: x.transpose(axis(draw, x), axis(draw, x)),
    lambda draw, x, y: x.reshape(-1, draw.choice([2, 3, 4])),
    lambda draw, x, y: x.reshape(x.shape[::-1]),
    lambda draw, x, y: x.flatten(axis(draw, x)),
    lambda draw, x, y: x[None].expand(2, *x.shape),
    lambda draw, x, y: x[..., draw.randrange(2) :: draw.randint(1, 3)],
    lambda draw, x, y: x[-1:],
    lambda draw, x, y: x[1:] - x[:-1],
    lambda draw, x, y: x.chunk(2, axis(draw, x))[-1],
    lambda draw, x, y: x.unfold(-1, 2, 1),
    lambda draw, x, y: torch.cat([x, y], axis(draw, x)),
    lambda draw, x, y: torch.stack([x, x.sin()], -1),
    lambda draw, x, y: x.index_select(0, torch.arange(3) // 2),
    lambda draw, x, y: x.tril(),
    lambda draw, x, y: x @ y.mT,
    *(matmul, permute, permute, rotate, overwrite, attend),
]


def inputs_for(seed, rows, dtype, differentiable):
    draw = random.Random(seed)
    shape = [rows, *draw.choices(SIZES, k=draw.randint(1, 2))]
    others = [draw.choice([size, size, 1]) for size in shape]
    tensors = [torch.randn(shape), torch.randn(shape[::-1]).permute(*range(len(shape))[::-1])]
    tensors.append(torch.randn(others))
    return [x.to(dtype).requires_grad_(differentiable) for x in tensors]


def draw_program(seed, calls):
    """Each step is a rule, its seed, and two earlier values. It suits the inputs of every call."""
    draw, program = random.Random(seed), []
    values = [[x.detach() for x in inputs] for inputs in calls]
    while len(program) < 8:
        count = len(values[0])
        recent = max(draw.randrange(count), draw.randrange(count), draw.randrange(count))
        rule, own, a, b = draw.choice(STEPS), draw.random(), recent, draw.randrange(count)
        try:
            made = [rule(random.Random(own), each[a], each[b]) for each in values]
        except (RuntimeError, IndexError):
            continue
        if all(0 < x.numel() < 4000 and 0 < x.dim() < 6 for x in made):
            program.append((rule, own, a, b))
            for each, x in zip(values, made, strict=True):
                each.append(x)
    return program, sorted({len(values[0]) - 1, *draw.sample(range(3, len(values[0])), 2)})


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_random_graph_matches_eager(seed):
    differentiable, dynamic = seed % 3 == 0, seed % 4 == 1
    dtype = torch.float64 if seed % 2 else torch.float32
    calls = [
        inputs_for(seed, rows, dtype, differentiable) for rows in (6, 10, 4)[: 1 + 2 * dynamic]
    ]
    program, returned = draw_program(seed, calls)

    def run(*inputs):
        values = list(inputs)
        for rule, own, a, b in program:
            values.append(rule(random.Random(own), values[a], values[b]))
        return [values[k] for k in returned]

    # Dynamo cannot follow a seeded generator, but AOTAutograd can.
    opaque = torch._dynamo.allow_in_graph(run)
    spy = Spy()
    compiled = torch.compile(lambda *inputs: opaque(*inputs), backend=spy, dynamic=dynamic)
    tolerance = dict.fromkeys(("rtol", "atol"), 1e-9 if dtype == torch.float64 else 1e-3)
    for inputs in calls:
        theirs = copies(inputs)
        got, wanted = compiled(*inputs), run(*theirs)
        assert_same(got, wanted, **tolerance)
        if differentiable:
            weights = [torch.randn(y.shape, dtype=dtype) for y in wanted]
            gradients = [
                torch.autograd.grad(ys, xs, weights, materialize_grads=True)
                for ys, xs in ((got, inputs), (wanted, theirs))
            ]
            assert_close(*gradients, **tolerance)
    assert spy.plans
