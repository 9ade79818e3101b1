"""DGL's kernels, called below its Python layer, which would allocate the output."""

from functools import partial

import dgl
import graphs
import torch
from dgl import _sparse_ops as kernels
from job import Arrays, Call, Job, LacksError, Prepared

SOURCE, DESTINATION = 0, 2  # The ends of an edge, as the kernels number them.


def prepare(job: Job) -> Prepared:
    if job.workload.graph is None:
        raise LacksError("it has only graph operators")
    graph = graphs.read(job.workload.graph)
    nothing = kernels.to_dgl_nd(None)

    def bind(form: str, libxsmm: bool, inputs: Arrays, outputs: Arrays) -> Call:
        # Messages flow from columns to rows.
        edges = dgl.graph((graph.col, graph.row), num_nodes=graph.nodes, idtype=torch.int32)
        index = edges.formats(form)._graph
        features = [kernels.to_dgl_nd(torch.from_numpy(each)) for each in inputs[2:]]
        y = torch.from_numpy(outputs[0])
        out = kernels.to_dgl_nd_for_write(y.unsqueeze(-1) if len(features) == 2 else y)

        def sddmm() -> None:
            kernels._CAPI_DGLKernelSDDMM(index, "dot", *features, out, DESTINATION, SOURCE)

        def spmm() -> None:
            dgl.use_libxsmm(libxsmm)
            y.zero_()  # The kernel adds to it.
            kernels._CAPI_DGLKernelSpMM(
                index, "copy_lhs", "sum", *features, nothing, out, nothing, nothing
            )

        return sddmm if job.workload.op == "sddmm" else spmm

    if job.workload.op == "sddmm":
        return Prepared({form: partial(bind, form, False) for form in ("coo", "csr")})
    return Prepared({"libxsmm": partial(bind, "csc", True), "loops": partial(bind, "csc", False)})
