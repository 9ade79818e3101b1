"""Which operator each ONNX node is, or why it is none."""

import re
from pathlib import Path

import numpy as np
import pytest
import warpfold
from onnx_models import X4, checked, found, model, reasons, tensors_of


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


AXES = "axes = Constant<value = int64[2] {-1, 1}>()"
LOSS = "float[3, 7, 2] x, int64[3, 2] label"
NODES = [
    ("softmax", 11, X4, "y = Softmax(x)"),
    ("softmax", 11, X4, "y = Softmax<axis = -2>(x)"),
    ("softmax", 13, X4, "y = Softmax(x)"),
    ("softmax", 13, X4, "y = Softmax<axis = 1>(x)"),
    ("log_softmax", 11, X4, "y = LogSoftmax<axis = 2>(x)"),
    ("log_softmax", 13, X4, "y = LogSoftmax<axis = 2>(x)"),
    ("sum", 11, X4, "y = ReduceSum<axes = [0, 2]>(x)"),
    ("sum", 13, X4, f"{AXES} y = ReduceSum<keepdims = 0>(x, axes)"),
    ("mean", 18, X4, f"{AXES} y = ReduceMean(x, axes)"),
    ("max", 18, X4, "y = ReduceMax(x)"),
    ("min", 13, X4, "y = ReduceMin<axes = [1]>(x)"),
    ("prod", 13, X4, "y = ReduceProd<axes = [2]>(x)"),
    ("l1_norm", 13, X4, "y = ReduceL1<axes = [2]>(x)"),
    ("l2_norm", 13, X4, "y = ReduceL2<axes = [2]>(x)"),
    ("logsumexp", 13, X4, "y = ReduceLogSumExp<axes = [2]>(x)"),
    ("sum_squares", 13, X4, "y = ReduceSumSquare<axes = [2]>(x)"),
    ("argmax", 13, X4, "y = ArgMax(x)"),
    ("argmin", 13, X4, "y = ArgMin<axis = -3>(x)"),
    ("global_average_pool", 13, X4, "y = GlobalAveragePool(x)"),
    ("global_average_pool", 13, X4, "y = AveragePool<kernel_shape = [4, 5]>(x)"),
    ("max", 13, X4, "y = GlobalMaxPool(x)"),
    ("l1_norm", 13, X4, "y = GlobalLpPool<p = 1>(x)"),
    ("layer_norm", 17, f"{X4}, float[4, 5] w, float[4, 5] b",
     "y, m = LayerNormalization<axis = 2, epsilon = 0.1>(x, w, b)"),
    ("layer_norm", 17, f"{X4}, float[5] w", "y = LayerNormalization(x, w)"),
    ("rms_norm", 23, f"{X4}, float[5] w", "y = RMSNormalization<epsilon = 0.1>(x, w)"),
    ("rms_norm", 13, f"{X4}, float[5] w", "y = SimplifiedLayerNormalization(x, w)"),
    ("add_rms_norm", 13, "float[2, 3, 5] x, float[2, 3, 5] r, float[5] w",
     "y = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, r, w)"),
    ("group_norm", 21, f"{X4}, float[6] w, float[6] b",
     "y = GroupNormalization<num_groups = 2>(x, w, b)"),
    ("group_norm", 13, f"{X4}, float[6] w, float[6] b",
     "y = InstanceNormalization<epsilon = 0.1>(x, w, b)"),
    ("cross_entropy", 13, LOSS,
     'y = SoftmaxCrossEntropyLoss<reduction = "none", ignore_index = 2>(x, label)'),
    ("cross_entropy", 13, LOSS,
     'p = LogSoftmax<axis = 1>(x) y = NegativeLogLikelihoodLoss<reduction = "none">(p, label)'),
]  # fmt: skip


@pytest.mark.parametrize(("op", "opset", "inputs", "body"), NODES)
def test_a_node(op: str, opset: int, inputs: str, body: str) -> None:
    workload = checked(model(body, inputs, opset))
    assert [(entry.op, entry.count) for entry in workload.entries] == [(op, 1)]
    assert reasons(workload).keys() <= {"Constant"}


LEFT_OUT = [
    ("the last of equal", X4, "y = ArgMax<select_last_index = 1>(x)"),
    ("reduces no axis", X4, "y = ReduceSum<noop_with_empty_axes = 1>(x)"),
    ("not a constant", f"{X4}, int64[1] axes", "y = ReduceSum(x, axes)"),
    ("no element type uint32", "uint32[4] x", "y = ReduceMax(x)"),
    ("is empty", "float[0, 4] x", "y = Softmax(x)"),
    ("more than 2^40", "float[2097152, 2097152] x", "y = Softmax(x)"),
    ("weighs the classes", f"{LOSS}, float[7] w", "y = SoftmaxCrossEntropyLoss(x, label, w)"),
    ("uses its log-probabilities", LOSS, "u, y = SoftmaxCrossEntropyLoss(x, label)"),
    ("another shape than a row", f"{X4}, float[4, 5] w", "y = LayerNormalization(x, w)"),
    ("unknown after Op u", X4, "u = local.Op(x) y = Softmax(u)"),
    ("x declares no shape", "float[] x", "y = Softmax(x)"),
    ("no operator", X4, "y = AveragePool<kernel_shape = [4, 5], pads = [1, 1, 1, 1]>(x)"),
    ("fused", "float[2, 3, 4] x", "y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x)"),
    ("a size or a constant", X4, "s = Shape(x) y = ReduceProd(s)"),
]


@pytest.mark.parametrize(("why", "inputs", "body"), LEFT_OUT)
def test_what_is_left_out_has_its_reason(why: str, inputs: str, body: str) -> None:
    workload = warpfold.extract(model(body, inputs))
    kind = re.findall(r"= ([\w.]+)[<(]", body)[-1]
    assert not workload.entries and why in reasons(workload)[kind]


def test_the_part_of_a_node_that_no_kernel_does_is_listed() -> None:
    body = "u, m = LayerNormalization(x, w) y = ReduceLogSum(m)"
    workload = warpfold.extract(model(body, f"{X4}, float[5] w"))
    assert found(workload) == [("layer_norm", "2x6x4x5", 1), ("sum", "2x6x4x1", 1)]
    assert reasons(workload).keys() == {
        "the statistics in LayerNormalization",
        "the logarithm in ReduceLogSum",
    }


def test_a_node_whose_inputs_do_not_fit_is_no_problem() -> None:
    body = "y = NegativeLogLikelihoodLoss(x, label) z = Softmax(x)"
    workload = warpfold.extract(model(body, "float[3, 7] x, int64[4] label", outputs="y, z"))
    assert found(workload) == [("softmax", "3x7", 1)]
    assert "do not fit" in reasons(workload)["NegativeLogLikelihoodLoss"]


def test_a_simplified_norm_has_the_type_of_its_scale() -> None:
    path = model("y = SimplifiedLayerNormalization(x, w)", "float[3, 8] x, float16[8] w")
    workload = warpfold.extract(path)
    assert workload.entries[0].dtype == "f32,weight=f16,y=f16"
    feed = {"x": np.ones((3, 8), np.float32), "w": np.ones(8, np.float16)}
    assert tensors_of(path, workload, feed)["y"].dtype == np.float16
