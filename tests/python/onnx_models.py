"""Small ONNX models, and a check of each problem in one against ONNX Runtime."""

import functools
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import warpfold
from onnx import helper, numpy_helper

NUMBERS = {"two": 2, "one": 1, "zero": 0, "half": 0.5, "eps": 0.01, "eight": 8, "eighth": 0.125}

Found = list[tuple[str, str, int]]


@functools.cache
def _bundle(op: str) -> warpfold.Bundle:
    warpfold.export(f"{op}.bundle", db="none.db", ops=[op], targets=["cpu"])
    return warpfold.load(Path(f"{op}.bundle").resolve())


def model(
    body: str,
    inputs: str = "float[batch, 8, 8] x, float[8] w, float[8] b",
    opset: int = 17,
    outputs: str = "y",
    functions: str = "",
) -> Path:
    """From ONNX's text form. By default all of x's axes may be 8, so that no mix-up breaks it."""
    made = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
        f"g ({inputs}) => ({outputs}) {{ {body} }} {functions}"
    )
    made.graph.initializer.extend(
        numpy_helper.from_array(np.array(number, np.float32), name)
        for name, number in NUMBERS.items()
    )
    onnx.save(made, "m.onnx")
    return Path("m.onnx")


def found(workload: warpfold.Workload) -> Found:
    return [(e["op"], e["shape"], e["count"]) for e in tomllib.loads(str(workload))["workloads"]]


def reasons(workload: warpfold.Workload) -> dict[str, str]:
    return {each.what: each.why for each in workload.left_out}


def tensors_of(path: Path, workload: warpfold.Workload, feed: dict[str, Any]) -> dict[str, Any]:
    """What ONNX Runtime has in each tensor that a problem reads or writes."""
    whole = onnx.load(path)
    known = {each.name: numpy_helper.to_array(each) for each in whole.graph.initializer} | feed
    uses = [use for entry in workload.entries for use in entry.uses]
    names = sorted({n for use in uses for n in (*use.inputs.values(), use.output)} - known.keys())
    del whole.graph.output[:]
    whole.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(whole.SerializeToString(), options)
    return known | dict(zip(names, session.run(names, feed), strict=True))


def call_of(entry: warpfold.Workload.Entry, inputs: dict[str, Any]) -> dict[str, Any]:
    call = inputs | entry.scalars | {"dims": entry.dims}
    call |= {name: inputs[name].T for name in entry.layout}
    if entry.axis is not None:
        row = [inputs["x"].shape[axis] for axis in entry.axis]
        call |= {name: inputs[name].reshape(row) for name in inputs.keys() & {"weight", "bias"}}
        call["axis"] = entry.axis
    return call


def checked(path: Path) -> warpfold.Workload:
    generator, feed = np.random.default_rng(0), {}
    for each in onnx.load(path).graph.input:
        shape = [dim.dim_value or 8 for dim in each.type.tensor_type.shape.dim]
        labels = each.name == "label"
        feed[each.name] = (
            generator.integers(0, 4, shape) if labels else generator.random(shape, "f")
        )
    workload = warpfold.extract(path, {"batch": 8} if b"batch" in path.read_bytes() else None)
    tensors = tensors_of(path, workload, feed)
    for entry in workload.entries:
        for use in entry.uses:
            inputs = {name: tensors[tensor] for name, tensor in use.inputs.items()}
            assert next(iter(inputs.values())).shape == entry.shape
            y = _bundle(entry.op)[entry.op](**call_of(entry, inputs))
            y = y[0] if isinstance(y, tuple) else y
            np.testing.assert_allclose(y.squeeze(), tensors[use.output].squeeze(), 1e-4, 1e-4)
    return workload


X4 = "float[2, 6, 4, 5] x"


def mean(value: str, axes: str = "-1") -> str:
    return f"ReduceMean<axes = [{axes}]>({value})"


CENTRE = f"m = {mean('x')} d = Sub(x, m)"
SPREAD = f"{CENTRE} q = Pow(d, two) v = {mean('q')}"
POWER = f"q = Pow(x, two) v = {mean('q')}"
ROOT = "e = Add(v, eps) s = Sqrt(e)"
AFFINE = "t = Mul(u, w) y = Add(t, b)"
LAST = "last = Constant<value = int64[1] {2}>()"
NORMS = {
    "PyTorch": ("layer_norm", f"{SPREAD} {ROOT} u = Div(d, s) {AFFINE}"),
    "two differences": ("layer_norm", f"{SPREAD} {ROOT} c = Sub(x, m) u = Div(c, s) {AFFINE}"),
    "weight first": ("layer_norm", f"{SPREAD} {ROOT} t = Mul(w, d) u = Div(t, s) y = Add(b, u)"),
    "TensorFlow": ("layer_norm", f"""{CENTRE} q = Mul(d, d) v = {mean("q")} {ROOT}
        r = Reciprocal(s) g = Mul(r, w) t = Mul(x, g) k = Mul(m, g) o = Sub(b, k) y = Add(t, o)"""),
    "Flax": ("layer_norm", f"""{LAST} q = Mul(x, x)
        p = ReduceSum<keepdims = 0>(q, last) power = Div(p, eight)
        a = ReduceSum<keepdims = 0>(x, last) c = Mul(a, eighth) cc = Mul(c, c)
        raw = Sub(power, cc) flat = Max(zero, raw) v = Unsqueeze(flat, last) m = Unsqueeze(c, last)
        {ROOT} r = Div(one, s) d = Sub(x, m) u = Mul(d, r) {AFFINE}"""),
    "Llama": ("rms_norm", f"{POWER} {ROOT} r = Div(one, s) u = Mul(x, r) y = Mul(w, u)"),
    "by a power": ("rms_norm", f"""q = Mul(x, x) v = {mean("q")} e = Add(eps, v)
        s = Pow(e, half) u = Div(x, s) y = Mul(u, w)"""),
}  # fmt: skip


SCORES = """s = Shape<end = 2>(x) heads = Constant<value = int64[2] {4, -1}>()
    to = Concat<axis = 0>(s, heads) h = Reshape(x, to) q = Transpose<perm = [0, 2, 1, 3]>(h)
    k = Transpose<perm = [0, 2, 3, 1]>(h) p = MatMul(q, k) y = Softmax(p) z = Softmax(w)"""
TOKENS = "float[batch_size, sequence_length, 8] x, float[5] w"
