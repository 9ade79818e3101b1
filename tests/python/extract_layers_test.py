"""Linear layers, activations, attention and transposes in ONNX models."""

import tomllib

import pytest
import warpfold
from onnx_models import X4, checked, model, reasons


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def number(name, value):
    return f"{name} = Constant<value = float {{{value}}}>()"


X3 = "float[2, 3, 8] x"
CUBIC = f"""{number("three", 3)} {number("c", 0.044715)} {number("k", 0.7978846)}
    p = Pow(x, three) q = Mul(p, c) r = Add(x, q) s = Mul(r, k) t = Tanh(s) u = Add(t, one)"""
ERF = f"{number('root', 1.4142135)} d = Div(x, root) e = Erf(d) u = Add(e, one)"
CHANNELS = ", ".join(f"float[6] {name}" for name in "wbmv")
LAYERS = [
    ("linear", f"{X3}, float[8, 5] w", "y = MatMul(x, w)"),
    ("linear", f"{X3}, float[8, 8] w, float[8] b", "p = MatMul(x, w) y = Add(b, p)"),
    ("linear", "float[3, 8] x, float[8, 8] w, float[8] b", "y = Gemm<transB = 1>(x, w, b)"),
    ("linear", "float[3, 8] x, float[8, 8] w", "y = Gemm(x, w)"),
    ("gelu", X3, "y = Gelu(x)"),
    ("gelu", X3, "y = com.microsoft.Gelu(x)"),
    ("gelu", X3, f"{ERF} p = Mul(x, u) y = Mul(p, half)"),
    ("gelu", X3, f"{ERF} h = Mul(half, x) y = Mul(h, u)"),
    ("gelu_tanh", X3, 'y = Gelu<approximate = "tanh">(x)'),
    ("gelu_tanh", X3, f"{CUBIC} h = Mul(x, half) y = Mul(h, u)"),
    ("swiglu", f"{X3}, float[2, 3, 8] z", "s = Sigmoid(x) g = Mul(x, s) y = Mul(g, z)"),
    ("swiglu", f"{X3}, float[2, 3, 8] z",
     "g = com.microsoft.QuickGelu<alpha = 1.0>(x) y = Mul(z, g)"),
    ("transpose", X4, "y = Transpose<perm = [0, 1, 3, 2]>(x)"),
    ("batch_norm", f"{X4}, {CHANNELS}", "y = BatchNormalization<epsilon = 0.1>(x, w, b, m, v)"),
]  # fmt: skip


@pytest.mark.parametrize(("op", "inputs", "body"), LAYERS)
def test_a_layer_is_one_problem_that_matches_onnx_runtime(op, inputs, body):
    workload = checked(model(body, inputs, 20))
    assert [(entry.op, entry.count) for entry in workload.entries] == [(op, 1)]
    assert reasons(workload).keys() <= {"Constant"}


NBITS = "float[batch, 96] x, uint8[5, 3, 16] w, float[5, 3] s"
PRODUCT = "y = com.microsoft.MatMulNBits<K = 96, N = 5, bits = 4, block_size = 32>"
CACHE = "float[batch, 2, past, 16] pk, float[batch, 2, past, 16] pv, int32[batch] ends, int32 all"
GROUPED = "y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 6, kv_num_heads = 2"
HEADS = "float[batch, 6, 1, 16] q, float[batch, 2, past, 16] k"
DECODING = {"op": "decode_attention", "shape": "1..4x6x16"}
ENTRIES = [
    ("float[batch, 8] x, float[8, 5] w", "y = MatMul(x, w)",
     {"op": "linear", "dims": {"n": 5}, "layout": {"weight": "f32:5x8:1,5"}, "without": "bias"}),
    (NBITS, f"{PRODUCT}(x, w, s)",
     {"op": "linear_nbits", "dims": {"n": 5, "j": 16}, "without": "zero,bias"}),
    (f"{NBITS}, uint8[5, 2] z", f"{PRODUCT}(x, w, s, z)",
     {"op": "linear_nbits_packed", "dims": {"n": 5, "j": 16, "z": 2}, "dtype": "f32"}),
    (f"float[batch, 1, 96] q, float[batch, 1, 32] k, {CACHE}",
     f"{GROUPED}, scale = 0.25>(q, k, k, pk, pv, ends, all)",
     DECODING | {"dims": {"h": 2, "t": "4..10"}, "without": "mask", "set": None}),
    (f"float[batch, 1, 160] q, {CACHE}", f'{GROUPED}>(q, "", "", pk, pv, ends, all)', DECODING),
    (f"{HEADS}, float[batch, 1, 1, past] m", "y = Attention<scale = 0.5>(q, k, k, m)",
     DECODING | {"dims": {"h": 2, "t": "3..9"}, "without": None, "set": {"scale": 2.0}}),
    ("float[batch, 6, 4, 5] x", "y = Transpose<perm = [0, 2, 3, 1]>(x)",
     {"op": "transpose", "shape": "1..4x6x20"}),
    ("float[batch, 3, 32] x, int64[batch, 3] p, float[9, 8] c",
     "y = RotaryEmbedding<num_heads = 2>(x, c, c, p)", {"op": "rope", "shape": "3..12x2x1x16"}),
]  # fmt: skip


@pytest.mark.parametrize(("inputs", "body", "wanted"), ENTRIES)
def test_a_layers_entry_has_its_sizes_and_can_be_tuned(inputs, body, wanted):
    dims = {"batch": range(1, 5)} | ({"past": range(3, 10)} if "past" in inputs else {})
    workload = warpfold.extract(model(body, inputs, 23), dims)
    (entry,) = tomllib.loads(str(workload))["workloads"]
    assert {key: entry.get(key) for key in wanted} == wanted
    workload.save("w.toml")
    assert len(warpfold.tune(workload="w.toml", target="cpu", dry_run=True).problems) == 1


def test_a_cumulative_sum():
    body = "axis = Constant<value = int64 {-3}>() y = CumSum(x, axis)"
    (entry,) = warpfold.extract(model(body, X4)).entries
    assert (entry.op, entry.shape, entry.axis) == ("cumsum", (2, 6, 4, 5), (1,))


KEYS = "float[1, 2, 5, 8] k"
LEFT_OUT = [
    ("MatMul", "not one matrix", f"{X3}, float[2, 8, 3] w", "y = MatMul(x, w)"),
    ("Gemm", "scales", "float[3, 8] x, float[8, 8] w", "y = Gemm<alpha = 2.0>(x, w)"),
    ("Transpose", "need no copy", X3, "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)"),
    ("Transpose", "does not swap", X4, "y = Transpose<perm = [0, 2, 1, 3]>(x)"),
    ("Transpose", "moves no data", "float[1, 8] x", "y = Transpose(x)"),
    ("Erf", "no operator", X3, f"{ERF} y = Mul(x, u)"),
    ("Erf", "no operator", X3, f"{ERF} p = Mul(x, u) g = Mul(p, half) y = Add(g, e)"),
    ("Sigmoid", "no operator", X3, "s = Sigmoid(x) y = Mul(x, s)"),
    ("Attention", "fused", KEYS, "y = Attention(k, k, k)"),
    ("Attention", "caps", f"float[1, 2, 1, 8] q, {KEYS}", "y = Attention<softcap = 9.0>(q, k, k)"),
    ("CumSum", "reversed", X3, "a = Constant<value = int64 {0}>() y = CumSum<reverse = 1>(x, a)"),
]


@pytest.mark.parametrize(("kind", "why", "inputs", "body"), LEFT_OUT)
def test_what_only_resembles_a_layer_is_left_out(kind, why, inputs, body):
    workload = warpfold.extract(model(body, inputs, 23))
    assert not workload.entries and why in reasons(workload)[kind]
