"""ONNX Runtime, with its inputs and outputs bound to our buffers."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
from job import EPS, Arrays, Call, Job, Prepared, Variant

TYPES = {"float32": "float", "int64": "int64"}


def graphs_of(job: Job) -> dict[str, str]:
    """Each form in ONNX's text syntax. The inputs are a, b, c and d, and the outputs y and z."""
    axis, epsilon = job.workload.axis, f"<epsilon = {EPS:f}>"
    last = "last = Constant <value_ints = [-1]> ()"
    along = f"along = Constant <value_ints = [{axis}]> ()"
    picked = f"{last} at = Unsqueeze (b, last)"
    gathered = "u = Gather (c, a) v = Gather (d, b)"
    forms = {
        "softmax": {"Softmax": f"y = Softmax <axis = {axis}> (a)"},
        "log_softmax": {"LogSoftmax": f"y = LogSoftmax <axis = {axis}> (a)"},
        "cross_entropy": {
            "SoftmaxCrossEntropyLoss": 'y = SoftmaxCrossEntropyLoss <reduction = "none"> (a, b)',
            "LogSoftmax": f"{picked} l = LogSoftmax (a) p = GatherElements <axis = 1> (l, at)"
            " q = Squeeze (p, last) y = Neg (q)",
            "ReduceLogSumExp": f"{picked} l = ReduceLogSumExp (a, last)"
            " p = GatherElements <axis = 1> (a, at) q = Sub (l, p) y = Squeeze (q, last)",
        },
        "layer_norm": {"LayerNormalization": f"y = LayerNormalization {epsilon} (a, b, c)"},
        "rms_norm": {
            "RMSNormalization": f"y = RMSNormalization {epsilon} (a, b)",
            "SimplifiedLayerNormalization": f"y = SimplifiedLayerNormalization {epsilon} (a, b)",
        },
        "add_rms_norm": {
            "SkipSimplifiedLayerNormalization": 'y, "", "", z ='
            f" com.microsoft.SkipSimplifiedLayerNormalization {epsilon} (a, b, c)",
            "RMSNormalization": f"z = Add (a, b) y = RMSNormalization {epsilon} (z, c)",
        },
        "sum": {
            "ReduceSum": "y = ReduceSum <keepdims = 0> (a)"
            if axis == "all"
            else f"{along} y = ReduceSum <keepdims = 0> (a, along)"
        },
        "argmax": {
            "ArgMax": f"y = ArgMax <axis = {axis}, keepdims = 0> (a)",
            "TopK": f"{along} one = Constant <value_ints = [1]> ()"
            f" top, at = TopK <axis = {axis}> (a, one) y = Squeeze (at, along)",
        },
        "sddmm": {
            "ReduceSum": f"{last} {gathered} p = Mul (u, v) y = ReduceSum <keepdims = 0> (p, last)",
            "Einsum": f'{gathered} y = Einsum <equation = "ehk,ehk->eh"> (u, v)',
        },
        "spmm": {
            "ScatterND": 'u = Gather (c, b) y = ScatterND <reduction = "add"> (zeros, rows, u)'
        },
    }
    return forms[job.workload.op]


def make_model(job: Job, nodes: str) -> bytes:
    def declare(names: str, tensors: list[tuple[tuple[int, ...], str]]) -> str:
        return ", ".join(
            f"{TYPES[dtype]}{list(shape) or ''} {name}"
            for name, (shape, dtype) in zip(names, tensors, strict=False)
        )

    inputs = declare("abcd", [(each.shape, each.dtype.name) for each in job.inputs])
    model = onnx.parser.parse_model(
        '<ir_version: 11, opset_import: ["": 23, "com.microsoft": 1]>'
        f" peer ({inputs}) => ({declare('yz', list(job.outputs))}) {{ {nodes} }}"
    )
    if job.workload.op == "spmm":
        degrees = np.diff(job.inputs[0])
        rows = np.repeat(np.arange(len(degrees)), degrees)[:, None]
        for name, constant in (("rows", rows), ("zeros", np.zeros(*job.outputs[0]))):
            model.graph.initializer.append(onnx.numpy_helper.from_array(constant, name))
    return bytes(model.SerializeToString())


def variant(job: Job, nodes: str) -> Variant:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(
        make_model(job, nodes), options, ["CPUExecutionProvider"]
    )

    def bind(inputs: Arrays, outputs: Arrays) -> Call:
        binding = session.io_binding()
        for names, arrays, attach in (
            ("abcd", inputs, binding.bind_input),
            ("yz", outputs, binding.bind_output),
        ):
            for name, array in zip(names, arrays, strict=False):
                attach(name, "cpu", 0, array.dtype.type, list(array.shape), array.ctypes.data)
        return partial(session.run_with_iobinding, binding)

    return bind


def prepare(job: Job) -> Prepared:
    return Prepared({name: variant(job, nodes) for name, nodes in graphs_of(job).items()})
