"""The built-in layers from an untuned bundle, against PyTorch, GGUF's package and ONNX Runtime."""

import gguf
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
import warpfold
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper
from torch.testing import assert_close
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

ROWS = [1, 3, 8, 29]  # One for each of a linear layer's fallbacks.
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")

    def export(op):
        if not (folder / op).exists():
            warpfold.export(folder / op, db=folder / "no.db", ops=[op], targets=["cpu"])
        return warpfold.load(folder / op)[op]

    return export


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("rows", ROWS)
def test_linear_layers(kernel, rows):
    x, weight, up, bias = (torch.randn(*s) for s in [(rows, 1, 70), (37, 70), (37, 70), (37,)])
    assert_close(kernel("linear")(x, weight, bias), F.linear(x, weight, bias), **CLOSE)
    assert_close(kernel("linear")(x, weight.T.contiguous().T), F.linear(x, weight), **CLOSE)
    gated = F.silu(F.linear(x, weight)) * F.linear(x, up)
    assert_close(kernel("gated_linear")(x, weight, up), gated, rtol=1e-4, atol=1e-3)
    narrow, scale = weight.to(torch.float8_e4m3fn), torch.rand(37)
    wanted = F.linear(x, narrow.float() * scale[:, None], bias)
    assert_close(kernel("linear_fp8")(x, narrow, scale, bias), wanted, **CLOSE)


def gguf_blocks(op, n=37, k=96):
    """Views of the bytes and of the scales of a GGUF tensor, and its weights."""
    kind = gguf.GGMLQuantizationType.Q8_0 if "q8" in op else gguf.GGMLQuantizationType.Q4_0
    stored = gguf.quantize(torch.randn(n, k).numpy(), kind)
    blocks = stored.reshape(n, k // 32, -1)
    quants = blocks[..., 2:].view("i1" if "q8" in op else "u1")
    scale = blocks[..., :2].view("f2")[..., 0]
    assert np.shares_memory(quants, stored) and np.shares_memory(scale, stored)
    return quants, scale, gguf.dequantize(stored, kind)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("op", ["linear_q8_0", "linear_q4_0"])
def test_gguf_weights_interleaved_and_apart(kernel, op, rows):
    quants, scale, weight = gguf_blocks(op)
    x, bias = torch.randn(rows, 96).numpy(), torch.randn(37).numpy()
    assert_allclose(kernel(op)(x, quants, scale, bias), x @ weight.T + bias, **CLOSE)
    assert_allclose(kernel(op)(x, quants.copy(), scale.copy()), x @ weight.T, **CLOSE)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("op", ["linear_q8_0_int8", "linear_q4_0_int8"])
def test_gguf_weights_with_activations_rounded_as_ggml_does(kernel, op, rows):
    quants, scale, weight = gguf_blocks(op)
    x = torch.randn(rows, 96).numpy()
    x[0, 32:64] = 0
    # ggml stores each step in f16 and we keep it in f32, so only its integers are taken.
    blocks = gguf.quantize(x, gguf.GGMLQuantizationType.Q8_0).reshape(rows, 3, 34)
    steps = abs(x).reshape(rows, 3, 32).max(-1, keepdims=True) / 127
    wanted = (blocks[..., 2:].view("i1") * steps).reshape(rows, 96) @ weight.T
    assert_allclose(kernel(op)(x, quants, scale), wanted, **CLOSE)
    assert_allclose(kernel(op)(x, quants.copy(), scale.copy()), wanted, **CLOSE)


def test_sizes_that_do_not_fit_the_blocks_are_refused(kernel):
    quants, scale, _ = gguf_blocks("linear_q8_0")
    with pytest.raises(warpfold.InputError, match="size 100, which j=32 does not divide"):
        kernel("linear_q8_0")(np.ones((2, 100), "f4"), quants, scale)
    with pytest.raises(warpfold.InputError, match=r"quants has shape 37x3x16, but .* 37x3x32"):
        kernel("linear_q8_0")(np.ones((2, 96), "f4"), quants[..., :16], scale)


def test_tuning_on_views_keeps_their_strides(tmp_path):
    quants, scale, weight = gguf_blocks("linear_q4_0")
    views = {"x": torch.randn(1, 96).numpy(), "quants": quants, "scale": scale}
    log = {"db": tmp_path / "db", "cache": "warm"}
    warpfold.tune("linear_q4_0", layout=views, without="bias", trials=2, target="cpu", **log)
    warpfold.export(tmp_path / "b", **log)
    linear = warpfold.load(tmp_path / "b").linear_q4_0
    assert linear.lookup(**views).match == "exact"
    assert_allclose(linear(**views), views["x"] @ weight.T, **CLOSE)
    # A schedule that was tuned on one row would be slow on many.
    assert linear.lookup(np.ones((99, 96), "f4"), quants, scale).match == "default"
    assert linear.lookup(views["x"], quants[:20], scale[:20]).match == "nearest"
    problem = {"dims": {"n": 37}, "without": "bias", "target": "cpu", **log}
    matches = [warpfold.lookup("linear_q4_0", (m, 96), **problem).match for m in (1, 99)]
    assert matches == ["nearest", "default"]


def test_a_layout_is_taken_from_a_pytorch_view_and_may_not_contradict_the_rest():
    views = {"x": torch.ones(4, 9).bfloat16()[:, 1:], "weight": torch.ones(8, 5).bfloat16().T}
    (found,) = warpfold.tune("linear", layout=views, target="cpu", dry_run=True).problems
    assert found.problem == "4x8 bf16 strides 9,1 alignment 2 weight strides 1,5"
    with pytest.raises(warpfold.InputError, match="describes x, so --shape does not apply"):
        warpfold.tune("linear", (4, 8), layout=views, target="cpu", dry_run=True)
    with pytest.raises(warpfold.InputError, match="should be TYPE:SHAPE"):
        warpfold.tune("linear", (4, 8), layout={"weight": "5x8"}, target="cpu", dry_run=True)


def onnx_runtime_nbits(x, block, **stored):
    names = ["x", "quants", "scale", "zero" if "zero" in stored else "", "", "bias"]
    sizes = {"K": x.shape[1], "N": len(stored["bias"]), "bits": 4, "block_size": block}
    graph = helper.make_graph(
        [helper.make_node("MatMulNBits", names, ["y"], domain="com.microsoft", **sizes)],
        "",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    graph.name = "g"
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize(("rows", "block"), [(1, 32), (3, 128), (8, 16), (29, 64)])
def test_matmul_nbits_with_each_kind_of_zero_point(kernel, rows, block):
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, 3 * block), "f4")
    stored = {
        "quants": random.integers(0, 256, (37, 3, block // 2), "u1"),
        "scale": random.random((37, 3), "f4") / 8,
        "bias": random.random(37, "f4"),
    }
    floats, packed = 15 * random.random((37, 3), "f4"), random.integers(0, 256, (37, 2), "u1")
    for y, zero in [
        (kernel("linear_nbits")(x, **stored), {}),
        (kernel("linear_nbits")(x, zero=floats, **stored), {"zero": floats}),
        (kernel("linear_nbits_packed")(x, zeros=packed, **stored), {"zero": packed}),
    ]:
        assert_allclose(y, onnx_runtime_nbits(x, block, **stored, **zero), **CLOSE)
    assert np.isnan(kernel("linear_nbits_packed")(x, zeros=packed[:, :1], **stored)).all()


def pytorch_attention(q, key, value, mask=None, scale=None):
    mask = None if mask is None else mask[:, None, None]
    y = F.scaled_dot_product_attention(
        q[:, :, None], key, value, mask, scale=scale, enable_gqa=True
    )
    return y[:, :, 0]


@pytest.mark.parametrize(("group", "width"), [(1, 64), (4, 128), (3, 64), (7, 80)])
def test_decode_attention_with_masks(kernel, group, width):
    q, mask = torch.randn(3, 2 * group, width), torch.randn(3, 301)
    key, value = torch.randn(2, 3, 2, 400, width)[..., :301, :]
    mask[0, :200], mask[1] = -torch.inf, -torch.inf
    attention = kernel("decode_attention")
    assert_close(attention(q, key, value), pytorch_attention(q, key, value), **CLOSE)
    y = attention(q, key, value, mask, scale=0.5)
    assert_close(y, pytorch_attention(q, key, value, mask, 0.5 / width**0.5), **CLOSE)
    assert not y[1].any()


@pytest.mark.parametrize(("group", "width"), [(1, 128), (4, 64), (5, 24)])
def test_paged_attention_reads_nothing_past_a_length(kernel, group, width):
    q, length = torch.randn(4, 2 * group, width), torch.tensor([37, 0, 16, 1])
    key, value = torch.randn(2, 4, 2, 48, width)
    pages, table = torch.full((2, 9, 2, 16, width), torch.nan), torch.full((4, 3), -1)
    spare = torch.randperm(9).tolist()
    for b, count in enumerate(length.tolist()):
        for t in range(count):
            if t % 16 == 0:
                table[b, t // 16] = spare.pop()
            pages[:, table[b, t // 16], :, t % 16] = torch.stack([key[b, :, t], value[b, :, t]])
    wanted = pytorch_attention(q, key, value, torch.arange(48) < length[:, None])
    for kind in (torch.int64, torch.int32):
        y = kernel("paged_attention")(q, *pages, table.to(kind), length.to(kind))
        assert_close(y, wanted, **CLOSE)
    table[0, 2] = -1
    with pytest.raises(warpfold.InputError, match="out of range"):
        kernel("paged_attention")(q, *pages, table, length)


def test_activations_and_transposes(kernel):
    x = torch.cat([4 * torch.randn(5, 70), torch.tensor([[-1e4, 1e4, 0, torch.nan]] * 5)], 1)
    assert_close(kernel("gelu")(x), F.gelu(x), equal_nan=True)
    assert_close(kernel("gelu_tanh")(x), F.gelu(x, approximate="tanh"), equal_nan=True)
    up, gate = x.chunk(2, -1)
    assert_close(kernel("swiglu")(gate, up), F.silu(gate) * up, equal_nan=True)
    for shape in [(37, 70), (2, 3, 64, 16), (5, 1)]:
        x = torch.randn(shape)
        assert torch.equal(kernel("transpose")(x), x.mT)


def test_rope_is_that_of_transformers(kernel):
    x, angles = torch.randn(2, 5, 3, 24).transpose(1, 2), torch.randn(1, 5, 12).repeat(1, 1, 2)
    wanted, _ = apply_rotary_pos_emb(x, x, angles.cos(), angles.sin())
    tables = [each.expand(2, 5, 24) for each in (angles.cos(), angles.sin())]
    assert_close(kernel("rope")(x, *tables), wanted)
    assert_close(kernel("rope")(x.contiguous(), *(each.contiguous() for each in tables)), wanted)


@pytest.mark.parametrize(
    ("op", "fused", "dtype", "largest"),
    [
        ("quantise_int8", "rms_norm_quantise_int8", torch.int8, 127),
        ("quantise_fp8", "rms_norm_quantise_fp8", torch.float8_e4m3fn, 448),
    ],
)
def test_quantisation_of_each_token(kernel, op, fused, dtype, largest):
    x, weight = torch.randn(4, 70), torch.randn(70)
    x[1] = 0
    for (y, scale), exact in [
        (kernel(op)(x), x),
        (kernel(fused)(x, weight, eps=0.1), F.rms_norm(x, [70], weight, 0.1)),
    ]:
        assert_close(scale, exact.abs().amax(1) / largest, rtol=1e-5, atol=0)
        steps = (exact / scale[:, None]).nan_to_num()
        wanted = (steps if dtype.is_floating_point else steps.round()).to(dtype)
        assert y.dtype == dtype and torch.equal(y.float(), wanted.float())


@pytest.mark.parametrize("shape", [(9, 5), (3, 5, 4, 7)])
def test_batch_norm(kernel, shape):
    x, (mean, variance, weight, bias) = 3 + torch.randn(shape), torch.rand(4, 5)
    wanted = F.batch_norm(x, mean, variance, weight, bias)
    assert_close(kernel("batch_norm")(x, mean, variance, weight, bias), wanted)
    y, centre, spread = kernel("batch_norm_training")(x, weight, bias)
    assert_close(y, F.batch_norm(x, None, None, weight, bias, training=True))
    assert_close((spread, centre), torch.var_mean(x.transpose(0, 1).flatten(1), 1, correction=0))


@pytest.mark.parametrize("decay", [0, 0.1])
def test_adam_in_place(kernel, decay):
    theirs = torch.randn(7, 37, requires_grad=True)
    optimizer = torch.optim.AdamW([theirs], lr=0.01, weight_decay=decay)
    ours, first, second = theirs.detach().clone(), torch.zeros(7, 37), torch.zeros(7, 37)
    for step in (1, 2, 3):
        theirs.grad = torch.randn(7, 37)
        optimizer.step()
        settings = {"step": step, "lr": 0.01, "weight_decay": decay}
        kernel("adam")(ours, theirs.grad, first, second, out=(ours, first, second), **settings)
    state = optimizer.state[theirs]
    assert_close((ours, first, second), (theirs.detach(), state["exp_avg"], state["exp_avg_sq"]))


def test_the_gradient_of_cross_entropy(kernel):
    x, label, dy = torch.randn(4, 37), torch.tensor([0, 36, -100, 7]), torch.randn(4)
    x[0, 5] = -torch.inf
    leaf = x.clone().requires_grad_()
    F.cross_entropy(leaf, label, reduction="none").backward(dy)
    assert_close(kernel("cross_entropy_backward")(x, label, dy), leaf.grad)
    with pytest.raises(warpfold.InputError, match=r"label\[1\] is 37, which is out of range"):
        kernel("cross_entropy_backward")(x, label + torch.tensor([0, 1, 0, 0]))
