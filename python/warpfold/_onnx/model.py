"""Walks a model and its subgraphs, at each corner of the ranges at once."""

import contextlib
import copy
import math
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import onnx.inliner
from onnx import TensorProto

from warpfold._errors import InputError
from warpfold._graph import Node, Role, Size, Value, hull
from warpfold._onnx import shapes
from warpfold._onnx.operators import Reading, read_call, read_role
from warpfold._onnx.shapes import Tensor
from warpfold._onnx.sizes import Sizes, open_axes, probes
from warpfold._workload import Tally, Workload, printable, union

DTYPES = {
    TensorProto.FLOAT16: "f16",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT: "f32",
    TensorProto.DOUBLE: "f64",
    TensorProto.FLOAT8E4M3FN: "f8e4m3",
    TensorProto.FLOAT8E5M2: "f8e5m2",
    TensorProto.INT8: "i8",
    TensorProto.UINT8: "u8",
    TensorProto.INT32: "i32",
    TensorProto.INT64: "i64",
    TensorProto.BOOL: "bool",
    TensorProto.UNDEFINED: "",
}
DTYPE_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()} | DTYPES
CONSTANT = "it computes a size or a constant"
MOST_TRIPS = 1 << 20  # Exporters write "until the condition fails" as a huge count.


@dataclass(frozen=True)
class Known:
    value: Value
    corners: Sequence[Tensor]
    doubt: str  # Why the shape is unknown, if it is.

    def constant(self) -> list[float] | None:
        """Its elements, if they are the same numbers at every corner."""
        if any(each.data is None or each.data.dtype.kind in "OSUc" for each in self.corners):
            return None
        first, *others = (e.data.ravel().tolist() for e in self.corners if e.data is not None)
        return first if all(other == first for other in others) else None


Scope = ChainMap[str, Known]


def _know(name: str, corners: Sequence[Tensor], doubt: str) -> Known:
    known = Known(Value(str(name), DTYPE_NAMES.get(corners[0].dtype, "")), corners, doubt)
    exact = [each.shape for each in corners if each.shape is not None]
    if len(exact) < len(corners):
        return known
    if len(set(map(len, exact))) > 1:
        return replace(known, doubt=f"the rank of {name} changes within the ranges")
    known.value.shape = tuple(map(hull, zip(*exact, strict=True)))
    if math.prod(exact[0]) == 1 and (data := known.constant()):
        known.value.number = float(data[0])
    return replace(known, doubt="")


def _place(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or node.output[0]}"


def _subgraphs(node: onnx.NodeProto) -> dict[str, onnx.GraphProto]:
    return {each.name: each.g for each in node.attribute if each.HasField("g")}


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in _subgraphs(node).values():
        yield from (name for inner in graph.node for name in _reads(inner))
        yield from (each.name for each in graph.output)


def _needed(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that lead to an output, each after those that it reads; and all that they read."""
    makers = {name: k for k, node in enumerate(graph.node) for name in node.output if name}
    used = {each.name for each in graph.output}
    order: list[onnx.NodeProto] = []
    seen: set[int] = set()
    # Some tools write nodes out of order, and runtimes accept that.
    waiting = [(makers[each.name], False) for each in graph.output if each.name in makers][::-1]
    while waiting:
        k, ready = waiting.pop()
        if ready:
            order.append(graph.node[k])
        elif k not in seen:
            seen.add(k)
            names = list(_reads(graph.node[k]))
            used.update(names)
            before = sorted({makers[name] for name in names if name in makers}, reverse=True)
            waiting += [(k, True), *((each, False) for each in before)]
    return order, used


class _Walk:
    def __init__(self, model: onnx.ModelProto, folder: Path, corners: Sequence[Sizes]) -> None:
        self.folder, self.corners = folder, corners
        self.opsets = {_domain(each.domain): each.version for each in model.opset_import}
        self.tally = Tally()
        self.misfits: list[str] = []

    def stored(self, name: str, tensor: TensorProto) -> Known:
        return _know(name, [shapes.stored(tensor, self.folder)] * len(self.corners), "")

    def declared(self, value: onnx.ValueInfoProto) -> list[Tensor]:
        return [shapes.declared(value, sizes) for sizes in self.corners]

    def find(self, scope: Scope, name: str) -> Known:
        return scope.get(name) or self.unknown(name, f"nothing in the model makes {name}")

    def unknown(self, name: str, doubt: str) -> Known:
        return _know(name, [Tensor()] * len(self.corners), doubt)

    def graph(
        self,
        graph: onnx.GraphProto,
        outer: Scope,
        count: int,
        given: Sequence[Sequence[Tensor]],
        changing: Container[int] = (),
    ) -> list[Known]:
        """Counts its problems, and gives its outputs. `given` is what is known of its inputs."""
        scope = outer.new_child()
        for place, value in enumerate(graph.input):
            corners = self.declared(value)
            if place < len(given):
                corners = list(map(Tensor.completed_by, given[place], corners))
            why = "changes its shape between trips" if place in changing else "declares no shape"
            scope[value.name] = _know(value.name, corners, f"{value.name} {why}")
        scope.update((each.name, self.stored(each.name, each)) for each in graph.initializer)
        infos = {each.name: each for each in (*graph.value_info, *graph.output)}

        order, used = _needed(graph)
        if unused := len(graph.node) - len(order):
            self.tally.leave_out("nodes", "no output depends on them", unused * count)
        nodes = []
        for node in order:
            try:
                nodes.append(self.node(node, scope, infos, used, count))
            except (TypeError, AttributeError) as error:  # An attribute has the wrong type.
                raise InputError(f"{printable(_place(node))} is malformed: {error}") from error
        outputs = [self.find(scope, each.name) for each in graph.output]
        for known in outputs:
            known.value.escapes = True
        self.tally.add([node for node in nodes if node])
        return outputs

    def loosen(self, body: onnx.GraphProto, scope: Scope, given: list[list[Tensor]]) -> set[int]:
        """Drops from `given` the shapes that only a Loop's first trip has; gives their places."""
        changing: set[int] = set()
        trial = copy.copy(self)
        trial.tally, trial.misfits = Tally(), []
        # One state may pass its growth to another, a trip later.
        while True:
            results = trial.graph(body, scope, 1, given)[1:]
            changed = {
                place
                for place, after in zip(range(2, len(given)), results, strict=False)
                for old, new in zip(given[place], after.corners, strict=True)
                if old.shape is not None and old.shape != new.shape
                if new.shape is not None or changing
            }
            if not changed:
                return changing
            changing |= changed
            for place in changed:
                given[place] = [Tensor(each.dtype) for each in given[place]]

    def control(
        self, node: onnx.NodeProto, inputs: Sequence[Known], scope: Scope, count: int
    ) -> list[list[Tensor]]:
        """Walks a node's subgraphs. For each of its first outputs, gives what is known of it."""
        graphs, first = _subgraphs(node), inputs[0].constant() if inputs else None
        for name in _reads(node):
            self.find(scope, name).value.escapes = True
        if node.op_type == "If":
            if first:
                graphs.pop("else_branch" if first[0] else "then_branch", None)
            branches = [self.graph(graph, scope, count, []) for graph in graphs.values()]
            return [
                [_common(tensors) for tensors in zip(*(e.corners for e in each), strict=True)]
                for each in zip(*branches, strict=False)
            ]

        attributes = shapes.attributes_of(node)
        given = [[replace(each, data=None) for each in known.corners] for known in inputs]
        states, trips = given[2:], first[0] if first else None
        if node.op_type == "Scan":
            scanned = attributes.get("num_scan_inputs", 1)
            states, axes = given[:-scanned], attributes.get("scan_input_axes", [0] * scanned)
            for place, axis in zip(range(len(states), len(given)), axes, strict=False):
                steps = [_step(each, axis) for each in given[place]]
                given[place], trips = [tensor for tensor, _ in steps], steps[-1][1]
        elif node.op_type != "Loop":
            given, states, trips = [], [], None
        times = int(trips) if trips and 0 < trips * count <= MOST_TRIPS else 1
        for graph in graphs.values():
            changing = self.loosen(graph, scope, given) if node.op_type == "Loop" else set()
            results = self.graph(graph, scope, count * times, given, changing)
            results = results[node.op_type == "Loop" :]
            states = [
                list(map(_common, zip(before, after.corners, strict=True)))
                for before, after in zip(states, results, strict=False)
            ]
        return states

    def outputs(
        self, node: onnx.NodeProto, inputs: Sequence[Known], scope: Scope, count: int
    ) -> tuple[Sequence[Sequence[Tensor]], str]:
        """For each of the first outputs, what is known at each corner; and why no more is."""
        place = _place(node)
        doubts = [each.doubt for name, each in zip(node.input, inputs, strict=True) if name]
        doubt = next(filter(None, doubts), f"the shape is unknown after {place}")
        if _subgraphs(node):
            return self.control(node, inputs, scope, count), doubt
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            return [self.stored("", node.attribute[0].t).corners], doubt
        results: list[list[Tensor]] = []
        for corner, sizes in enumerate(self.corners):
            try:
                given = [each.corners[corner] for each in inputs]
                results.append(shapes.infer(node, given, self.opsets))
            except shapes.DoesNotFit as error:
                if not any(doubts):
                    at = "".join(f", {name}={size}" for name, size in sizes.items())
                    doubt = f"the inputs of {place} do not fit{at.replace(',', ' at', 1)}: {error}"
                    self.misfits.append(doubt)
                return [], doubt
        return list(zip(*results, strict=True)), doubt

    def node(
        self,
        node: onnx.NodeProto,
        scope: Scope,
        infos: Mapping[str, onnx.ValueInfoProto],
        used: set[str],
        count: int,
    ) -> Node | None:
        node.domain = _domain(node.domain)
        inputs = [self.find(scope, name) for name in node.input]
        results, doubt = self.outputs(node, inputs, scope, count)
        outputs = []
        for place, name in enumerate(node.output):
            corners = results[place] if place < len(results) else [Tensor()] * len(self.corners)
            why = doubt
            if name in infos:
                corners = list(map(Tensor.completed_by, corners, self.declared(infos[name])))
                open_ = [each for _, each in open_axes(infos[name]) if each not in self.corners[0]]
                if open_ and not any(each.doubt for each in inputs if each.value.name):
                    why += f"; --dims can give {', '.join(open_)}"
            outputs.append(_know(name, corners, why))
            outputs[-1].value.escapes = place > 0 and name != "" and name in used
            if name:
                scope[name] = outputs[-1]

        kind = f"{node.domain}.{node.op_type}".removeprefix(".")
        values = [each.value if each.value.name else None for each in inputs]
        folded = all(each.data is not None for each in outputs[0].corners)
        if folded or kind in ("Constant", "Shape", "Size"):
            self.tally.leave_out(kind, CONSTANT, count)
            return None

        takes_axes = kind.startswith("Reduce") or kind == "CumSum"
        second = inputs[1].constant() if takes_axes and any(values[1:]) else None
        reading = Reading(
            node,
            self.opsets.get("", 0),
            values,
            [each.value for each in outputs],
            None if second is None else [int(axis) for axis in second],
        )
        misfit = not results and doubt in self.misfits
        call = doubt if misfit else read_call(kind, reading, inputs[0].doubt if inputs else doubt)
        role = read_role(kind, reading) if results else None
        read = [value for value in values if value]
        read = read[:1] if role is Role.CAST else read
        name = str(node.name or node.output[0])
        return Node(kind, name, read, outputs[0].value, call, role, count)


def _domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else str(domain)


def _common(tensors: Sequence[Tensor]) -> Tensor:
    first = tensors[0]
    if len(tensors) == 1:
        return first
    return Tensor(first.dtype, first.dims if all(e.dims == first.dims for e in tensors) else None)


def _step(tensor: Tensor, axis: int) -> tuple[Tensor, int | None]:
    """What one step of a Scan sees of it, and how many steps there are."""
    dims = list(tensor.dims or ())
    if not -len(dims) <= axis < len(dims):
        return Tensor(tensor.dtype), None
    steps = dims.pop(axis)
    return Tensor(tensor.dtype, tuple(dims)), steps


def _load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # Protobuf's, which is no dependency of ours.
        raise InputError(f"{path} is not an ONNX model, or is cut short: {error}") from None
    if not model.graph.node or not model.graph.output:
        raise InputError(f"{path} is not an ONNX model, or its graph is empty")
    for tensor in model.graph.initializer:
        if math.prod(tensor.dims) > shapes.MOST_FOLDED:
            tensor.ClearField("raw_data")  # Inlining copies the model.
    # A function of another opset needs converting, which may fail. Its calls are then left out.
    for convert in (False, True):
        if model.functions:
            with contextlib.suppress(RuntimeError, ValueError, onnx.checker.ValidationError):
                model = onnx.inliner.inline_local_functions(model, convert)
    return model


def _stored_tensors(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    yield from (sparse.values for sparse in graph.sparse_initializer)
    for node in graph.node:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            for inner in (attribute.g, *attribute.graphs):
                yield from _stored_tensors(inner)


def _files_of(model: onnx.ModelProto, path: Path) -> tuple[Path, ...]:
    """With those that hold its weights."""
    entries = (entry for tensor in _stored_tensors(model.graph) for entry in tensor.external_data)
    names = {str(entry.value) for entry in entries if entry.key == "location"}
    return (path.absolute(), *(path.absolute().parent / name for name in sorted(names)))


def read_model(path: Path, dims: Mapping[str, Sequence[Size]]) -> Workload:
    model = _load(path)
    workloads = []
    for corners in probes(model.graph, dims):
        walk = _Walk(model, path.parent, corners)
        walk.graph(model.graph, ChainMap(), 1, [])
        workloads.append(walk.tally.workload())
        if walk.misfits and not workloads[-1].entries:
            raise InputError(f"{path}: {printable(walk.misfits[0])}")
    return replace(union(workloads), sources=_files_of(model, path))
