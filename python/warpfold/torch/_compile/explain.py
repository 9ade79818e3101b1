"""Shows what the back end makes of a model, and where a call's time goes."""

import os
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import fx

from warpfold.torch._compile import compile_graph
from warpfold.torch._compile.arrays import Fallback
from warpfold.torch._compile.assemble import ORIGIN
from warpfold.torch._compile.graph import CompiledGraph
from warpfold.torch._compile.plan import Plan
from warpfold.torch._compile.runs import Bound
from warpfold.torch._compile.tuning import write_workload
from warpfold.torch._problems import Problem


@dataclass
class Generated:
    """One of warpfold's operators, on one problem. `seconds` is for all of its `calls`."""

    problem: Problem
    config: str
    tuned: bool
    calls: int = 0
    seconds: float = 0

    @property
    def name(self) -> str:
        return self.problem.name

    @property
    def source(self) -> str:
        """An operator file."""
        return self.problem.source

    @property
    def shapes(self) -> str:
        present = ((name, each) for name, each in self.problem.layouts if each)
        return ", ".join(f"{name} {each[0]}{list(each[1])}" for name, each in present)


@dataclass
class Kept:
    """An operator that stays with PyTorch."""

    name: str
    reason: str
    calls: int = 0
    seconds: float = 0


@dataclass(repr=False)
class Explanation:
    """Print it. On a GPU the times are only those of queueing the work."""

    graphs: int = 0
    native_calls: int = 0
    seconds: float = 0  # Of the whole call.
    generated: list[Generated] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)

    def save_workload(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the generated operators and their workload file, for `tune` or `fleet`, into a new
        folder. Returns that file's path."""
        Path(folder).mkdir(parents=True)
        return write_workload([(e.problem, e.calls) for e in self.generated], Path(folder))

    def _row(self, seconds: float, calls: int | None, text: str) -> str:
        count = "" if calls is None else f"{calls}x"
        return f"{seconds * 1e6:9.1f} us {seconds / self.seconds:6.1%} {count:>6}  {text}"

    def __repr__(self) -> str:
        ours, theirs = (sum(e.seconds for e in part) for part in (self.generated, self.kept))
        launches, fallbacks = (sum(e.calls for e in part) for part in (self.generated, self.kept))
        lines = [
            f"Graphs: {self.graphs}. Native calls: {self.native_calls}.",
            self._row(ours, launches, "warpfold's kernels"),
            self._row(theirs, fallbacks, "PyTorch's operators"),
            self._row(
                self.seconds - ours - theirs, None, "guards, Python, and code between graphs"
            ),
        ]
        lines += ["", "Left to PyTorch:"] * bool(self.kept)
        lines += (self._row(e.seconds, e.calls, f"{e.name}: {e.reason}") for e in self.kept)
        for each in self.generated:
            schedule = f"{'tuned' if each.tuned else 'default'} schedule: {each.config}"
            details = f"{each.shapes}\n{schedule}\n{each.source.strip()}"
            lines += ["", self._row(each.seconds, each.calls, each.name)]
            lines.append(textwrap.indent(details, "    "))
        return "\n".join(lines)


class _Recorder:
    def __init__(self) -> None:
        self.explanation = Explanation()
        self.generated: dict[Problem, Generated] = {}
        self.kept: dict[tuple[str, str], Kept] = {}

    def add_kept(self, name: object, reason: str, seconds: float) -> None:
        entry = self.kept.setdefault((str(name), reason), Kept(str(name), reason))
        entry.calls += 1
        entry.seconds += seconds

    def add_kernels(self, plan: Plan, values: tuple[int, ...], times: list[float]) -> None:
        problems = plan.problems(values)
        kernels = (kernel for run in plan.runs for kernel in run.kernels)
        for kernel, seconds in zip(kernels, times, strict=True):
            number = plan.tables.add_kernel(kernel)
            (problem, _), bound = problems[number], plan.launches[number].bound
            assert bound is not None
            entry = self.generated.setdefault(
                problem, Generated(problem, bound.config, bound.tuned)
            )
            entry.calls += 1
            entry.seconds += seconds
        self.explanation.native_calls += len(plan.runs)


class _Timer(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.times: list[tuple[Fallback, float]] = []

    def run_node(self, n: fx.Node) -> Any:
        start = time.perf_counter()
        result = super().run_node(n)
        if ORIGIN in n.meta and n.meta[ORIGIN].reason:
            self.times.append((n.meta[ORIGIN], time.perf_counter() - start))
        return result


def explain(
    model: Callable[..., Any], *inputs: Any, options: dict[str, Any] | None = None, **keywords: Any
) -> Explanation:
    """Calls `model(*inputs, **keywords)` twice: to compile it, and to time it. Like
    `torch._dynamo.explain`, it resets Dynamo, so other compiled models are traced again."""
    # The bookkeeping waits until the call has been timed.
    records: list[Callable[[_Recorder], None]] = []

    class TimedGraph(CompiledGraph):
        def fall_back(self, arguments: list[Any]) -> Any:
            start = time.perf_counter()
            results = super().fall_back(arguments)
            seconds, reason = time.perf_counter() - start, self.failure or "its sizes keep changing"
            records.append(lambda recorder: recorder.add_kept("a whole graph", reason, seconds))
            return results

        def execute(self, plan: Plan, bound: Bound, arguments: list[Any]) -> Any:
            values, timer = self.sizes(arguments), _Timer(plan.module)
            times: list[float] = []
            bound.seconds = times

            def record(recorder: _Recorder) -> None:
                recorder.add_kernels(plan, values, times)
                for step, seconds in timer.times:
                    recorder.add_kept(step.node.target, step.reason, seconds)

            records.append(record)
            return timer.run(bound, arguments)

    def backend(module: fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        return compile_graph(module, examples, options or {}, TimedGraph)

    torch.compiler.reset()
    try:
        compiled = torch.compile(model, backend=backend)
        compiled(*inputs, **keywords)
        records.clear()
        start = time.perf_counter()
        compiled(*inputs, **keywords)
        seconds = time.perf_counter() - start
    finally:
        torch.compiler.reset()

    recorder = _Recorder()
    for record in records:
        record(recorder)
    explanation = recorder.explanation
    explanation.graphs, explanation.seconds = len(records), seconds
    explanation.generated = sorted(recorder.generated.values(), key=lambda each: -each.seconds)
    explanation.kept = sorted(recorder.kept.values(), key=lambda each: -each.seconds)
    return explanation
