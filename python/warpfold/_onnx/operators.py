"""Which of warpfold's operators an ONNX node is."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import onnx

from warpfold import _layers
from warpfold._graph import FUSED, NO_OPERATOR, Call, Role, Shape, Value, ends, hull, product
from warpfold._onnx.shapes import attributes_of

ROLES = {
    **{name: Role[name.upper()] for name in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Neg")},
    **{name: Role[name.upper()] for name in ("Sqrt", "Reciprocal", "Erf", "Tanh", "Sigmoid")},
    "Cast": Role.CAST,
    "CastLike": Role.CAST,
    "Identity": Role.CAST,
    "Reshape": Role.RESHAPE,
    "Unsqueeze": Role.RESHAPE,
    "NegativeLogLikelihoodLoss": Role.PICK,
}
REDUCTIONS = {
    "ReduceL1": "l1_norm",
    "ReduceL2": "l2_norm",
    "ReduceLogSum": "sum",
    "ReduceLogSumExp": "logsumexp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_squares",
}
UNKNOWN_AXES = "its axes are not a constant, or are in a file that is not here"


class _LeftOut(Exception):
    pass


class Reading:
    """One node. READERS says which method gives its problem."""

    def __init__(
        self,
        node: onnx.NodeProto,
        opset: int,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value],
        second: Sequence[int] | None,
    ) -> None:
        """`second` is the data of the second input, if that is constant."""
        self.kind, self.opset, self.second = node.op_type, opset, second
        self.attributes: dict[str, Any] = attributes_of(node)
        self.inputs = [*inputs, *[None] * 12]
        self.outputs, self.y = outputs, outputs[0]
        self.x = self.inputs[0] or Value()
        self.shape = self.x.shape or ()

    def axes(self, axes: Iterable[int]) -> tuple[int, ...]:
        rank, axes = len(self.shape), list(axes)
        if not all(-rank <= axis < rank for axis in axes):
            raise _LeftOut("its input lacks that axis")
        return tuple(sorted({axis % rank for axis in axes}))

    def axes_from(self, default: int) -> tuple[int, ...]:
        (first,) = self.axes([self.attributes.get("axis", default)])
        return tuple(range(first, len(self.shape)))

    def eps(self, default: float = 1e-5) -> dict[str, float]:
        return {"eps": float(self.attributes.get("epsilon", default))}

    def statistics(self) -> str:
        return "the statistics" if any(each.escapes for each in self.outputs[1:3]) else ""

    def refuse_second_output(self, what: str) -> None:
        if any(each.escapes for each in self.outputs[1:2]):
            raise _LeftOut(f"the model also uses its {what}")

    def inner(self) -> Value:
        """A tensor that exists only within the node."""
        return Value(dtype=self.x.dtype, shape=self.x.shape)

    def softmax(self) -> Call:
        op = "log_softmax" if self.kind == "LogSoftmax" else "softmax"
        if self.kind == "BiasSoftmax":
            return Call(op, {"x": self.inner()}, self.y, self.axes_from(1), rest="the sum")
        # Before opset 13, the input is taken as a matrix whose rows start at the axis.
        axes = self.axes_from(1) if self.opset < 13 else self.axes_from(-1)[:1]
        return Call(op, {"x": self.x}, self.y, axes)

    def reduce(self) -> Call:
        if self.inputs[1] and self.second is None:
            raise _LeftOut(UNKNOWN_AXES)
        axes = self.second or self.attributes.get("axes")
        if not axes and self.attributes.get("noop_with_empty_axes"):
            raise _LeftOut("it reduces no axis")
        chosen = self.axes(axes or range(len(self.shape)))
        if self.kind == "ReduceLogSum":
            return Call("sum", {"x": self.x}, Value(), chosen, rest="the logarithm")
        return Call(REDUCTIONS[self.kind], {"x": self.x}, self.y, chosen)

    def position(self) -> Call:
        if self.attributes.get("select_last_index"):
            raise _LeftOut("it takes the last of equal values, and warpfold the first")
        return Call(self.kind.lower(), {"x": self.x}, self.y, self.axes_from(0)[:1])

    def pool(self) -> Call:
        whole = tuple(self.attributes.get("kernel_shape", self.shape[2:])) == self.shape[2:]
        padded = any(self.attributes.get("pads", []))
        padded |= self.attributes.get("auto_pad", b"").startswith(b"SAME")
        if len(self.shape) < 3 or padded or not whole:
            raise _LeftOut(NO_OPERATOR)
        self.refuse_second_output("indices")
        if self.kind.endswith("AveragePool"):
            return Call("global_average_pool", {"x": self.x}, self.y)
        p = self.attributes.get("p", 2)
        if self.kind.endswith("LpPool") and p not in (1, 2):
            raise _LeftOut("its p is neither 1 nor 2")
        op = f"l{p:.0f}_norm" if self.kind.endswith("LpPool") else "max"
        return Call(op, {"x": self.x}, self.y, tuple(range(2, len(self.shape))))

    def norm(self) -> Call:
        axes, (_, weight, bias, *_) = self.axes_from(-1), self.inputs
        row = self.shape[axes[0] :]
        for each in filter(None, (weight, bias)):
            if each.shape is not None and not (
                product(each.shape) == product(each.shape[-len(row) :]) == product(row)
            ):
                raise _LeftOut("its scale or bias has another shape than a row")
        given = {"x": self.x, "weight": weight}
        op = "layer_norm" if self.kind == "LayerNormalization" else "rms_norm"
        given |= {"bias": bias} if op == "layer_norm" else {}
        return Call(op, given, self.y, axes, self.eps(), rest=self.statistics())

    def skip_norm(self) -> Call:
        _, skip, weight, bias, *_ = self.inputs
        tail = self.y, self.axes([-1]), self.eps(1e-12)
        summed = {"x": self.inner(), "weight": weight}
        if self.kind == "SkipLayerNormalization":
            return Call("layer_norm", {**summed, "bias": bias}, *tail, rest="the sum")
        if bias or skip is None or skip.shape != self.shape:
            return Call("rms_norm", summed, *tail, rest="the sum")
        given = {"x": self.x, "residual": skip, "weight": weight}
        return Call("add_rms_norm", given, *tail, rest=self.statistics())

    def embed_norm(self) -> Call:
        if not self.y.shape:
            raise _LeftOut("the shape of its embeddings is unknown")
        x = Value(dtype=self.y.dtype, shape=self.y.shape)
        given = {"x": x, "weight": self.inputs[5], "bias": self.inputs[6]}
        axes = (len(self.y.shape) - 1,)
        return Call("layer_norm", given, self.y, axes, self.eps(1e-12), rest="the embedding")

    def group_norm(self) -> Call:
        channels = self.shape[self.axes([1])[0]]
        groups = self.attributes.get("num_groups", self.attributes.get("groups", channels))
        if self.kind == "GroupNorm" and self.attributes.get("channels_last", 1):
            raise _LeftOut("its channels are the last axis")
        if not isinstance(channels, int) or groups < 1 or channels % groups:
            raise _LeftOut("its groups do not divide a fixed count of channels")
        _, weight, bias, *_ = self.inputs
        if self.kind == "GroupNormalization" and self.opset < 21:
            # These are for each group, and a caller repeats them for its channels.
            weight, bias = (each and Value(dtype=each.dtype) for each in (weight, bias))
        rest = "the activation" if self.attributes.get("activation") else ""
        given = {"x": self.x, "weight": weight, "bias": bias}
        y = Value() if rest else self.y
        return Call("group_norm", given, y, None, self.eps(), {"g": groups}, rest)

    def loss(self) -> Call:
        self.refuse_second_output("log-probabilities")
        if self.inputs[2]:
            raise _LeftOut("it weighs the classes")
        scalars = {k: int(value) for k, value in self.attributes.items() if k == "ignore_index"}
        reduction = self.attributes.get("reduction", b"mean")
        rest = "" if reduction == b"none" else "the total of the losses"
        given = {"x": self.x, "label": self.inputs[1] or Value()}
        y = Value() if rest else self.y
        return Call("cross_entropy", given, y, self.axes([1]), scalars, rest=rest)

    def batch_norm(self) -> Call:
        _, weight, bias, mean, variance, *_ = self.inputs
        self.axes([1])
        if not self.attributes.get("spatial", 1):
            raise _LeftOut("it has statistics for each position")
        given = {"weight": weight, "bias": bias}
        if self.attributes.get("training_mode") or self.outputs[1:]:
            given, rest = {"x": self.x, **given}, "the running statistics"
            return Call("batch_norm_training", given, self.y, None, self.eps(), rest=rest)
        given |= {"running_mean": mean or Value(), "running_var": variance or Value()}
        return Call("batch_norm", {"x": self.x, **given}, self.y, None, self.eps())

    def gelu(self) -> Call:
        tanh = self.kind == "FastGelu" or self.attributes.get("approximate") == b"tanh"
        x, rest = (self.inner(), "the sum") if self.inputs[1] else (self.x, "")
        return Call("gelu_tanh" if tanh else "gelu", {"x": x}, self.y, rest=rest)

    def cumsum(self) -> Call:
        if self.second is None or len(self.second) != 1:
            raise _LeftOut(UNKNOWN_AXES)
        if self.attributes.get("exclusive") or self.attributes.get("reverse"):
            raise _LeftOut("it is exclusive or reversed")
        return Call("cumsum", {"x": self.x}, self.y, self.axes(self.second))

    def transpose(self) -> Call | str:
        order = self.attributes.get("perm", range(len(self.shape))[::-1])
        return _layers.transpose(self.x, order, self.y)

    def matmul(self) -> Call | str:
        _, matrix, bias, *_ = self.inputs
        if not matrix or matrix.shape is None:
            return _layers.NO_WEIGHT
        if self.attributes.get("transA"):
            return "its first operand is transposed"
        if self.attributes.get("alpha", 1) != 1 or (bias and self.attributes.get("beta", 1) != 1):
            return "it scales its terms"
        by_rows = bool(self.attributes.get("transB"))
        weight = Value(matrix.name, matrix.dtype, matrix.shape[:: 1 if by_rows else -1])
        return _layers.linear(self.x, weight, bias, self.y, by_rows=by_rows)

    def quantised_matmul(self) -> Call | str:
        _, quants, scale, zero, groups, bias, *_ = self.inputs
        n, k, block = (int(self.attributes.get(name, 0)) for name in ("N", "K", "block_size"))
        if self.attributes.get("bits", 4) != 4 or groups or not quants or not scale:
            return "its weights are not in order and of 4 bits"
        if block < 2 or block % 2 or k % block or self.shape[-1:] != (k,):
            return "its rows are not whole blocks"
        given: dict[str, Value | None] = {"x": self.x, "quants": quants, "scale": scale}
        op, dims = "linear_nbits", {"n": n, "j": block // 2}
        if zero and zero.dtype == "u8":
            op, dims["z"] = "linear_nbits_packed", (k // block + 1) // 2
        given |= {"zeros" if "z" in dims else "zero": zero, "bias": bias}
        return Call(op, given, self.y, dims=dims)

    def rope(self) -> Call | str:
        shape, heads = self.shape, self.attributes.get("num_heads")
        if len(shape) == 3 and heads and isinstance(shape[2], int):
            # Each token's heads lie together, as in a batch of sequences of one token.
            shape = (product(shape[:2]), heads, 1, shape[2] // heads)
        if len(shape) != 4 or not isinstance(shape[3], int) or shape[3] % 2:
            return "the width of its heads is unknown"
        # Both kinds of node have a table with an angle for each pair as their third input.
        table = self.inputs[2] and self.inputs[2].shape
        if self.attributes.get("interleaved") or not table or table[-1] != shape[3] // 2:
            return "it does not pair the two halves of each head"
        x = Value(self.x.name, self.x.dtype, shape)
        return Call("rope", {"x": x}, self.y, rest="the lookup of the angles")

    def attention(self) -> Call | str:
        """ONNX's own, and ONNX Runtime's GroupQueryAttention."""
        get, grouped = self.attributes.get, self.kind == "GroupQueryAttention"
        past, mask = (self.inputs[3], None) if grouped else (self.inputs[4], self.inputs[3])
        key, value = ((each.shape if each else None) for each in self.inputs[1:3])
        heads, shared = get("num_heads", get("q_num_heads", 0)), get("kv_num_heads", 0)
        query = self.shape
        if len(query) == 3 and heads > 0 and shared > 0 and isinstance(query[2], int):
            # Without keys, they and the values are packed beside the queries.
            width = query[2] // (heads if self.inputs[1] else heads + 2 * shared)
            cache: Shape = (query[0], shared, key[1] if key and key[1:] else query[1], width)
            query = (query[0], heads, query[1], width)
        else:
            cache = key or ()
        if len(query) != 4 or len(cache) != 4 or query[2] != 1 or key != value:
            return FUSED
        if get("softcap") or get("local_window_size", -1) >= 0 or any(self.inputs[10:]):
            return "it caps, windows or shifts its scores"
        if get("smooth_softmax", 0) > 0 or (get("is_causal") and not past):
            return "its query does not see exactly the whole cache"
        if past:
            if not past.shape or len(past.shape) != 4:
                return "the shape of its cache is unknown"
            length = hull(map(sum, zip(ends(past.shape[2]), ends(cache[2]), strict=True)))
            cache = (*cache[:2], length, cache[3])
        rest = "the update of the cache" if past else ""
        return _layers.decode_attention(
            self.x.dtype, query, cache, mask, get("scale") or None, rest
        )


READERS: dict[str, Callable[[Reading], Call | str]] = {
    **dict.fromkeys(["Softmax", "LogSoftmax", "com.microsoft.BiasSoftmax"], Reading.softmax),
    **dict.fromkeys(REDUCTIONS, Reading.reduce),
    **dict.fromkeys(["ArgMax", "ArgMin"], Reading.position),
    **{f"{a}{b}Pool": Reading.pool for a in ("", "Global") for b in ("Average", "Max", "Lp")},
    **{f"{a}Normalization": Reading.norm for a in ("Layer", "RMS", "SimplifiedLayer")},
    "com.microsoft.SkipLayerNormalization": Reading.skip_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": Reading.skip_norm,
    "com.microsoft.EmbedLayerNormalization": Reading.embed_norm,
    "GroupNormalization": Reading.group_norm,
    "InstanceNormalization": Reading.group_norm,
    "com.microsoft.GroupNorm": Reading.group_norm,
    **dict.fromkeys(["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"], Reading.loss),
    "BatchNormalization": Reading.batch_norm,
    "Gelu": Reading.gelu,
    **{f"com.microsoft.{a}Gelu": Reading.gelu for a in ("", "Fast", "Bias")},
    "CumSum": Reading.cumsum,
    "Transpose": Reading.transpose,
    **dict.fromkeys(["MatMul", "Gemm"], Reading.matmul),
    "com.microsoft.MatMulNBits": Reading.quantised_matmul,
    **dict.fromkeys(["RotaryEmbedding", "com.microsoft.RotaryEmbedding"], Reading.rope),
    **dict.fromkeys(["Attention", "com.microsoft.GroupQueryAttention"], Reading.attention),
}


def read_role(kind: str, reading: Reading) -> Role | None:
    alpha = {"Swish": 1.0, "com.microsoft.QuickGelu": 1.702}.get(kind)
    if alpha and reading.attributes.get("alpha", alpha) == 1:
        return Role.SILU
    # Before opset 7, an `axis` moves where the second operand is broadcast.
    return None if "axis" in reading.attributes else ROLES.get(kind)


def read_call(kind: str, reading: Reading, doubt: str) -> Call | str:
    """The node's problem, or why it is none. `doubt` says why its input may have no shape."""
    if kind not in READERS:
        return FUSED if kind.endswith("Attention") else NO_OPERATOR
    if reading.x.shape is None:
        return doubt
    try:
        return READERS[kind](reading)
    except _LeftOut as reason:
        return str(reason)
