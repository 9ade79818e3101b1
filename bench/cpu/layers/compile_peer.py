"""torch.compile, with static shapes, and a linear layer's weight frozen so that it is packed.

The timed calls go straight to the generated code, since a whole model checks its guards only once.
"""

import layer_forms
import torch
from job import Arrays, Call, Job, LacksError, Prepared
from torch import Tensor
from torch._inductor import config
from torch._inductor.codecache import PyCodeCache
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.utils import run_and_get_code

from layers.tensors import to_numpy, to_torch


def prepare(job: Job) -> Prepared:
    torch.set_grad_enabled(False)
    if not pick_vec_isa():
        raise LacksError("Inductor found no vector unit that its C++ compiler can build for")
    torch.compiler.reset()
    PyCodeCache.cache_clear()
    function, given = layer_forms.to_compile(job.workload), list(map(to_torch, job.inputs))
    frozen = job.workload.op == "linear"
    if frozen:
        function = torch.nn.Linear(*reversed(given[1].shape), bias=False, device="meta").eval()
        function.weight = torch.nn.Parameter(given.pop(), requires_grad=False)
    with config.patch(freezing=frozen):
        compiled = torch.compile(function, mode="max-autotune", dynamic=False, fullgraph=True)
        _, (code,) = run_and_get_code(compiled, *given)
    (job.folder / "inductor" / f"{job.workload.name}.py").write_text(code)
    # Autotuning loads a module for each candidate, and the whole graph's comes last.
    module = PyCodeCache.modules[-1]
    names = vars(module)
    constants = {name: each for name, each in names.items() if isinstance(each, Tensor)}

    def bind(inputs: Arrays, _: Arrays) -> Call:
        tensors = [to_torch(each) for each in inputs[: len(given)]]
        # Frozen weights are globals of the generated code, and must rotate like any other input.
        own = {name: each.clone() for name, each in constants.items()}

        def call() -> object:
            names.update(own)
            return module.call(tensors.copy())

        return call

    notes: dict[str, object] = {"vector_unit": str(pick_vec_isa()), "frozen": list(constants)}
    return Prepared({"max-autotune": bind}, notes, to_array=to_numpy)
