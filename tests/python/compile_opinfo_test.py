"""Holds the back end against eager PyTorch on PyTorch's own OpInfo samples.

Each operator gets a few samples in one type. With WARPFOLD_ALL_SAMPLES=1 it gets all of them, in
each type, and `pytest -s` prints the counts."""

import os
import random
from collections import Counter

import pytest
import torch
from compiled import STRICT, Spy
from conftest import DEVICE
from torch._functorch.aot_autograd import aot_function
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only
from warpfold.torch._kernel_cache import Sources

pytestmark = STRICT
EVERYTHING = bool(os.environ.get("WARPFOLD_ALL_SAMPLES"))
FUNCTIONAL = """batch_norm elu embedding gelu group_norm hardsigmoid hardswish hardtanh layer_norm
leaky_relu linear max_pool2d mish relu rms_norm scaled_dot_product_attention silu softplus
threshold"""
PLAIN = """abs add addcdiv addcmul addmm all amax amin any arange argmax argmin baddbmm bfloat16
bitwise_and bitwise_not bitwise_or bitwise_xor bmm bool cat ceil clamp clamp_max clamp_min clone cos
constant_pad_nd div double eq erf exp expm1 fill float floor floor_divide full full_like gather ge
gt half index_select int isinf isnan le linalg.vector_norm log log10 log1p log2 log_softmax
logical_and logical_not logical_or logical_xor logsumexp lt masked_fill matmul max maximum mean min
minimum mm mul mv native_dropout_backward native_layer_norm ne neg new_full new_ones new_zeros ones
ones_like pow prod reciprocal remainder round rsqrt rsub select_scatter scalar_tensor sigmoid sin
softmax sqrt stack std sub sum tanh tril triu var var_mean where zeros zeros_like __getitem__
__rpow__ torch.ops.aten._safe_softmax.default select mT permute expand split unbind diagonal
unfold"""
NAMES = {*PLAIN.split(), *(f"nn.functional.{name}" for name in FUNCTIONAL.split())}
TYPES = (torch.float32, torch.bfloat16, torch.int64, torch.bool)
TOLERANCE = {torch.float32: 2e-4, torch.bfloat16: 3e-2, torch.float16: 4e-3}
counts = Counter()


def cases():
    for op in op_db:
        types = [dtype for dtype in TYPES if op.supports_dtype(dtype, DEVICE)]
        if op.name in NAMES and types and "cudnn" not in op.variant_test_name:
            for dtype in types if EVERYTHING else [random.Random(op.full_name).choice(types[:3])]:
                yield pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype)[6:]}")


@pytest.fixture(scope="module", autouse=True)
def summary():
    yield
    print(f"\nOpInfo samples: {dict(counts)}")


def is_random(op, sample):
    return "attention" in op.name and sample.kwargs.get("dropout_p", 0) > 0


def is_traceable(op, sample):
    masks = [x for x in tree_leaves(sample.args) if torch.is_tensor(x) and not x.dtype.is_signed]
    if masks and op.name == "__getitem__":  # The result's size depends on them.
        return False
    return not sample.kwargs.get("sparse") and not sample.kwargs.get("requires_grad")


def is_generated(node, origins):
    return node in origins or any(is_generated(each, origins) for each in node.all_input_nodes)


def results(run, inputs):
    """For each sample, its outputs and then its inputs' gradients."""
    outputs = [tree_leaves(each) for each in run(inputs)]
    torch.manual_seed(0)
    ends = [y for each in outputs for y in each if y.requires_grad]
    if ends:
        torch.autograd.backward(ends, [torch.rand(y.shape).to(y.dtype) for y in ends])
    leaves = [[x for x in tree_leaves(each) if x.requires_grad] for each in inputs]
    gradients = [[torch.zeros_like(x) if x.grad is None else x.grad for x in xs] for xs in leaves]
    return [[y.detach() for y in a + b] for a, b in zip(outputs, gradients, strict=True)], outputs


def assert_near(got, wanted, exact, dtype):
    """Where terms cancel, eager itself may be far from the exact value, and we may be as far."""
    if not got.is_floating_point():
        return assert_close(got, wanted, rtol=0, atol=0)
    scale = max(TOLERANCE.get(dtype, 0), TOLERANCE.get(got.dtype, 1e-9))
    slack = 0
    if exact is not None and exact.numel() > 0:
        slack = 2 * float((wanted.double() - exact).nan_to_num(0, 0, 0).abs().max())
    assert_close(got, wanted, rtol=scale, atol=scale + slack, equal_nan=True)


@pytest.mark.parametrize(("op", "dtype"), cases())
def test_samples(op, dtype):
    differentiates = op.supports_autograd and dtype == torch.float32
    samples = op.sample_inputs(DEVICE, dtype, requires_grad=differentiates)
    samples = [each for each in samples if not is_random(op, each) and is_traceable(op, each)]
    if not EVERYTHING:
        samples = random.Random(0).sample(samples, min(2, len(samples)))
    arguments = [(each.input, each.args, each.kwargs) for each in samples]

    def tensors(convert=lambda x: x):
        def copy(x):
            return convert(x.detach().clone()).requires_grad_(x.requires_grad)

        leaves = ([x for x in tree_leaves(each) if torch.is_tensor(x)] for each in arguments)
        return [list(map(copy, each)) for each in leaves]

    def run(inputs):
        outputs = []
        for each, given in zip(arguments, map(iter, inputs), strict=True):
            first, rest, keywords = tree_map_only(torch.Tensor, lambda _, g=given: next(g), each)
            outputs.append(tuple(tree_leaves(op(first, *rest, **keywords))))
        return outputs

    spy = Spy()
    compiler = lambda graph, _: spy.make(graph, Sources())  # noqa: E731
    compiled = aot_function(run, compiler, keep_inference_input_mutations=True)
    wanted, _ = results(run, tensors())
    exact = [[None] * len(each) for each in wanted]
    if dtype.is_floating_point:
        wide = torch.float64 if dtype == torch.float32 else torch.float32
        exact, _ = results(run, tensors(lambda x: x.to(wide) if x.dtype == dtype else x))
    got, outputs = results(compiled, tensors())

    origins = {node for kernel in spy.kernels for node in kernel.origins}
    ends = iter(spy.graphs[0].source.graph.output_node().args[0]) if spy.graphs else None
    wrong = []
    for number, sample in enumerate(samples):
        is_ours = any([is_generated(next(ends), origins) for _ in outputs[number]])  # noqa: C419
        try:
            for triple in zip(got[number], wanted[number], exact[number], strict=True):
                assert_near(*triple, dtype)
            counts["right" if is_ours else "left to PyTorch"] += 1
        except AssertionError as error:
            counts["wrong"] += 1
            wrong.append(f"{error} in {sample.summary()}")
    assert not wrong, f"{len(wrong)} wrong; {wrong[0]}"
