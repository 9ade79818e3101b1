"""ONNX's own node test vectors, through `warpfold run`."""

from pathlib import Path
from typing import Any

import pytest
from command import Command, run
from numpy import load
from numpy.testing import assert_allclose

onnx = pytest.importorskip("onnx")
numpy_helper = pytest.importorskip("onnx.numpy_helper")

VECTORS = Path("/usr/share/libonnx-testdata/data/node")
pytestmark = pytest.mark.skipif(not VECTORS.exists(), reason="libonnx-testdata is not installed")

OPERATORS = {
    "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
    "ReduceL1": "l1_norm",
    "ReduceL2": "l2_norm",
    "ReduceLogSum": "log_sum.toml",
    "ReduceLogSumExp": "logsumexp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_squares",
    "ArgMax": "argmax",
    "ArgMin": "argmin",
    "LayerNormalization": "layer_norm",
}

ROWS = 'name = "own"\ninputs = ["x[m, n]"]\naxis = "n"\n'
LAST = """outputs = ["y[m]: i64"]
compute = ["best[m] = {0}(n: x[m, n])", "y[m] = max(n: select(x[m, n] == best[m], n, 0))"]
"""
FILES = {
    "log_sum.toml": 'outputs = ["y[m]"]\ncompute = ["y[m] = log(sum(n: x[m, n]))"]',
    "last_argmax.toml": LAST.format("max"),
    "last_argmin.toml": LAST.format("min"),
    "moments.toml": """outputs = ["y[m]", "gain[m]"]
scalars = { eps = 1e-5 }
compute = [
  "y[m] = mean(n: x[m, n])",
  "gain[m] = rsqrt(mean(n: (x[m, n] - y[m]) * (x[m, n] - y[m])) + eps)",
]""",
}


def find_cases() -> dict[str, Any]:
    """By folder. An "expanded" folder repeats the vectors for a graph of other nodes."""
    graphs = {file.parent.name: onnx.load(str(file)).graph for file in VECTORS.glob("*/model.onnx")}
    return {
        name: graph.node[0]
        for name, graph in sorted(graphs.items())
        if len(graph.node) == 1
        and (graph.node[0].op_type in OPERATORS or graph.node[0].op_type.startswith("Reduce"))
    }


CASES = find_cases()


def test_every_operator_has_vectors() -> None:
    assert {node.op_type for node in CASES.values()} == OPERATORS.keys()


@pytest.mark.parametrize("name", CASES)
def test_vector(cli: Command, name: str) -> None:
    def tensors(kind: str) -> list[Any]:
        files = sorted((VECTORS / name / "test_data_set_0").glob(f"{kind}_*.pb"))
        return [numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]

    for file, text in FILES.items():
        (cli.folder / file).write_text(ROWS + text)
    node = CASES[name]
    kind, op = node.op_type, OPERATORS[node.op_type]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    x, *others = tensors("input")

    if kind == "LayerNormalization":
        axes = ",".join(map(str, range(attributes.get("axis", -1) % x.ndim, x.ndim)))
        flags = f"--axis {axes} --set eps={attributes.get('epsilon', 1e-5)}"
        results = [
            run(cli, f"{op} {flags}", x=x, weight=others[0], bias=others[1]),
            run(cli, f"moments.toml {flags} --out gain=gain.npy", x=x),
            load(cli.folder / "gain.npy"),
        ]
    elif kind.startswith("Reduce"):
        axes = ",".join(map(str, others[0] if others else attributes.get("axes", [])))
        keeps_all = not axes and attributes.get("noop_with_empty_axes")
        results = [run(cli, "copy" if keeps_all else f"{op} --axis {axes or 'all'}", x=x)]
    else:
        axis = attributes.get("axis", 0 if kind.startswith("Arg") else -1)
        op = f"last_{op}.toml" if attributes.get("select_last_index") else op
        results = [run(cli, f"{op} --axis {axis}", x=x)]

    for result, expected in zip(results, tensors("output"), strict=True):
        # Outputs drop the reduced axes, which ONNX may keep at size 1.
        assert (result.squeeze().shape, result.dtype) == (expected.squeeze().shape, expected.dtype)
        assert_allclose(result.squeeze(), expected.squeeze(), rtol=1e-5, atol=1e-5)
