"""Writes a kernel's expressions as an operator file. Sizes and strides are not in the text, so the
same work on other shapes is the same operator in the log."""

import dataclasses
import hashlib
import json
from collections import Counter
from collections.abc import Iterable

import numpy
import torch
from torch import fx

from warpfold.torch._compile.expressions import Access, Expression, Group, TooLarge
from warpfold.torch._compile.indexing import Index
from warpfold.torch._compile.kernel import Kernel, Region
from warpfold.torch._compile.sizes import Size, is_static
from warpfold.torch._problems import TYPE_NAMES

INDEX_NAMES = "ijklmnpqruvw"
MOST_TENSORS = 48
MOST_SCALARS = 48
LONGEST_TERM = 70  # In characters. A longer one gets a formula of its own.
LEAVES = ("load", "index", "size", "constant")

# Higher binds tighter. A name or a call has ATOM.
PRECEDENCE = {"or": 1, "and": 2, "not": 3, "<": 4, "<=": 4, "==": 4, "!=": 4, "|": 5, "^": 6}
PRECEDENCE |= {"&": 7, "+": 8, "-": 8, "*": 9, "/": 9, "//": 9, "%": 9, "negate": 10}
ATOM = 11
Text = tuple[str, int]

# The language widens these as it loads them.
_LOADED_AS = {torch.int8: torch.int32, torch.uint8: torch.int32}
_LOADED_AS |= {t: torch.float32 for t in TYPE_NAMES if t.is_floating_point and t.itemsize < 4}


def _enclosed(text: Text, least: int) -> str:
    return text[0] if text[1] >= least else f"({text[0]})"


def _post_order(roots: Iterable[Expression]) -> list[Expression]:
    order: dict[Expression, None] = {}

    def visit(expression: Expression) -> None:
        if expression not in order:
            for arg in expression.args:
                visit(arg)
            order[expression] = None

    for root in roots:
        visit(root)
    return list(order)


def _without_rounding(value: Expression) -> Expression:
    """Storing rounds to the output's type."""
    rounds = value.op == "cast" and value.dtype in (torch.float16, torch.bfloat16)
    return value.args[0] if rounds and value.args[0].dtype == torch.float32 else value


class _Writer:
    def __init__(self) -> None:
        self.indices: dict[Index, str] = {}
        self.gathered: dict[str, Size] = {}  # The indices that only gathers supply.
        self.inputs: dict[tuple[Access, str], tuple[str, str, Region]] = {}
        self.scalars: dict[Size, str] = {}
        self.formulas: list[str] = []
        self.texts: dict[Expression, Text] = {}
        self.declared: set[Index] = set()

    def names(self, indices: Iterable[Index]) -> list[str]:
        return [self.indices[index] for index in sorted(indices, key=lambda index: index.number)]

    def subscripted(self, name: str, subscripts: list[str]) -> str:
        return f"{name}[{', '.join(subscripts)}]" if subscripts else name

    def load(self, value: Expression, role: str = "") -> str:
        access: Access = value.detail
        subscripts = declared = self.names(access.position.indices)
        region = _region(access)
        if access.gathered:
            size, stride = access.gathered
            known = (name for name, other in self.gathered.items() if other == size)
            axis = next(known, f"g{len(self.gathered)}")
            self.gathered[axis] = size
            subscripts = [self.load(value.args[0], f"index({axis})"), *declared]
            declared = [axis, *declared]
            shape, strides = (size, *region.shape), (stride, *region.strides)
            region = dataclasses.replace(region, shape=shape, strides=strides)
        if (access, role) not in self.inputs:
            name = f"x{len(self.inputs)}"
            text = f"{self.subscripted(name, declared)}: {role or TYPE_NAMES[value.dtype]}"
            self.inputs[access, role] = name, text, region
            self.declared.update(access.position.indices)
        return self.subscripted(self.inputs[access, role][0], subscripts)

    def literal(self, value: Expression) -> Text:
        """A bare number, which takes the type of the other operand."""
        if value.dtype == torch.bool:
            return f"0 {'==' if value.detail else '!='} 0", PRECEDENCE["=="]
        text = repr(value.detail)
        if value.dtype.is_floating_point and value.dtype != torch.float64:
            short = float(str(numpy.float32(value.detail)))
            text = repr(short) if float(numpy.float32(short)) == value.detail else text
        return text, PRECEDENCE["negate"] if text.startswith("-") else ATOM

    def text(self, value: Expression) -> Text:
        if value.op == "load":
            return self.load(value), ATOM
        if value.op == "constant":
            if value.dtype != torch.float64:
                return self.literal(value)
            return f"cast(1, f64) * {self.literal(value)[0]}", PRECEDENCE["*"]
        return self.texts[value]

    def operands(self, args: tuple[Expression, ...]) -> list[Text]:
        has_type = any(arg.op != "constant" for arg in args)
        return [self.literal(a) if a.op == "constant" and has_type else self.text(a) for a in args]

    def spell(self, value: Expression) -> Text:
        op, args = value.op, value.args
        if op == "index":
            return self.indices[value.detail], ATOM
        if op == "size":
            return self.scalars.setdefault(value.detail, f"s{len(self.scalars)}"), ATOM
        if op == "cast":
            text = self.text(args[0])
            if _LOADED_AS.get(args[0].dtype) == value.dtype:
                return text
            if value.dtype == torch.bool:
                return f"{_enclosed(text, PRECEDENCE['!='] + 1)} != 0", PRECEDENCE["!="]
            return f"cast({text[0]}, {TYPE_NAMES[value.dtype]})", ATOM
        if op == "reduce":
            reducer, loop = value.detail
            over = ", ".join(self.indices[index] for index in loop)
            return f"{reducer}({over}: {self.text(args[0])[0]})", ATOM
        if op == "select":
            texts = [self.text(args[0]), *self.operands(args[1:])]
        else:
            texts = self.operands(args)
        if op not in PRECEDENCE:
            return f"{op}({', '.join(text for text, _ in texts)})", ATOM
        level = PRECEDENCE[op]
        if len(texts) == 1:
            return ("not " if op == "not" else "-") + _enclosed(texts[0], ATOM), level
        left = _enclosed(texts[0], level + (level == PRECEDENCE["=="]))
        return f"{left} {op} {_enclosed(texts[1], level + 1)}", level

    def define(self, roots: list[Expression], stored: list[Access]) -> None:
        order = _post_order(roots)
        used = {index for access in stored for index in access.position.indices}
        used.update(*(each.indices for each in order))
        used.update(*(each.detail[1] for each in order if each.op == "reduce"))
        if len(used) > len(INDEX_NAMES):
            raise TooLarge
        self.indices = dict(zip(sorted(used, key=lambda i: i.number), INDEX_NAMES, strict=False))
        uses = Counter([*roots, *(arg for each in order for arg in each.args)])
        for value in order:
            if value.op in ("load", "constant"):
                continue
            text = self.spell(value)
            is_leaf = value.op in LEAVES or (value.op == "cast" and "(" not in text[0])
            stands_out = value.op == "reduce" or len(text[0]) > LONGEST_TERM
            if not is_leaf and (uses[value] > 1 or (stands_out and value not in roots)):
                name = self.subscripted(f"t{len(self.formulas)}", self.names(value.indices))
                self.formulas.append(f"{name} = {text[0]}")
                text = name, ATOM
            self.texts[value] = text


def _region(access: Access) -> Region:
    position = access.position
    shape = tuple(index.size for index in position.indices)
    return Region(access.buffer, shape, tuple(step for _, step in position.terms), position.offset)


def _list(key: str, items: list[str]) -> str:
    if len(line := f"{key} = {json.dumps(items)}\n") <= 100:
        return line
    return f"{key} = [\n" + "".join(f"  {json.dumps(item)},\n" for item in items) + "]\n"


def _name(origins: list[fx.Node], body: str) -> str:
    """The first few operators that do real work, and a hash to tell similar ones apart in a log."""
    names = (str(node.target).split(".")[1].strip("_") for node in origins)
    words = dict.fromkeys("attention" if "attention" in name else name for name in names)
    telling = [word for word in words if word not in ("to_copy", "clone", "scalar_tensor")]
    return "_".join([*(telling or words)][:3]) + "_" + hashlib.sha256(body.encode()).hexdigest()[:4]


def write_kernel(group: Group, stores: list[tuple[Access, Expression]]) -> Kernel:
    writer = _Writer()
    values = [_without_rounding(value) for _, value in stores]
    writer.define(values, [access for access, _ in stores])
    outputs, written = [], {}
    for number, ((access, _), value) in enumerate(zip(stores, values, strict=True)):
        target = writer.subscripted(f"y{number}", writer.names(access.position.indices))
        writer.formulas.append(f"{target} = {writer.text(value)[0]}")
        outputs.append(f"{target}: {TYPE_NAMES[access.buffer.dtype]}")
        written[f"y{number}"] = _region(access)

    inputs = [text for _, text, _ in writer.inputs.values()] or ["unread: f32"]
    tensors: dict[str, Region | None] = {name: part for name, _, part in writer.inputs.values()}
    tensors = tensors or {"unread": Region(None)}
    # The language takes each index from an input, so those that no data has get an absent one.
    dims = {name: i.size for i, name in writer.indices.items() if i not in writer.declared}
    if dims:
        inputs.append(f"{writer.subscripted('absent', list(dims))} = 0")
        tensors["absent"] = None
    if len(tensors) + len(written) > MOST_TENSORS or len(writer.scalars) > MOST_SCALARS:
        raise TooLarge
    if len(writer.indices) + len(writer.gathered) > len(INDEX_NAMES):
        raise TooLarge

    scatter = None
    if group.root.destination and group.root.destination.scatter:
        index, size, stride, wraps = group.root.destination.scatter
        scatter = Region.of(index), size, stride, wraps
        name, region = written.popitem()
        written[name] = dataclasses.replace(region, moves_by=stride)

    sizes = {name: index.size for index, name in writer.indices.items()} | writer.gathered
    dynamic = [name for name, size in sizes.items() if not is_static(size)]
    body = _list("inputs", inputs) + _list("outputs", outputs)
    if writer.scalars:
        body += f"scalars = {{ {', '.join(f'{name} = 1' for name in writer.scalars.values())} }}\n"
    body += _list("compute", writer.formulas)
    members = sorted(group.members, key=lambda array: array.number)
    origins = list(dict.fromkeys(array.origin for array in members if array.origin))
    name = _name(origins, body)
    return Kernel(
        group.root.number,
        origins,
        name,
        f'name = "{name}"\n{body}',
        tensors | written,
        len(written),
        list(writer.scalars),
        dims,
        tuple(dynamic),
        scatter=scatter,
    )
