"""What the tests of the torch.compile back end share."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only
from warpfold.torch._compile import compile_graph
from warpfold.torch._compile.arrays import Fallback
from warpfold.torch._compile.graph import CompiledGraph
from warpfold.torch._compile.kernel import Kernel

STRICT = [
    pytest.mark.filterwarnings("error::warpfold.FallbackWarning"),
    pytest.mark.usefixtures("fresh_compiler"),
]


class Spy:
    """The back end, keeping its graphs."""

    def __init__(self, **options):
        self.graphs, self.options = [], options

    def make(self, *arguments):
        self.graphs.append(CompiledGraph(*arguments))
        return self.graphs[-1]

    def __call__(self, module, inputs):
        return compile_graph(module, inputs, self.options, self.make)

    @property
    def plans(self):
        return [plan for graph in self.graphs for plan in graph.plans]

    @property
    def kernels(self):
        return [step for plan in self.plans for step in plan.steps if isinstance(step, Kernel)]

    @property
    def kept(self):
        steps = (step for plan in self.plans for step in plan.steps)
        return [str(s.node.target) for s in steps if isinstance(s, Fallback) and s.reason]


def copies(inputs):
    def copy(x):
        twin = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x.detach())
        return twin.requires_grad_(x.requires_grad)

    return tree_map_only(torch.Tensor, copy, inputs)


def assert_same(got, wanted, **tolerance):
    assert_close(got, wanted, equal_nan=True, **tolerance)
    for a, b in zip(tree_leaves(got), tree_leaves(wanted), strict=True):
        if isinstance(a, torch.Tensor) and a.numel() > 0:
            assert all(n == 1 or s == t for n, s, t in zip(a.shape, a.stride(), b.stride())), (  # noqa: B905
                f"strides {a.stride()}, not {b.stride()}"
            )


def check(function, *calls, dynamic=None, **tolerance):
    """Each call is a tuple of inputs. Compares the results, and the inputs afterwards."""
    spy = Spy()
    compiled = torch.compile(function, backend=spy, dynamic=dynamic)
    for inputs in calls:
        theirs = copies(inputs)
        assert_same(compiled(*inputs), function(*theirs), **tolerance)
        assert_close(inputs, theirs, equal_nan=True, **tolerance)
    return spy
