"""Keeps traced graphs in AOTAutograd's own cache, since tracing is much of a later process's start.

PyTorch makes the key, as it does for Inductor, and `_tag` adds what that may lack. An entry has
only the graph of ATen operators, so it does not depend on the log or the options."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import torch
from torch import Tensor, fx
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.output_code import OutputCode
from torch._ops import OperatorBase, OpOverloadPacket
from torch.fx._graph_pickler import GraphPickler, Options
from torch.fx.experimental.symbolic_shapes import has_free_symbols
from torch.utils._pytree import tree_leaves

LEAST_NODES = 300  # A smaller graph is traced in less time than the key takes.
TAG = "warpfold-1"  # Keeps other back ends' entries apart. Raise it if CachedTrace changes.

Compiler = Callable[[fx.GraphModule], Callable[[list[Any]], Any]]

_compiler: ContextVar[Compiler] = ContextVar("compiler")


class CachedTrace(OutputCode):
    """AOTAutograd stores a copy after `prepare_for_serialization`, and calls `post_compile` on one
    that it has loaded."""

    def __init__(self, graph: fx.GraphModule, examples: Sequence[Any]) -> None:
        super().__init__()
        self._boxed_call = True
        # Compiling changes the graph, so it is stored first.
        only_values = Options(ops_filter=None, node_metadata_key_filter="val".__eq__)
        self.stored = GraphPickler.dumps(graph, only_values)
        self.compiled = _compiler.get()(graph)

    def __call__(self, inputs: Any) -> Any:
        return self.compiled(inputs)

    def prepare_for_serialization(self) -> None:
        del self.compiled

    def post_compile(
        self, example_inputs: Sequence[Any], constants: Any, graph_kwargs: Any
    ) -> None:
        mode: Any = torch._guards.detect_fake_mode(example_inputs)
        graph: Any = GraphPickler.loads(self.stored, mode)
        self.compiled = _compiler.get()(graph)


def _is_in_the_key(node: fx.Node) -> bool:
    """The key lacks the code of other libraries' operators. The names of ours hold a hash."""
    if isinstance(node.target, OperatorBase | OpOverloadPacket):
        return str(node.target).startswith(("aten.", "warpfold."))
    return node.op != "get_attr"


def _suits(module: fx.GraphModule, inputs: Sequence[Any]) -> bool:
    examples = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
    return (
        len(module.graph.nodes) >= LEAST_NODES
        and all(type(x) in (Tensor, torch.nn.Parameter) for x in inputs)
        and all(x.layout == torch.strided and not x.is_nested for x in inputs)
        # The key does not say which inputs overlap.
        and len({x.untyped_storage()._cdata for x in inputs}) == len(inputs)
        and not (torch.is_grad_enabled() and any(x.requires_grad for x in inputs))
        and not any(isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool) for x in examples)
        and not any(has_free_symbols(x) for x in examples if isinstance(x, Tensor))
        and all(map(_is_in_the_key, module.graph.nodes))
    )


def _tag(inputs: Sequence[Tensor]) -> str:
    state = torch._C._dynamo.guards.GlobalStateGuard().__getstate__()
    offsets = [x.storage_offset() for x in inputs]
    return repr((TAG, torch.compiler.config.cache_key_tag, state, offsets))


def _refuse(graph: fx.GraphModule, examples: Sequence[Any]) -> NoReturn:
    raise NotImplementedError("a graph that needs a gradient is not cached")


def trace_with_cache(
    module: fx.GraphModule, inputs: Sequence[Any], compiler: Compiler
) -> Callable[..., Any] | None:
    """For large inference graphs of static sizes. None if the graph must be traced as usual."""
    if not _suits(module, inputs):
        return None
    trace = aot_autograd(
        inference_compiler=CachedTrace, fw_compiler=_refuse, keep_inference_input_mutations=True
    )
    settings: Any = torch.compiler.config
    token = _compiler.set(compiler)
    try:
        with (
            torch._functorch.config.patch(force_autograd_cache=True, bundled_autograd_cache=True),
            settings.patch(cache_key_tag=_tag(inputs)),
        ):
            return trace(module, inputs)
    except Exception:  # If the cache was not the cause, the usual trace reports it.
        return None
    finally:
        _compiler.reset(token)
