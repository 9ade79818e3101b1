"""PyTorch's own operators, with weights packed beforehand where it has a way."""

from functools import partial

import layer_forms
import torch
from job import Arrays, Call, Job, Prepared, Variant
from layer_forms import Form, Tensors
from torch import Tensor

from layers.tensors import to_numpy, to_torch


def packed_linears(job: Job) -> dict[str, Form]:
    batch, mkl, mkldnn = job.workload.shape[0], torch.ops.mkl, torch.ops.mkldnn

    def pack_for_mkl(weight: Tensor) -> Tensors:
        return mkl._mkl_reorder_linear_weight(weight, batch), weight

    found = {}
    if job.workload.dtype == "f32" and torch.backends.mkl.is_available():
        found["MKL, packed"] = Form(lambda *t: (mkl._mkl_linear(*t, None, batch),), pack_for_mkl)
    if job.workload.dtype == "f32" or mkldnn._is_mkldnn_bf16_supported():
        found["oneDNN, packed"] = Form(
            lambda *t: (mkldnn._linear_pointwise(*t, None, "none", [], ""),),
            lambda weight: (mkldnn._reorder_linear_weight(weight, batch),),
        )
    return found


def bind(form: Form, inputs: Arrays, _: Arrays) -> Call:
    x, *weights = map(to_torch, inputs)
    return partial(form.run, x, *form.pack(*weights))


def bind_copy(inputs: Arrays, outputs: Arrays) -> Call:
    x, y = to_torch(inputs[0]).mT, to_torch(outputs[0])
    return lambda: (y.copy_(x),)


def prepare(job: Job) -> Prepared:
    torch.set_grad_enabled(False)
    forms = layer_forms.forms(job.workload, "cpu")
    if job.workload.op == "linear":
        forms |= packed_linears(job)
    variants: dict[str, Variant] = {name: partial(bind, form) for name, form in forms.items()}
    if job.workload.op == "transpose":
        variants["out"] = bind_copy
    return Prepared(variants, to_array=to_numpy)
