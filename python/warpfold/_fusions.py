"""Finds the activations, rotary embeddings and biases that a model spells out as small nodes.

An activation has many spellings. So the nodes around its one function are run on a few numbers, and
a match is a value that agrees with the activation on all of them.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from warpfold._graph import FLOATS, Call, Node, Role, Value

Match = tuple[Call, set[Node]]

SAMPLES = (-2.5, -1.0, -0.3, 0.4, 1.2, 3.0)
TOLERANCE = 2e-3  # A model's constants may be rounded to bf16.
MOST_STEPS = 12


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


def _silu(x: float) -> float:
    return x * _sigmoid(x)


def _gelu(x: float) -> float:
    return x * (1 + math.erf(x / math.sqrt(2))) / 2


FUNCTIONS: dict[Role | None, Callable[..., float]] = {
    Role.ADD: operator.add,
    Role.SUB: operator.sub,
    Role.MUL: operator.mul,
    Role.DIV: operator.truediv,
    Role.POW: math.pow,
    Role.NEG: operator.neg,
    Role.ERF: math.erf,
    Role.TANH: math.tanh,
    Role.SIGMOID: _sigmoid,
    Role.SILU: _silu,
}
ACTIVATIONS: dict[Role | None, tuple[str, Callable[[float], float]]] = {
    Role.ERF: ("gelu", _gelu),
    Role.TANH: ("gelu_tanh", _gelu),
    Role.SIGMOID: ("swiglu", _silu),
    Role.SILU: ("swiglu", _silu),
}
# The roles of the nodes that stand for a match, though they are no problem alone.
ANCHORS = {*ACTIVATIONS, Role.JOIN}


def _is_closed(parts: set[Node], last: Node) -> bool:
    return all(part is last or part.output.serves_only(parts) for part in parts)


def _only_user(value: Value, role: Role, free: Mapping[Node, int]) -> tuple[Node, Value] | None:
    """The one node that reads the value, if it has the role, and that node's other operand."""
    if value.escapes or len(value.users) != 1:
        return None
    node = value.users[0]
    if node not in free or node.role is not role or len(node.inputs) != 2:
        return None
    return node, node.inputs[node.inputs[0] is value]


def _origins(anchor: Node, free: Mapping[Node, int]) -> Iterator[Value]:
    """The tensors that the anchor's operand may be a function of, the nearest first."""
    node: Node | None = anchor
    for _ in range(MOST_STEPS):
        if node is None or node not in free or node.role not in FUNCTIONS:
            return
        x = next((each for each in node.inputs if each.number is None), None)
        if x is None:
            return
        yield x
        node = x.source


def _functions_of(
    x: Value, free: Mapping[Node, int]
) -> Iterator[tuple[Node, list[float], set[Node]]]:
    """Each node that depends on x alone, with its values at the samples and the nodes it needs."""
    known: dict[Value, tuple[list[float], set[Node]]] = {x: (list(SAMPLES), set())}
    waiting = [x]
    while waiting:
        for node in waiting.pop().users:
            y, function = node.output, FUNCTIONS.get(node.role)
            if not function or node not in free or y in known or y.shape != x.shape:
                continue
            if not all(each in known or each.number is not None for each in node.inputs):
                continue
            columns = [
                known[e][0] if e in known else [e.number] * len(SAMPLES) for e in node.inputs
            ]
            parts = {node}.union(*(known[each][1] for each in node.inputs if each in known))
            try:
                known[y] = list(map(function, *columns)), parts
            except (ArithmeticError, TypeError, ValueError):
                continue
            yield node, *known[y]
            if len(parts) < MOST_STEPS:
                waiting.append(y)


def _activation_at(anchor: Node, free: Mapping[Node, int]) -> Match | None:
    if anchor.role not in ACTIVATIONS:
        return None
    op, function = ACTIVATIONS[anchor.role]
    for x in _origins(anchor, free):
        if x.dtype not in FLOATS or x.shape is None:
            return None
        for last, values, parts in _functions_of(x, free):
            agrees = all(
                abs(value - function(sample)) < TOLERANCE
                for sample, value in zip(SAMPLES, values, strict=True)
            )
            if not agrees or anchor not in parts or not _is_closed(parts, last):
                continue
            if op != "swiglu":
                return Call(op, {"x": x}, last.output), parts
            gating = _only_user(last.output, Role.MUL, free)
            if gating and gating[1].shape == x.shape:
                product, up = gating
                return Call(op, {"gate": x, "up": up}, product.output), {*parts, product}
    return None


def _bias_at(node: Node, free: Mapping[Node, int]) -> Match | None:
    call = node.call
    if not isinstance(call, Call) or not call.op.startswith("linear"):
        return None
    found = _only_user(node.output, Role.ADD, free)
    if not found or call.inputs["bias"] or call.output is not node.output:
        return None
    total, bias = found
    if bias.shape != (call.dims["n"],):
        return None
    return replace(call, inputs={**call.inputs, "bias": bias}, output=total.output), {node, total}


def _made_by(value: Value, role: Role, free: Mapping[Node, int]) -> Node | None:
    node = value.source
    return node if node and node in free and node.role is role else None


def _rope_at(join: Node, free: Mapping[Node, int]) -> Match | None:
    """Matches x * cos + concatenate(-upper half of x, lower half of x) * sin."""
    if join.role is not Role.JOIN or len(join.inputs) != 2:
        return None
    negation = _made_by(join.inputs[0], Role.NEG, free)
    upper = negation and _made_by(negation.inputs[0], Role.UPPER_HALF, free)
    lower = _made_by(join.inputs[1], Role.LOWER_HALF, free)
    turned = _only_user(join.output, Role.MUL, free)
    summed = turned and _only_user(turned[0].output, Role.ADD, free)
    straight = summed and _made_by(summed[1], Role.MUL, free)
    if not (negation and upper and lower and turned and summed and straight):
        return None
    x = lower.inputs[0]
    if upper.inputs[0] is not x or x not in straight.inputs or not x.shape or len(x.shape) != 4:
        return None
    cosine, sine = straight.inputs[straight.inputs[0] is x], turned[1]
    for angles in (cosine, sine):
        shape = angles.shape or ()
        if shape[-2:] != x.shape[-2:] or shape[-3:-2] not in ((), (1,)):
            return None
    parts = {join, negation, upper, lower, turned[0], summed[0], straight}
    call = Call("rope", {"x": x, "cosine": cosine, "sine": sine}, summed[0].output)
    return (call, parts) if _is_closed(parts, summed[0]) else None


def fusion_at(node: Node, free: Mapping[Node, int]) -> Match | None:
    """An operator with the node in it, and all its nodes. Only those in `free` are taken."""
    return _activation_at(node, free) or _bias_at(node, free) or _rope_at(node, free)
