"""Finds the operators that a model spells out as small nodes.

Norms have too many spellings to list. So each value after a reduction of x is worked out as a
polynomial in x and its statistics, and a match is a value whose polynomial is that of a norm.
"""

import heapq
import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from warpfold._fusions import fusion_at
from warpfold._graph import FLOATS, Call, Node, Role, Value, product

# x, its mean, the mean of its square, and 1 / sqrt(spread + eps). A parameter is its own symbol.
X, MEAN, POWER, GAIN = "x", "mean", "power", "gain"
Symbol = str | Value
Term = frozenset[tuple[Symbol, int]]  # Each symbol's exponent.
Polynomial = dict[Term, float]

ONE: Term = frozenset()
MOST_TERMS = 8
REDUCTIONS = ("mean", "sum", "sum_squares", "variance", "global_average_pool")


def _symbol(symbol: Symbol, exponent: int = 1) -> Polynomial:
    return {frozenset({(symbol, exponent)}): 1.0}


def _plus(a: Polynomial, b: Polynomial, scale: float = 1) -> Polynomial:
    total = {term: a.get(term, 0) + scale * b.get(term, 0) for term in a.keys() | b.keys()}
    return {term: factor for term, factor in total.items() if factor != 0}


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for left, left_factor in a.items():
        for right, right_factor in b.items():
            exponents = Counter(dict(left))
            exponents.update(dict(right))
            term = frozenset(each for each in exponents.items() if each[1] != 0)
            total = _plus(total, {term: left_factor * right_factor})
    return total


def _same(a: Polynomial, b: Polynomial) -> bool:
    # A mean may be a sum times 1 / n in f32.
    return a.keys() == b.keys() and all(math.isclose(a[t], b[t], rel_tol=1e-6) for t in a)


def _symbols(a: Polynomial) -> set[Symbol]:
    return {symbol for term in a for symbol, _ in term}


def _is_statistic(a: Polynomial) -> bool:
    return _symbols(a) <= {MEAN, POWER, GAIN}


def _inverse(a: Polynomial) -> Polynomial | None:
    if len(a) != 1 or not _symbols(a) <= {GAIN}:
        return None
    ((term, factor),) = a.items()
    return {frozenset((symbol, -exponent) for symbol, exponent in term): 1 / factor}


VARIANCE = _plus(_symbol(POWER), _symbol(MEAN, 2), -1)
SPREADS = {"layer_norm": VARIANCE, "rms_norm": _symbol(POWER)}
CENTRED = {"layer_norm": _plus(_symbol(X), _symbol(MEAN), -1), "rms_norm": _symbol(X)}


def _before_widening(value: Value, among: Container[Node] | None = None) -> Value:
    while (node := value.source) and node.role is Role.CAST and (among is None or node in among):
        origin = node.inputs[0]
        wider = FLOATS.get(origin.dtype, math.inf) < FLOATS.get(value.dtype, 0)
        if not wider and origin.dtype != value.dtype:
            break
        value = origin
    return value


class _Norm:
    """Follows one tensor's statistics along some axes."""

    def __init__(self, x: Value, axes: tuple[int, ...]) -> None:
        assert x.shape is not None
        self.x, self.axes, self.shape = x, axes, x.shape
        self.per_row = tuple(1 if a in axes else size for a, size in enumerate(x.shape))
        self.per_column = tuple(size if a in axes else 1 for a, size in enumerate(x.shape))
        self.known: dict[Value, Polynomial] = {x: _symbol(X)}
        self.gain: tuple[str, float] | None = None  # The operator that GAIN is of, and its eps.

    def _spans(self, value: Value, shape: object) -> bool:
        if value.shape is None:
            return False
        return (1,) * (len(self.shape) - len(value.shape)) + value.shape == shape

    def _operand(self, value: Value) -> Polynomial | None:
        if value in self.known:
            return self.known[value]
        if value.number is not None:
            return _plus({}, {ONE: value.number})
        # Beside a single row, a residual would pass for a bias.
        like_x = value.shape == self.shape and len(self.shape) > len(self.axes)
        return _symbol(value) if self._spans(value, self.per_column) and not like_x else None

    def _lines_up(self, node: Node) -> bool:
        """Whether broadcasting gives each row its own statistics."""
        tensors = [value for value in node.inputs if value in self.known or value.number is None]
        statistics = [v for v in tensors if v in self.known and _is_statistic(self.known[v])]
        if statistics == tensors and len({value.shape for value in tensors}) == 1:
            return True
        return all(self._spans(value, self.per_row) for value in statistics)

    def _mean(self, a: Polynomial) -> Polynomial | None:
        total: Polynomial = {}
        moments = {0: {ONE: 1.0}, 1: _symbol(MEAN), 2: _symbol(POWER)}
        for term, factor in a.items():
            exponent = dict(term).get(X, 0)
            rest = {term - {(X, exponent)}: factor}
            if exponent not in moments or not _is_statistic(rest):
                return None
            total = _plus(total, _times(rest, moments[exponent]))
        return total

    def _reduce(self, call: Call) -> Polynomial | None:
        a = self.known.get(call.x)
        if a is None or call.rest or call.x.shape != self.shape or _axes(call) != self.axes:
            return None
        if call.op == "variance":
            return VARIANCE if any(_same(a, each) for each in CENTRED.values()) else None
        mean = self._mean(_times(a, a) if call.op == "sum_squares" else a)
        length = product(self.per_column)
        if call.op not in ("sum", "sum_squares") or mean is None:
            return mean
        return _plus({}, mean, length) if isinstance(length, int) else None

    def _rsqrt(self, a: Polynomial) -> Polynomial | None:
        eps = a.get(ONE, 0.0)
        for op, spread in SPREADS.items():
            if eps >= 0 and _same(_plus(a, {ONE: eps}, -1), spread):
                self.gain = self.gain or (op, eps)
                return _symbol(GAIN) if self.gain == (op, eps) else None
        return None

    def _power(self, a: Polynomial, exponent: float | None) -> Polynomial | None:
        if exponent in (0.5, -0.5):
            gain = self._rsqrt(a)
            return gain and (gain if exponent == -0.5 else _inverse(gain))
        return _times(a, a) if exponent == 2 else _inverse(a) if exponent == -1 else None

    def _evaluate(self, node: Node) -> Polynomial | None:
        if node.output.dtype not in FLOATS or node.output.shape is None:
            return None
        if isinstance(node.call, Call) and node.call.op in REDUCTIONS:
            return self._reduce(node.call)
        if node.role is Role.RESHAPE:
            a = self.known.get(node.inputs[0])
            return a if a and _is_statistic(a) and self._spans(node.output, self.per_row) else None
        operands = [each for each in map(self._operand, node.inputs) if each is not None]
        if len(operands) < len(node.inputs) or not self._lines_up(node):
            return None
        match node.role, operands:
            case Role.CAST, [a]:
                return a
            case Role.NEG, [a]:
                return _plus({}, a, -1)
            case Role.ADD | Role.SUB, [a, b]:
                return _plus(a, b, 1 if node.role is Role.ADD else -1)
            case Role.MUL, [a, b]:
                return _times(a, b)
            case Role.DIV, [a, b]:
                inverse = _inverse(b)
                return inverse and _times(a, inverse)
            case Role.POW, [a, _]:
                return self._power(a, node.inputs[1].number)
            case Role.SQRT | Role.RSQRT, [a]:
                return self._power(a, 0.5 if node.role is Role.SQRT else -0.5)
            case Role.RECIPROCAL, [a]:
                return _inverse(a)
            case Role.MAX, [a, b] if not (a and b) and _same(a or b, VARIANCE):
                return VARIANCE  # A guard against rounding below 0.
        return None

    def _as_call(self, y: Value) -> Call | None:
        if self.gain is None or y.shape != self.shape:
            return None
        op, eps = self.gain
        unit = _times(CENTRED[op], _symbol(GAIN))
        parameters = [each for each in _symbols(self.known[y]) if isinstance(each, Value)]
        for weight in [None, *parameters]:
            for bias in [None, *parameters] if op == "layer_norm" else [None]:
                form = _times(unit, _symbol(weight)) if weight else unit
                if _same(self.known[y], _plus(form, _symbol(bias) if bias else {})):
                    given = {"x": self.x, "weight": weight and _before_widening(weight)}
                    if op == "layer_norm":
                        given["bias"] = bias and _before_widening(bias)
                    return Call(op, given, y, self.axes, {"eps": eps})
        return None

    def _nodes_of(self, y: Value) -> set[Node]:
        nodes: set[Node] = set()
        waiting = [y]
        while waiting:
            value = waiting.pop()
            node = value.source
            if value is not self.x and value in self.known and node and node not in nodes:
                nodes.add(node)
                waiting += node.inputs
        return nodes

    def longest(self, anchor: Node, free: Mapping[Node, int]) -> tuple[Call, set[Node]] | None:
        """A norm with the anchor in it. `free` has the position of each node that none has yet."""
        waiting = [(free[user], user) for user in set(self.x.users) if user in free]
        heapq.heapify(waiting)
        seen, best = set(self.x.users), None
        while waiting:
            _, node = heapq.heappop(waiting)
            result, y = self._evaluate(node), node.output
            if not result or len(result) > MOST_TERMS:
                continue
            self.known[y] = result
            for user in set(y.users) - seen:
                seen.add(user)
                if user in free:
                    heapq.heappush(waiting, (free[user], user))
            if call := self._as_call(y):
                parts = self._nodes_of(y)
                # A kernel gives no value from within. A widened x may stay for its other users.
                parts -= {
                    part
                    for part in parts
                    if _before_widening(part.output, free) is self.x
                    and not part.output.serves_only(parts)
                }
                closed = all(part is node or part.output.serves_only(parts) for part in parts)
                leaves_x = node.role is Role.CAST and y.dtype != self.x.dtype
                if anchor in parts and closed and not leaves_x:
                    best = call, parts
        return best


def _axes(call: Call) -> tuple[int, ...]:
    return tuple(range(2, len(call.x.shape or ()))) if call.axes is None else call.axes


def _subjects(reduced: Value, free: Container[Node]) -> Iterator[Value]:
    """What a norm with this input to its first reduction may be of, the narrowest type first."""
    # A cast that is not free ends an earlier norm, or is in an outer graph.
    reduced = _before_widening(reduced, free)
    node = reduced.source
    if node and node.role in (Role.POW, Role.MUL) and len(node.inputs) == 2:
        base, other = node.inputs
        if other is base if node.role is Role.MUL else other.number == 2:
            yield _before_widening(base, free)
    yield reduced


def _norm_at(node: Node, free: Mapping[Node, int]) -> tuple[Call, set[Node]] | None:
    if isinstance(node.call, Call) and node.call.op in REDUCTIONS:
        for x in _subjects(node.call.x, free):
            if x.shape and (found := _Norm(x, _axes(node.call)).longest(node, free)):
                return found
    return None


def _cross_entropy_at(node: Node) -> tuple[Call, set[Node]] | None:
    if not isinstance(node.call, Call) or node.call.op != "log_softmax" or not node.output.users:
        return None
    pick = node.output.users[0]
    if pick.role is not Role.PICK or not isinstance(pick.call, Call):
        return None
    if pick.call.axes != node.call.axes or not node.output.serves_only([pick]):
        return None
    return replace(pick.call, inputs={**pick.call.inputs, "x": node.call.x}), {node, pick}


def _reduction_at(node: Node, free: Mapping[Node, int]) -> tuple[Call, set[Node]] | None:
    return _cross_entropy_at(node) or _norm_at(node, free)


def _is_folded_transpose(node: Node) -> bool:
    """ONNX has no views, so a runtime decides which of its transposes move data."""
    products = [user for user in node.output.users if user.kind in ("MatMul", "Gemm")]
    is_call = isinstance(node.call, Call) and node.kind == "Transpose"
    return is_call and node.output.serves_only(products)


def find_calls(nodes: Sequence[Node]) -> Iterator[tuple[Node, Call | str]]:
    """Each problem with its chief node, and each node that is part of none with the reason."""
    free = {node: place for place, node in enumerate(nodes)}
    whole: dict[Node, Call] = {}
    for find in (_reduction_at, fusion_at):
        for node in nodes:
            if node in free and (found := find(node, free)):
                whole[node], parts = found
                for part in parts:
                    free.pop(part, None)
    for node in nodes:
        if node in whole:
            yield node, whole[node]
        elif node in free and _is_folded_transpose(node):
            yield node, "only matrix products read it, and they need no copy"
        elif node in free:
            lone_pick = node.role is Role.PICK and isinstance(node.call, Call)
            yield node, "it follows no log-softmax of its own" if lone_pick else node.call
