"""torch.compile, with static shapes."""

import operators
import torch
from eager_peer import returning
from job import Job, LacksError, Prepared
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch._inductor.utils import run_and_get_code


def prepare(job: Job) -> Prepared:
    torch.set_grad_enabled(False)
    # Inductor tries a compilation for each vector unit, and says nothing if they all fail.
    if not pick_vec_isa():
        raise LacksError("Inductor found no vector unit that its C++ compiler can build for")
    function = operators.compiled(job.workload, "cpu")
    _, sources = run_and_get_code(function, *map(torch.from_numpy, job.inputs))
    code = "\n".join(sources)
    (job.folder / "inductor" / f"{job.workload.name}.py").write_text(code)
    notes: dict[str, object] = {"vector_unit": str(pick_vec_isa())}
    if "at::vec::" not in code:
        notes["remark"] = "it generated no vector code"
    return Prepared({"max-autotune": returning(function)}, notes)
