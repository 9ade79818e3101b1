import copy
import pickle
from pathlib import Path

import gguf
import pytest
import torch
import torch.nn.functional as F
import warpfold
import warpfold.torch as wt
from compiled import STRICT, Spy
from torch import nn, randn
from torch.testing import assert_close
from warpfold.torch import _kernel_cache

pytestmark = STRICT

SCALED = """
name = "scaled_square"
inputs = ["x[m..., n]", "weight[n] = 1"]
outputs = ["y[m..., n]", "total[m...]"]
scalars = { gain = 1.0 }
compute = ["y[m, n] = gain * x[m, n] * x[m, n] * weight[n]", "total[m] = sum(n: x[m, n])"]
"""
SCALED_GRADIENT = """
name = "scaled_square_backward"
inputs = ["x[m..., n]", "dy[m..., n]", "dtotal[m...]", "weight[n] = 1"]
outputs = ["dx[m..., n]", "dweight[n]"]
scalars = { gain = 1.0 }
compute = [
  "dx[m, n] = 2 * gain * x[m, n] * weight[n] * dy[m, n] + dtotal[m]",
  "dweight[n] = sum(m: gain * x[m, n] * x[m, n] * dy[m, n])",
]
"""


def values_and_gradients(function, *inputs):
    y = function(*inputs)
    return y, torch.autograd.grad(y.sum(), inputs)


@pytest.mark.parametrize("backend", [None, "aot_eager", "warpfold"])
def test_an_operator_and_its_gradient_from_text(backend):
    op = wt.operator(SCALED, gradient=SCALED_GRADIENT)

    def ours(x, weight):
        y, total = op(x.sin(), weight=weight, gain=3)
        return y * total[..., None] + op(x)[0]

    def theirs(x, weight):
        return 3 * x.sin() ** 2 * weight * x.sin().sum(-1, keepdim=True) + x * x

    spy = Spy()
    if backend:
        chosen = spy if backend == "warpfold" else backend
        ours = torch.compile(ours, backend=chosen, fullgraph=True, dynamic=True)
    for rows in (3, 5):
        inputs = randn(2, rows, 8, requires_grad=True), randn(8, requires_grad=True)
        assert_close(values_and_gradients(ours, *inputs), values_and_gradients(theirs, *inputs))
    assert not [name for name in spy.kept if "warpfold" in name]


def test_built_ins_and_files_take_axis_and_dims():
    Path("sum").write_text(SCALED)
    softmax = wt.operator("softmax", gradient="softmax_backward")
    group_norm, argmax, square = map(wt.operator, ["group_norm", "argmax", Path("sum")])

    def ours(x):
        return softmax(x, axis=1), group_norm(x, dims={"g": 2}), argmax(x, axis="all"), square(x)[0]

    x = randn(3, 4, 5).transpose(0, 2)
    wanted = x.softmax(1), F.group_norm(x, 2), x.argmax(), x * x
    assert_close(ours(x), wanted)
    assert_close(torch.compile(ours, backend="warpfold", fullgraph=True)(x), wanted)
    assert torch.autograd.gradcheck(
        lambda x: softmax(x, axis=0), randn(3, 2).double().requires_grad_()
    )


def test_ever_new_sizes_come_to_share_a_kernel(monkeypatch):
    op = wt.operator("l1_norm")
    for rows in range(8, 40):
        x = randn(rows, 10)
        assert_close(op(x), x.abs().sum(1))
        if rows == 20:
            monkeypatch.setattr(_kernel_cache, "ask_compiler", None)


def test_mistakes_are_named():
    op, x = wt.operator(SCALED), randn(2, 3, requires_grad=True)
    with pytest.raises(warpfold.InputError, match="unknown name 'gaim'"):
        wt.operator(SCALED.replace("= gain *", "= gaim *"))
    with pytest.raises(
        warpfold.InputError, match="input 'dsum' must be one of x, weight, y, total"
    ):
        wt.operator(SCALED, gradient=SCALED_GRADIENT.replace("dtotal", "dsum"))
    with pytest.raises(TypeError, match="no input, scalar or index 'gian'"):
        op(x, gian=2)
    with pytest.raises(warpfold.InputError, match="weight has shape 4"):
        op(x, randn(4))
    with pytest.raises(warpfold.Error, match="has no gradient"):
        op(x)[0].sum().backward()
    partial = wt.operator("rms_norm", gradient="softmax_backward")
    with pytest.raises(warpfold.Error, match="does not give dweight"):
        partial(x, randn(3, requires_grad=True)).sum().backward()


@pytest.mark.parametrize("format", ["q8_0", "q4_0"])
def test_quantize_stores_ggufs_blocks_and_runs_on_them(format):
    model = nn.Sequential(
        nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 5, bias=False), nn.Linear(5, 3)
    )
    model[0].weight.data[0] = 0
    kind, reference = gguf.GGMLQuantizationType[format.upper()], copy.deepcopy(model)
    for layer in reference[0], reference[2]:
        blocks = gguf.quantize(layer.weight.detach().numpy(), kind)
        layer.weight.data = torch.from_numpy(gguf.dequantize(blocks, kind))

    assert wt.quantize(model, format) == ["0", "2"]
    assert_close(model[0].weight, reference[0].weight.data, rtol=0, atol=0)
    x, spy = randn(3, 64, requires_grad=True), Spy()
    wanted = values_and_gradients(reference, x)
    for forward in (pickle.loads(pickle.dumps(model)), torch.compile(model, backend=spy)):
        assert_close(values_and_gradients(forward, x), wanted, rtol=0, atol=0.01)
    assert not [name for name in spy.kept if "warpfold" in name]
    assert_close(model.bfloat16()(x.bfloat16()).float(), wanted[0], rtol=0, atol=0.03)


def test_quantize_takes_gpt2s_transposed_layers():
    from transformers.pytorch_utils import Conv1D

    layer, twin = Conv1D(5, 64), nn.Linear(64, 5)
    twin.load_state_dict({"weight": layer.weight.t(), "bias": layer.bias})
    assert wt.quantize(nn.Sequential(layer, twin), "q8_0") == ["0", "1"]
    x = randn(2, 3, 64)
    assert torch.equal(layer(x), twin(x))
    assert torch.equal(layer.weight, twin.weight.t())


def test_quantize_changes_nothing_when_it_refuses():
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 2))
    model[1].weight.data[0, 0] = 1e9
    for target, format, cause in (
        (model, "q8_0", "1 has a weight that an f16 scale cannot hold"),
        (model, "q5", "unknown format 'q5'"),
        (nn.Linear(5, 5), "q4_0", "multiple of 32"),
    ):
        with pytest.raises(warpfold.InputError, match=cause):
            wt.quantize(target, format)
    assert type(model[0]) is nn.Linear
