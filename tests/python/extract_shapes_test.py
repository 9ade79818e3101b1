"""The shapes and counts of an ONNX model's problems, through its nodes and subgraphs."""

from pathlib import Path
from typing import Any

import onnx
import pytest
import warpfold
from onnx import helper
from onnx_models import SCORES, TOKENS, X4, found, model, reasons


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_shapes_pass_through_onnx_runtimes_fused_nodes() -> None:
    body = """e = com.microsoft.EmbedLayerNormalization(ids, "", table, table, "", w, w)
        a = com.microsoft.Attention<num_heads = 2>(e, qkv)
        g = com.microsoft.FastGelu(a)
        n, "", "", total = com.microsoft.SkipLayerNormalization(g, e, w, w)
        p = com.microsoft.MatMulNBits<K = 8, N = 32>(total, w, w)
        o = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(p)
        y = Softmax(o)"""
    inputs = "int32[batch, 3] ids, float[9, 8] table, float[8] w, float[8, 24] qkv"
    workload = warpfold.extract(model(body, inputs), {"batch": 2})
    assert found(workload) == [
        ("layer_norm", "2x3x8", 2),
        ("gelu_tanh", "2x3x8", 1),
        ("softmax", "2x3x16", 1),
    ]
    assert "the sum in com.microsoft.SkipLayerNormalization" in reasons(workload)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("u = com.microsoft.FusedMatMul<transB = 1>(x, z)", "2x6x4x3"),
        ('u = com.microsoft.FusedConv<activation = "Relu", strides = [1, 2]>(x, k)', "2x7x3x2"),
        ("c = GreaterOrEqual(x, x) u = Cast<to = 1>(c)", "2x6x4x5"),
    ],
)
def test_shapes_pass_where_onnx_has_no_inference(body: str, shape: str) -> None:
    path = model(f"{body} y = Softmax(u)", f"{X4}, float[1, 3, 5] z, float[7, 6, 2, 2] k", 13)
    assert found(warpfold.extract(path)) == [("softmax", shape, 1)]


@pytest.mark.parametrize(
    ("dims", "shapes"),
    [
        ({"batch": range(1, 65), "sequence": 16}, ["1..64x4x16x16"]),
        ({"batch_size": 2, "SEQ": "1..16"}, ["2x4x1..16x1..16"]),
        ({"b": "2..8", "s": "4..16"}, ["32..512x4..16"]),
        ({"b": 1, "s": [3, 9]}, ["1x4x3x3", "1x4x9x9"]),
    ],
)
def test_sizes_reach_through_a_computed_reshape(dims: dict[str, Any], shapes: list[str]) -> None:
    workload = warpfold.extract(model(SCORES, TOKENS, outputs="y, z"), dims)
    assert sorted(found(workload)) == sorted(("softmax", s, 1) for s in [*shapes, "5"])


def test_sizes_that_are_formulas_or_have_no_name() -> None:
    whole = onnx.load(model("y = Softmax(x)", "float[?, n] x, float[past, new] z"))
    whole.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "past + new"
    onnx.save(whole, "m.onnx")
    workload = warpfold.extract("m.onnx", {"x.0": 2, "past": "0..90", "new": 10})
    assert found(workload) == [("softmax", "2x10..100", 1)]


def test_a_size_that_depends_on_data_can_be_given() -> None:
    path = model("u = Compress(x, keep) y = Softmax(u)", "float[9] x, bool[9] keep")
    whole = onnx.load(path)
    whole.graph.value_info.append(helper.make_tensor_value_info("u", 1, ["kept"]))
    onnx.save(whole, path)
    assert "--dims can give kept" in reasons(warpfold.extract(path))["Softmax"]
    assert found(warpfold.extract(path, {"kept": "2..9"})) == [("softmax", "2..9", 1)]


def test_equal_work_is_counted_once_however_its_axes_are_split() -> None:
    path = model("a = Softmax(x) f = Flatten<axis = 2>(a) c = Softmax(f) y = Softmax<axis = 0>(c)")
    workload = warpfold.extract(path, {"batch": "1..4"})
    assert found(workload) == [("softmax", "1..4x8x8", 2), ("softmax", "8..32x8", 1)]


def test_subgraphs_and_functions() -> None:
    body = """yes = Constant<value = bool {1}>() trips = Constant<value = int64 {5}>()
        a = If(c) <then_branch = t () => (o) { o = Softmax(x) },
                   else_branch = e () => (o) { o = LogSoftmax(x) }>
        b = If(yes) <then_branch = t () => (o) { o = local.Twice(a) },
                     else_branch = e () => (o) { o = ReduceMin(a) }>
        l = Loop(trips, yes, b) <body = l (int64 i, bool go, state) => (on, next) {
            on = Identity(go) top = ReduceMax<axes = [1]>(state) next = Sub(state, top) }>
        y = Scan(l) <num_scan_inputs = 1, body = s (row) => (o) { o = ArgMax(row) }>"""
    twice = """<domain: "local", opset_import: ["": 17]>
        Twice (p) => (r) { q = Softmax(p) r = Softmax(q) }"""
    workload = warpfold.extract(model(body, "float[3, 4] x, bool c", functions=twice))
    assert found(workload) == [
        ("softmax", "3x4", 3),
        ("log_softmax", "3x4", 1),
        ("max", "3x4", 5),
        ("argmax", "4", 3),
    ]


def test_axes_called_by_a_question_mark_have_their_own_sizes() -> None:
    whole = onnx.load(model("y = Softmax(x)", "float[n, n] x"))
    for dim in whole.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    onnx.save(whole, "m.onnx")
    assert found(warpfold.extract("m.onnx", {"x.0": 2, "x.1": 9})) == [("softmax", "2x9", 1)]


def test_a_reshape_to_a_fixed_batch_fits_no_other() -> None:
    path = model("to = Constant<value = int64[2] {1, 64}>() r = Reshape(x, to) y = Softmax(r)")
    assert found(warpfold.extract(path, {"batch": 1})) == [("softmax", "1x64", 1)]
    with pytest.raises(warpfold.InputError, match=r"batch=4: \[4, 8, 8\] cannot be reshaped to"):
        warpfold.extract(path, {"batch": "1..4"})


def test_a_state_that_grows_does_not_keep_the_shape_of_its_first_trip() -> None:
    body = """yes = Constant<value = bool {1}>() trips = Constant<value = int64 {5}>()
        y, z, k = Loop(trips, yes, x, x, x) <
            body = l (int64 i, bool go, past, older, fixed) => (on, longer, old, same) {
                on = Identity(go) p = Softmax(past) longer = Concat<axis = 1>(p, x)
                top = ReduceMax(older) old = Sub(past, top) same = LogSoftmax(fixed) }>"""
    workload = warpfold.extract(model(body, "float[3, 4] x"))
    assert found(workload) == [("log_softmax", "3x4", 5)]
    assert reasons(workload)["Softmax"] == "past changes its shape between trips"
    assert reasons(workload)["ReduceMax"] == "older changes its shape between trips"
