"""Records a run's problems. It watches below autograd, and so sees the gradients' work too."""

import contextlib
import functools
import math
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from warpfold import _layers
from warpfold._fusions import ANCHORS
from warpfold._graph import FUSED, NO_OPERATOR, Call, Node, Role, Value
from warpfold._tuning import _dtype
from warpfold._workload import Tally, Workload

Arguments = dict[str, Any]

ROLES = {
    **{name: Role[name.upper()] for name in ("add", "sub", "mul", "div", "pow", "neg", "sqrt")},
    **{name: Role[name.upper()] for name in ("rsqrt", "reciprocal", "erf", "tanh", "sigmoid")},
    "silu": Role.SILU,
    **dict.fromkeys(["to", "_to_copy", "type_as", "clone", "contiguous"], Role.CAST),
    **dict.fromkeys(["view", "reshape", "unsqueeze"], Role.RESHAPE),
}
# Under inference_mode these arrive whole. Their parts are what runs in any other mode.
COMPOSITES = {
    *("softmax", "log_softmax", "special_softmax", "special_log_softmax", "special_logsumexp"),
    *("layer_norm", "rms_norm", "group_norm", "cross_entropy_loss", "nll_loss", "nll_loss_nd"),
    *("nll_loss2d", "square", "var", "norm", "linalg_norm"),
    *("linear", "matmul", "batch_norm", "_batch_norm_impl_index"),
    *(f"adaptive_avg_pool{rank}d" for rank in (1, 2, 3)),
}
REDUCTIONS = {name: name for name in ("sum", "mean", "prod", "argmax", "argmin", "logsumexp")}
REDUCTIONS |= {"amax": "max", "max": "max", "amin": "min", "min": "min", "var": "variance"}
FUSED_WORDS = ("attention", "_transformer_encoder_layer", "_safe_softmax")
BATCH_NORMS = ("batch_norm", "batch_norm_legit", "_no_training", "_with_update", "_no_update")
# No norm has one of these within it, so the nodes so far can be counted and freed there.
PRODUCTS = {"mm", "addmm", "bmm", "convolution", "conv2d"}
NODES_WORTH_FREEING = 10_000


class _Recorder(TorchDispatchMode):
    def __init__(self, ranges: bool) -> None:
        TorchDispatchMode.__init__(self)
        self.ranges = ranges
        self.tally = Tally()
        self.nodes: list[Node] = []
        self.values = WeakIdKeyDictionary()
        self.backward_pass = -1
        self.backward_calls: Counter[str] = Counter()

    def __torch_dispatch__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Arguments | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__ if func.namespace in ("aten", "warpfold") else ""
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if name in COMPOSITES and func.has_kernel_for_dispatch_key(composite):
            with self:
                return func._op_dk(composite, *args, **kwargs)
        result = func(*args, **kwargs)
        schema = func._schema.arguments
        arguments = {each.name: each.default_value for each in schema}
        arguments |= dict(zip(arguments, args, strict=False)) | kwargs
        if name in PRODUCTS and self.should_free():
            self.count_nodes()
        self.note(str(func.overloadpacket), name.removesuffix("_"), arguments, result)
        return result

    def should_free(self) -> bool:
        # A gate's activation waits for the product after it.
        waits = any(node.role in (Role.SILU, Role.SIGMOID) for node in self.nodes[-8:])
        return len(self.nodes) > NODES_WORTH_FREEING * (2 if waits else 1)

    def count_nodes(self) -> None:
        self.tally.add(self.nodes)
        self.nodes, self.values = [], WeakIdKeyDictionary()

    def value(self, tensor: Any) -> Value:
        if not isinstance(tensor, Tensor):
            return Value(shape=(), number=float(tensor) if type(tensor) in (int, float) else None)
        if tensor not in self.values:
            self.values[tensor] = _fresh(tensor)
        value: Value = self.values[tensor]
        return value

    def note(self, kind: str, name: str, arguments: Arguments, result: Any) -> None:
        read = [each for each in tree_leaves(arguments) if isinstance(each, Tensor)]
        written = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        y = _fresh(written[0]) if written else Value()
        call: Call | str = FUSED if any(word in kind for word in FUSED_WORDS) else NO_OPERATOR
        role = ROLES.get(name)
        if arguments.get("alpha", 1) != 1 or arguments.get("rounding_mode") or not written:
            role = None
        if read and written and all(_is_dense(each) for each in read):
            optional = {k: None if v is None else self.value(v) for k, v in arguments.items()}
            layer = _read_layer(name, arguments, optional, y, written[0])
            call = layer or _read(name, arguments, optional, y) or call
            role = role or _role_in_halves(name, arguments, written[0])
            role = Role.PICK if name.startswith("nll_loss") and name.endswith("forward") else role

        # What autograd saves and reads is no result of a layer, so it does not keep a norm apart.
        backward = torch._C._current_graph_task_id() >= 0 and not torch.is_grad_enabled()
        saved = backward or name == "detach"
        if role in (Role.CAST, Role.RESHAPE):
            read = read[:1]
        elif role and role not in (Role.PICK, Role.JOIN):
            read = [arguments[k] for k in ("self", "other", "exponent") if k in arguments]
        inputs = [] if saved else [self.value(each) for each in read]
        for tensor in written:
            self.values.pop(tensor, None)
        if role is None and isinstance(call, str):
            self.tally.leave_out(kind, call)
            for value in inputs:
                value.escapes = True
            return
        self.values[written[0]] = y
        op = call.op if isinstance(call, Call) else name if role in ANCHORS else None
        place, site = self.locate(op) if op else ("", None)
        site = site if self.ranges else None
        self.nodes.append(Node(kind, place, inputs, y, call, None if saved else role, 1, site))

    def locate(self, op: str) -> tuple[str, Hashable]:
        """A name for the place that calls, and what is the same each time that it does."""
        if (task := torch._C._current_graph_task_id()) >= 0:
            if task != self.backward_pass:
                self.backward_pass, self.backward_calls = task, Counter()
            self.backward_calls[op] += 1
            return "backward", self.backward_calls[op]
        stack: list[object] = []
        frame = sys._getframe().f_back
        while frame:
            stack.append((frame.f_code, frame.f_lineno))
            method = frame.f_code.co_varnames[:1] == ("self",)
            if method and isinstance(module := frame.f_locals.get("self"), nn.Module):
                return type(module).__name__, (id(module), *stack)
            frame = frame.f_back
        return "outside any module", tuple(stack)


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def _fresh(tensor: Tensor) -> Value:
    shape = tuple(map(int, tensor.shape)) if _is_dense(tensor) else None
    return Value(dtype=_dtype(tensor.dtype), shape=shape)


def _role_in_halves(name: str, given: Arguments, result: Tensor) -> Role | None:
    if name not in ("slice", "cat") or given["dim"] not in (-1, result.dim() - 1):
        return None
    if name == "cat":
        return Role.JOIN
    half, width = result.shape[-1], given["self"].shape[-1]
    if 2 * half != width or given["step"] != 1:
        return None
    start = slice(given["start"], None).indices(width)[0]
    return {0: Role.LOWER_HALF, half: Role.UPPER_HALF}.get(start)


def _read_layer(
    name: str, given: Arguments, values: dict[str, Value | None], y: Value, result: Tensor
) -> Call | str:
    """As `_read`, for the calls whose strides or shapes decide what they are."""
    if name in ("mm", "addmm", "bmm"):
        x, matrix = given["mat1" if name == "addmm" else "self"], given["mat2"]
        if name == "bmm" and matrix.stride(0) != 0:
            return _layers.NO_WEIGHT
        if x.stride(-1) != 1 and x.shape[-1] > 1:
            return "its first operand is transposed"
        if given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
            return "it scales its terms"
        weight = Value(dtype=_dtype(matrix.dtype), shape=(matrix.shape[-1], matrix.shape[-2]))
        bias = values["self"] if name == "addmm" else None
        return _layers.linear(_fresh(x), weight, bias, y, by_rows=matrix.stride(-2) == 1)
    if "scaled_dot_product" in name and "backward" not in name and "query" in given:
        query, key = given["query"], given["key"]
        # With one query, PyTorch's causal mask leaves only the first key.
        if given.get("is_causal") or given.get("dropout_p") or key.shape != given["value"].shape:
            return FUSED
        mask = values.get("attn_mask") or values.get("attn_bias")
        shapes = tuple(query.shape), tuple(key.shape)
        return _layers.decode_attention(y.dtype, *shapes, mask, given.get("scale"))
    if name in ("clone", "contiguous") and result.is_contiguous():
        view = given["self"]
        axes = [axis for axis in range(view.dim()) if view.shape[axis] > 1]
        stored = sorted(axes, key=view.stride, reverse=True)
        shape = tuple(view.shape[axis] for axis in stored)
        is_packed = all(view.stride(a) == math.prod(shape[k + 1 :]) for k, a in enumerate(stored))
        if is_packed and stored != axes:
            x = Value(dtype=y.dtype, shape=shape)
            return _layers.transpose(x, [stored.index(axis) for axis in axes], y)
    return ""


def _read(name: str, given: Arguments, values: dict[str, Value | None], y: Value) -> Call | str:
    """The call's problem, or why it is none, or nothing if it is not of our kind."""

    def inputs(**sources: Sequence[str]) -> dict[str, Value | None]:
        """PyTorch's operators and ours name the same argument differently."""
        return {k: next(values[n] for n in names if n in values) for k, names in sources.items()}

    def call(op: str, axes: Sequence[int] | None, **sources: Sequence[str]) -> Callable[..., Call]:
        tensors = inputs(**sources)
        first = next(iter(tensors.values()))
        rank = len(first.shape or ()) if first else 0
        chosen = tuple(sorted({axis % max(rank, 1) for axis in axes or range(rank)}))
        return functools.partial(Call, op, tensors, y, None if axes is None else chosen)

    x, dy = ("self", "input", "x"), ("grad_output", "grad_out", "dy")
    dim = given.get("dim")
    dims = [dim] if isinstance(dim, int) else dim or []
    row = range(-given.get("rank", len(given.get("normalized_shape") or ())), 0)
    op = name.removeprefix("_fused").removeprefix("native").removeprefix("_").removesuffix("_data")
    eps = {"eps": given["eps"]} if given.get("eps") is not None else {}
    match op:
        case "softmax" | "log_softmax":
            return call(op, dims, x=x)()
        case "softmax_backward" | "log_softmax_backward":
            return call(op, dims, y=("output", "y"), dy=dy)()
        case "layer_norm":
            return call(op, row, x=x, weight=["weight"], bias=["bias"])(eps)
        case "rms_norm":
            usual = torch.finfo(torch.float64 if y.dtype == "f64" else torch.float32).eps
            return call(op, row, x=x, weight=["weight"])(eps or {"eps": usual})
        case "layer_norm_backward" | "rms_norm_backward":
            return call(op, row, x=x, dy=dy, weight=["weight"])()
        case "group_norm":
            return call(op, None, x=x, weight=["weight"], bias=["bias"])(eps, {"g": given["group"]})
        case "nll_loss_forward" | "nll_loss2d_forward":
            if given["weight"] is not None:
                return "it weighs the classes"
            return call("cross_entropy", [min(given["self"].dim() - 1, 1)], x=x, label=["target"])(
                {"ignore_index": given["ignore_index"]},
                rest="the total of the losses" if given["reduction"] else "",
            )
        case _ if "batch_norm" in name and name.endswith(BATCH_NORMS):
            eps = eps or {"eps": given["epsilon"]}
            affine = {"x": x, "weight": ["weight"], "bias": ["bias"]}
            if given.get("training") or name.endswith("_with_update"):
                rest = "" if given.get("running_mean") is None else "the running statistics"
                return call("batch_norm_training", None, **affine)(eps, rest=rest)
            statistics = {each: [each] for each in ("running_mean", "running_var")}
            return call("batch_norm", None, **affine, **statistics)(eps)
        case "gelu":
            return call("gelu_tanh" if given["approximate"] == "tanh" else op, None, x=x)()
        case "cumsum":
            return call(op, dims, x=x)()
        case "sddmm":
            (i, h, k), j = given["u"].shape, len(given["v"])
            edges = call(op, None, row=["row"], col=["col"], u=["u"], v=["v"])
            return edges(dims={"i": i, "j": j, "h": h, "k": k})
        case "linalg_vector_norm":
            if given["ord"] not in (1, 2):
                return "its order is neither 1 nor 2"
            return call(f"l{given['ord']:.0f}_norm", dims, x=x)()
        case "var" if given.get("correction") != 0:
            return "it divides by n - 1, and warpfold's variance by n"
        case _ if name in REDUCTIONS and "other" not in given:
            return call(REDUCTIONS[name], dims, x=x)()
    return ""


@contextlib.contextmanager
def record(*, ranges: bool = True) -> Iterator[Workload]:
    """Watches what PyTorch runs in this thread, and fills the workload when the block ends.

    Sizes that vary among the calls from one place become ranges, unless `ranges` is False.
    """
    workload, recorder = Workload(), _Recorder(ranges)
    try:
        with recorder:
            yield workload
    finally:  # A long run may be ended by Ctrl-C.
        recorder.count_nodes()
        found = recorder.tally.workload()
        workload.entries, workload.left_out = found.entries, found.left_out
