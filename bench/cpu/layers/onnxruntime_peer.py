"""ONNX Runtime, with constant weights, which it packs, and all else bound to buffers.

One graph holds the layer for every set of tensors, as a model would. So there is one thread pool,
and the cost of starting a run is shared.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx
import onnxruntime
from job import Array, Arrays, Call, Job, Prepared, Sets
from onnx import helper, numpy_helper
from worker import allocate, copy_of
from workloads import BLOCK

CONTRIB = "com.microsoft"
FLOAT_LEVEL, INT8_LEVEL = 1, 4  # MatMulNBits' accuracy levels.


@dataclass
class Graph:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    inputs: dict[str, Array] = field(default_factory=dict)
    outputs: dict[str, Array] = field(default_factory=dict)

    def constant(self, array: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def input(self, array: Array) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = array
        return name

    def output(self, array: Array) -> str:
        name = f"output{len(self.outputs)}"
        self.outputs[name] = array
        return name

    def node(self, op: str, inputs: list[str], *outputs: str, **attributes: object) -> str:
        outputs = outputs or (f"value{len(self.nodes)}",)
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs[0]


# Adds the layer for one set of inputs and its output. The number counts the sets after this one.
Layer = Callable[[Graph, Arrays, Array, int], None]


def distinct(weight: Array, later: int) -> Array:
    """Equal weights would share one packed copy, which stays in the cache. The last set, whose
    results are checked, keeps its own."""
    return np.roll(weight, later, axis=0)


def matmul(transposed: Array, graph: Graph, inputs: Arrays, y: Array, later: int) -> None:
    weight = graph.constant(distinct(transposed, later))
    graph.node("MatMul", [graph.input(inputs[0]), weight], graph.output(y))


def as_nbits(weights: str, quants: Array) -> Array:
    """Unsigned, and at 4 bits with neighbours in a byte."""
    if weights == "q8_0":
        return quants.view(np.uint8) ^ np.uint8(128)
    if weights == "nbits":
        return quants
    codes = np.concatenate((quants & 15, quants >> 4), axis=-1)
    return np.asarray(codes[..., ::2] | codes[..., 1::2] << 4)


def matmul_nbits(
    level: int, quants: Array, scale: Array, graph: Graph, inputs: Arrays, y: Array, later: int
) -> None:
    n, blocks, block_bytes = quants.shape
    weights = [graph.constant(distinct(each, later)) for each in (quants, scale)]
    graph.node(
        "MatMulNBits",
        [graph.input(inputs[0]), *weights],
        graph.output(y),
        domain=CONTRIB,
        K=blocks * BLOCK,
        N=n,
        bits=8 * block_bytes // BLOCK,
        block_size=BLOCK,
        accuracy_level=level,
    )


def group_query_attention(graph: Graph, inputs: Arrays, y: Array, _: int) -> None:
    """The cache is updated in place: it writes the last position again, and copies nothing."""
    q, key, value = inputs
    batch, heads, positions, _width = key.shape
    newest = [copy_of(each).reshape(batch, 1, -1) for each in (q, key[:, :, -1], value[:, :, -1])]
    lengths = np.full(batch, positions - 1, np.int32), np.array(positions, np.int32)
    graph.node(
        "GroupQueryAttention",
        [*map(graph.input, (*newest, key, value)), *map(graph.constant, lengths)],
        *map(graph.output, (y.reshape(batch, 1, -1), key, value)),
        domain=CONTRIB,
        num_heads=q.shape[1],
        kv_num_heads=heads,
    )


def attention_by_matmul(graph: Graph, inputs: Arrays, y: Array, _: int) -> None:
    q, key, value = inputs
    grouped = (*key.shape[:2], -1, q.shape[-1])
    operands = [graph.input(q.reshape(grouped)), graph.input(key)]
    scores = graph.node(
        "FusedMatMul", operands, domain=CONTRIB, transB=1, alpha=q.shape[-1] ** -0.5
    )
    weights = graph.node("Softmax", [scores])
    graph.node("MatMul", [weights, graph.input(value)], graph.output(y.reshape(grouped)))


def layers_of(job: Job) -> dict[str, Layer]:
    workload = job.workload
    if workload.weights:
        level = INT8_LEVEL if workload.rounds_activations else FLOAT_LEVEL
        quants, scale = as_nbits(workload.weights, job.inputs[1]), job.inputs[2].astype(np.float32)
        return {f"MatMulNBits, level {level}": partial(matmul_nbits, level, quants, scale)}
    if workload.op == "linear":
        return {"MatMul": partial(matmul, np.ascontiguousarray(job.inputs[1].T, np.float32))}
    return {"GroupQueryAttention": group_query_attention, "MatMul": attention_by_matmul}


def start(graph: Graph, threads: int) -> Callable[[], None]:
    def declare(arrays: dict[str, Array]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
            for name, array in arrays.items()
        ]

    model = helper.make_model(
        helper.make_graph(graph.nodes, "peer", declare(graph.inputs), declare(graph.outputs)),
        ir_version=11,
        opset_imports=[helper.make_opsetid("", 23), helper.make_opsetid(CONTRIB, 1)],
    )
    model.graph.initializer.extend(graph.constants)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for arrays, attach in (
        (graph.inputs, binding.bind_input),
        (graph.outputs, binding.bind_output),
    ):
        for name, array in arrays.items():
            attach(name, "cpu", 0, np.float32, list(array.shape), array.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def bind(job: Job, layer: Layer, sets: Sets) -> Call:
    graph = Graph()
    variables = 3 if job.workload.op == "decode_attention" else 1
    for i, (inputs, outputs) in enumerate(sets):
        y = allocate(outputs[0].shape, np.float32, i)
        wide = [a if a.dtype == np.float32 else copy_of(a, np.float32) for a in inputs[:variables]]
        layer(graph, wide, y, len(sets) - 1 - i)
    run = start(graph, job.threads)
    graph.constants.clear()

    def call(_buffers: Graph = graph) -> tuple[Array]:  # The binding holds only their addresses.
        run()
        return (y,)

    return call


def prepare(job: Job) -> Prepared:
    passes = {name: partial(bind, job, layer) for name, layer in layers_of(job).items()}
    remark = "it has no bf16 kernel, and is given the same values in f32"
    return Prepared({}, {"remark": remark} if job.workload.dtype == "bf16" else {}, dict(passes))
