"""Makes the Python function of a plan: runs of kernels, with PyTorch's operators between them."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from warpfold.torch._compile.arrays import Buffer, Fallback, View
from warpfold.torch._compile.kernel import Kernel
from warpfold.torch._compile.runs import Bound, Run, Tables
from warpfold.torch._compile.translate import Translation, is_empty, mutates

ORIGIN = "warpfold_origin"  # In a new node's meta: the Fallback that it runs.


def _number(bound: Bound, position: int) -> int:
    return bound.numbers[position]


def _release(arguments: list[Any]) -> None:
    """So that each argument is freed after its last use."""
    arguments.clear()


def _launcher(run: Run) -> Callable[..., list[torch.Tensor]]:
    def launch_kernels(*arguments: Any) -> list[torch.Tensor]:
        return run.launch(*arguments)

    return launch_kernels


def _touches_tensors(node: fx.Node) -> bool:
    scalars = int, float, torch.SymInt, torch.SymFloat, torch.SymBool
    return node.op == "output" or not all(
        isinstance(each.meta.get("val"), scalars) or is_empty(each) for each in node.all_input_nodes
    )


def _group(steps: Sequence[Kernel | Fallback]) -> list[list[Kernel] | Fallback]:
    grouped: list[list[Kernel] | Fallback] = []
    pending: list[Kernel] = []
    for step in steps:
        if isinstance(step, Kernel):
            pending.append(step)
            continue
        if pending and _touches_tensors(step.node):
            grouped.append(pending)
            pending = []
        grouped.append(step)
    return grouped


class Assembly:
    """`module` takes a Bound and the list of the graph's arguments, which it empties."""

    def __init__(
        self, source: fx.GraphModule, translation: Translation, steps: Sequence[Kernel | Fallback]
    ) -> None:
        self.translation = translation
        self.tables = Tables()
        self.runs: list[Run] = []
        self.graph = graph = fx.Graph()
        self.bound, arguments = graph.placeholder("bound"), graph.placeholder("arguments")
        self.nodes = {
            node: graph.call_function(operator.getitem, (arguments, position))
            for position, node in enumerate(source.graph.find_nodes(op="placeholder"))
        }
        graph.call_function(_release, (arguments,))
        self.tensors: dict[Buffer, fx.Node] = {}

        grouped = _group(steps)
        runs = [step for step in grouped if isinstance(step, list)]
        uses = Counter(b for run in runs for b in {b for kernel in run for b in kernel.buffers()})
        temporaries = {b for b, count in uses.items() if count == 1 and not (b.source or b.escapes)}
        for step in grouped:
            if isinstance(step, list):
                device = translation.graph.device
                self.add_run(Run(step, temporaries, self.tensors, self.tables, device))
            elif step.node.op != "placeholder":
                self.nodes[step.node] = graph.node_copy(step.node, self.value)
                self.nodes[step.node].meta = {ORIGIN: step}
        self.module = fx.GraphModule(source, graph)

    def add_run(self, run: Run) -> None:
        self.runs.append(run)
        inputs = [self.nodes[b.source] if b.source else self.tensors[b] for b in run.inputs]
        results = self.graph.call_function(_launcher(run), (self.bound, *inputs))
        for position, buffer in enumerate(run.outputs):
            self.tensors[buffer] = self.graph.call_function(operator.getitem, (results, position))

    def value(self, node: fx.Node) -> fx.Node:
        """The new node that gives what PyTorch would give for this one."""
        if node in self.nodes:
            return self.nodes[node]
        lowered = self.translation.values[node]
        if node in self.translation.views:
            new = self.graph.node_copy(node, self.value)
            new.meta = {}
        elif mutates(node):
            new = self.value(node.all_input_nodes[0])
        elif isinstance(lowered, View):
            new = self.tensors[lowered.array.store()]
        else:
            new = self.graph.call_function(_number, (self.bound, self.tables.numbers.add(lowered)))
        self.nodes[node] = new
        return new
