"""The back end of `torch.compile(model, backend="warpfold")`.

AOTAutograd gives graphs of ATen operators. `translate` lowers each to arrays, `fusion` groups those
into generated operators, and `assemble` joins their kernels and what stays with PyTorch into one
function."""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import fx

from warpfold._bundle import Bundle, load
from warpfold._command import Progress
from warpfold._errors import Error, FallbackWarning, InputError
from warpfold.torch._compile.graph import CompiledGraph, Tuner
from warpfold.torch._compile.tuning import tune_problems
from warpfold.torch._kernel_cache import Sources
from warpfold.torch._problems import Problem

OPTIONS = ("seconds", "progress", "db", "bundle")
Make = Callable[[fx.GraphModule, Sources, Tuner | None], CompiledGraph]


@dataclass
class _Budget:
    options: Mapping[str, Any]  # Holding it keeps its id from being used again.
    seconds: float


# Dynamo passes one `options` object for all the graphs of a torch.compile.
_budgets: dict[tuple[int, int], _Budget] = {}


def _read_sources(options: Mapping[str, Any]) -> Sources:
    if unknown := options.keys() - OPTIONS:
        raise InputError(f"unknown option '{min(unknown)}'; there are {', '.join(OPTIONS)}")
    seconds = options.get("seconds")
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise InputError(f"the option 'seconds' must be a number above 0, not {seconds!r}")
    bundle = options.get("bundle")
    if bundle is not None and seconds is not None:
        raise InputError("the kernels of 'bundle' are fixed, so 'seconds' does not apply")
    return Sources(
        Path(options.get("db") or Sources.db).absolute(),
        bundle if isinstance(bundle, Bundle | None) else load(bundle),
    )


def _tuner(options: Mapping[str, Any], db: Path, is_last: bool) -> Tuner | None:
    """A graph takes half of the time that is left, or all of it if no other follows. Compiling the
    model again, as for other shapes, starts a new budget."""
    if options.get("seconds") is None:
        return None
    compile_id = torch._guards.CompileContext.current_compile_id()
    key = id(options), (compile_id and compile_id.frame_compile_id) or 0
    budget = _budgets.setdefault(key, _Budget(options, options["seconds"]))
    progress: Progress = options.get("progress", True)

    def tune(problems: list[tuple[Problem, int]]) -> None:
        seconds = budget.seconds / (1 if is_last else 2)
        if not problems or seconds == 0:
            return
        budget.seconds -= seconds
        try:
            tune_problems(problems, seconds, db, progress)
        except Error as error:
            warnings.warn(f"some kernels keep their schedules: {error}", FallbackWarning, 2)

    return tune


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], options: Mapping[str, Any], make: Make
) -> Callable[..., Any]:
    # Importing Dynamo takes a second, which a program that never compiles should not pay.
    from torch._dynamo.backends.common import aot_autograd
    from torch._dynamo.exc import TorchDynamoException

    sources = _read_sources(options)
    is_whole = not getattr(getattr(module, "compile_subgraph_reason", None), "graph_break", False)

    def compiler(is_last: bool) -> Callable[..., CompiledGraph]:
        tune = _tuner(options, sources.db, is_last)
        return lambda graph, _=None: make(graph, sources, tune)

    with contextlib.suppress(ImportError):  # A later PyTorch may move the parts of its cache.
        from warpfold.torch._compile.trace_cache import trace_with_cache

        if cached := trace_with_cache(module, inputs, compiler(is_whole)):
            return cached
    trace = aot_autograd(
        inference_compiler=compiler(is_whole),
        fw_compiler=compiler(False),
        bw_compiler=compiler(is_whole),
        keep_inference_input_mutations=True,
    )
    try:
        return trace(module, inputs)
    except TorchDynamoException:  # Dynamo asks itself to trace again, or to break the graph.
        raise
    except Exception as error:
        message = f"PyTorch runs a graph that AOTAutograd could not trace: {error}"
        warnings.warn(message, FallbackWarning, stacklevel=2)
        return module.forward


def backend(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`mode` chooses among Inductor's settings. It is ignored, since libraries pass it unasked."""
    return compile_graph(module, inputs, options or {}, CompiledGraph)
