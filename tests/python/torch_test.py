import copy
import functools
import io
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import torch
import torch.nn.functional as F
import warpfold
import warpfold.torch as wt
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error::warpfold.FallbackWarning")

DENSE = ["softmax", "log_softmax", "layer_norm", "rms_norm"]
ROW, COL = torch.tensor([0, 4, 4, 2, 1, 0]), torch.tensor([3, 3, 0, 1, 2, 3])


def export(folder: Path, ops: list[str], dtypes: list[str]) -> warpfold.Bundle:
    warpfold.export(folder / "b", db=folder / "none.db", ops=ops, dtypes=dtypes, targets=["cpu"])
    return warpfold.load(folder / "b")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory: pytest.TempPathFactory) -> warpfold.Bundle:
    ops = [*DENSE, *(f"{name}_backward" for name in DENSE), "sddmm"]
    return export(tmp_path_factory.mktemp("full"), ops, ["f32", "f64", "bf16"])


@pytest.fixture(scope="module")
def forward_only(tmp_path_factory: pytest.TempPathFactory) -> warpfold.Bundle:
    return export(tmp_path_factory.mktemp("forward"), DENSE[1:], ["f32"])


@pytest.fixture(autouse=True)
def seeded_and_on_one_thread() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # On a busy machine, each wait for another takes milliseconds.


class Case(NamedTuple):
    ours: Callable[..., Tensor]
    theirs: Callable[..., Tensor]
    shapes: list[tuple[int, ...]]

    def inputs(self, dtype: torch.dtype = torch.float32) -> list[Tensor]:
        return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in self.shapes]


def case(name: str, shapes: list[tuple[int, ...]], call: Callable[..., Tensor]) -> Case:
    """`call` takes the function, then the inputs."""
    return Case(
        lambda *inputs, bundle: call(functools.partial(getattr(wt, name), bundle=bundle), *inputs),
        lambda *inputs: call(getattr(F, name), *inputs),
        shapes,
    )


CASES = {
    "softmax": case("softmax", [(3, 7)], lambda f, x: f(x, -1)),
    "softmax middle": case("softmax", [(2, 5, 3)], lambda f, x: f(x, 1)),
    "softmax transposed": case("softmax", [(2, 5, 3)], lambda f, x: f(x.transpose(0, 2), 0)),
    "softmax scalar": case("softmax", [()], lambda f, x: f(x, 0)),
    "log_softmax": case("log_softmax", [(7, 3)], lambda f, x: f(x, 0)),
    "layer_norm": case("layer_norm", [(2, 3, 5), (5,), (5,)], lambda f, x, *p: f(x, [5], *p, 0.1)),
    "layer_norm axes": case(
        "layer_norm", [(2, 3, 4), (3, 4), (3, 4)], lambda f, x, *p: f(x, [3, 4], *p)
    ),
    "layer_norm bare": case("layer_norm", [(3, 5)], lambda f, x: f(x, [5])),
    "layer_norm bias": case("layer_norm", [(5,), (5,)], lambda f, x, b: f(x, [5], None, b)),
    "rms_norm": case("rms_norm", [(3, 6), (6,)], lambda f, x, w: f(x, [6], w, 0.1)),
    "rms_norm bare": case("rms_norm", [(2, 3, 2)], lambda f, x: f(x, [3, 2])),
    "sddmm": Case(
        lambda u, v, bundle: wt.sddmm(ROW, COL, u, v, bundle=bundle),
        lambda u, v: (u[ROW] * v[COL]).sum(-1),
        [(5, 2, 3), (4, 2, 3)],
    ),
}


def with_gradients(function: Callable[..., Tensor], inputs: list[Tensor]) -> list[Tensor]:
    y = function(*inputs)
    dy = torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y.dtype)
    return [y, *torch.autograd.grad(y, inputs, dy)]


def calls(work: Callable[[], object]) -> dict[str, int]:
    with torch.profiler.profile() as profile:
        work()
    return {event.key: event.count for event in profile.key_averages()}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(bundle: warpfold.Bundle, name: str) -> None:
    ours, inputs = functools.partial(CASES[name].ours, bundle=bundle), CASES[name].inputs()
    assert_close(with_gradients(ours, inputs), with_gradients(CASES[name].theirs, inputs))
    wide = CASES[name].inputs(torch.float64)
    assert torch.autograd.gradcheck(
        ours, wide, check_forward_ad=True, check_batched_grad=True, check_batched_forward_grad=True
    )
    assert torch.autograd.gradgradcheck(ours, wide, fast_mode=True, check_fwd_over_rev=True)


@pytest.mark.parametrize("name", [*DENSE, "sddmm"])
def test_opcheck(bundle: warpfold.Bundle, name: str) -> None:
    first, *rest = CASES[name].inputs()
    arguments: tuple[Any, ...] = (first, 0)
    if rest:
        arguments = (ROW, COL, first, *rest) if name == "sddmm" else (first, *rest, 1, 1e-5)
    torch.library.opcheck(getattr(torch.ops.warpfold, name), (*arguments, bundle.path))


@pytest.mark.parametrize("name", DENSE)
def test_opcheck_and_gradcheck_of_a_backward_operator(bundle: warpfold.Bundle, name: str) -> None:
    op = getattr(torch.ops.warpfold, f"{name}_backward")
    x, *affine = CASES[name].inputs(torch.float64)
    tensors = x, torch.randn_like(x, requires_grad=True), *affine[:1]
    rest = (1, 1e-5, bundle.path) if affine else (0, bundle.path)
    torch.library.opcheck(op, (*(each.detach() for each in tensors), *rest))
    assert torch.autograd.gradcheck(
        lambda *given: op(*given, *rest), tensors, check_forward_ad=True
    )


def test_no_rows(bundle: warpfold.Bundle) -> None:
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(0, 5), (5,), (5,)]]
    ours = functools.partial(CASES["layer_norm"].ours, bundle=bundle)
    assert_close(with_gradients(ours, inputs), with_gradients(CASES["layer_norm"].theirs, inputs))


@pytest.mark.parametrize("node", [-1, 5])
def test_sddmm_refuses_a_node_out_of_range(bundle: warpfold.Bundle, node: int) -> None:
    ours = functools.partial(wt.sddmm, torch.tensor([0, node]), COL[:2], bundle=bundle)
    inputs = tuple(CASES["sddmm"].inputs())
    with pytest.raises(warpfold.InputError, match=rf"row\[1\] is {node}"):
        ours(*inputs)
    with pytest.raises(IndexError):
        torch.func.jvp(ours, inputs, inputs)


@pytest.mark.parametrize("name", ["log_softmax", "layer_norm", "layer_norm bias", "rms_norm"])
def test_training_warns_and_goes_on_without_backward_kernels(
    forward_only: warpfold.Bundle, name: str
) -> None:
    inputs = CASES[name].inputs()
    with pytest.warns(warpfold.FallbackWarning, match=f"no operator '{name.split()[0]}_backward'"):
        ours = with_gradients(functools.partial(CASES[name].ours, bundle=forward_only), inputs)
    assert_close(ours, with_gradients(CASES[name].theirs, inputs))


def test_pytorch_computes_what_the_bundle_lacks(forward_only: warpfold.Bundle) -> None:
    x = torch.randn(3, dtype=torch.float64)
    with pytest.warns(warpfold.FallbackWarning, match="no operator 'softmax'"):
        assert_close(wt.softmax(x, bundle=forward_only), x.softmax(0))
    with pytest.warns(warpfold.FallbackWarning, match="--dtype f64"):
        assert_close(wt.log_softmax(x, bundle=forward_only), x.log_softmax(0))
    u, v = CASES["sddmm"].inputs()
    with pytest.warns(warpfold.FallbackWarning, match="no operator 'sddmm'"):
        assert_close(CASES["sddmm"].ours(u, v, bundle=forward_only), CASES["sddmm"].theirs(u, v))


@pytest.mark.parametrize("dtype", ["f64", "bf16"])
def test_a_kernels_own_output_type_does_not_show(tmp_path: Path, dtype: str) -> None:
    problem: Any = {"dtype": f"f32,y={dtype}", "target": "cpu", "db": tmp_path / "none.db"}
    warpfold.tune("softmax", (2, 8), trials=1, **problem)
    bundle, x = export(tmp_path, ["softmax"], []), torch.randn(2, 8)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_close(wt.softmax(x, bundle=bundle), x.softmax(-1))
    assert len(caught) == (dtype == "bf16")


def test_normalized_shape_must_fit(bundle: warpfold.Bundle) -> None:
    for shape in ([], [4], [1, 2, 3]):
        with pytest.raises(warpfold.InputError, match="must end in normalized_shape"):
            wt.layer_norm(torch.ones(2, 3), shape, bundle=bundle)


def test_rms_norms_default_eps_is_pytorchs(bundle: warpfold.Bundle) -> None:
    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        x = torch.full((2, 4), 1e-4, dtype=dtype)
        assert_close(wt.rms_norm(x, [4], bundle=bundle), F.rms_norm(x, [4]))


class Tagged(nn.LayerNorm):
    tag = "kept"


class Doubled(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return 2 * super().forward(input)


def network() -> nn.Sequential:
    model = nn.Sequential(
        nn.Linear(6, 8),
        nn.LayerNorm(8, eps=0.01),
        nn.Sequential(nn.RMSNorm([5, 8]), nn.Softmax(1)),
        Tagged([5, 8], bias=False),
        nn.LogSoftmax(-1),
    )
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model


def step(model: Any, x: Tensor) -> list[Tensor]:
    y = model(x)
    return [y, *torch.autograd.grad(y.sin().mean(), list(model.parameters()))]


def test_swap_changes_nothing_but_the_kernels(bundle: warpfold.Bundle) -> None:
    model, x = network(), torch.randn(3, 5, 6)
    expected, keys, parameters = step(model, x), list(model.state_dict()), list(model.parameters())
    seen: list[Any] = []
    model[1].register_forward_hook(lambda *_: seen.append(1))

    assert wt.swap(model, bundle) == ["1", "2.0", "2.1", "3", "4"]
    assert_close(step(model, x), expected, rtol=1e-4, atol=1e-4)
    assert seen == [1]
    assert list(model.state_dict()) == keys
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert isinstance(model[3], Tagged) and "WarpfoldTagged" in repr(model)

    counts = calls(lambda: step(model, x))
    for name in DENSE:
        times = 2 if name == "layer_norm" else 1
        assert counts[f"warpfold::{name}_backward"] == times
        assert f"warpfold::{name}" in counts and f"aten::{name}" not in counts


def test_a_swapped_model_compiles_as_one_graph(bundle: warpfold.Bundle) -> None:
    model = network()
    plain = copy.deepcopy(model)
    wt.swap(model, bundle)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for x in (torch.randn(3, 5, 6), torch.randn(7, 5, 6)):
        assert_close(step(compiled, x), step(plain, x), rtol=1e-4, atol=1e-4)
    assert calls(lambda: step(compiled, x))["warpfold::layer_norm_backward"] == 2


def test_sddmm_compiles_as_one_graph(bundle: warpfold.Bundle) -> None:
    def scores(u: Tensor, v: Tensor) -> Tensor:
        return wt.sddmm(ROW, COL, u, v, bundle=bundle)

    compiled = torch.compile(scores, fullgraph=True, backend="aot_eager")
    inputs = CASES["sddmm"].inputs()
    assert_close(with_gradients(compiled, inputs), with_gradients(CASES["sddmm"].theirs, inputs))


def test_a_swapped_model_can_be_copied_and_saved(bundle: warpfold.Bundle) -> None:
    model, x = network(), torch.randn(3, 5, 6)
    wt.swap(model, bundle)
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for twin in (copy.deepcopy(model), torch.load(file, weights_only=False)):
        assert type(twin[3]) is type(model[3]) and twin[3].weight is not model[3].weight
        assert torch.equal(twin(x), model(x))


def test_an_exported_program_opens_its_bundle_in_another_process(
    bundle: warpfold.Bundle, tmp_path: Path
) -> None:
    layer = nn.Softmax(0)
    wt.swap(layer, bundle)
    torch.export.save(torch.export.export(layer, (torch.ones(4),)), tmp_path / "layer.pt2")
    code = "import torch, warpfold.torch; p = torch.export.load('layer.pt2')\n"
    code += "print('warpfold.softmax' in str(p), p.module()(torch.ones(4)).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "True [0.25, 0.25, 0.25, 0.25]\n"


def test_autocast_gives_pytorchs_types(bundle: warpfold.Bundle) -> None:
    model = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Softmax(-1))
    x = torch.randn(4, 6)
    with torch.autocast("cpu"):
        expected = step(model, x)
        wt.swap(model, bundle)
        assert_close(step(model, x), expected, rtol=0.02, atol=0.01)


def test_autocast_widens_on_a_gpu(bundle: warpfold.Bundle) -> None:
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode():
            x = torch.empty(2, 4, dtype=torch.float16, device="cuda")
            assert wt.softmax(x, bundle=bundle).dtype == F.softmax(x, -1).dtype == torch.float32
            assert wt.layer_norm(x, [4], bundle=bundle).dtype == F.layer_norm(x, [4]).dtype
            assert wt.rms_norm(x, [4], bundle=bundle).dtype == F.rms_norm(x, [4]).dtype
            assert wt.log_softmax(x, bundle=bundle).dtype == F.log_softmax(x, -1).dtype
            given = wt.softmax(x, dtype=x.dtype, bundle=bundle)
            assert given.dtype == F.softmax(x, -1, dtype=x.dtype).dtype
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_swap_says_what_it_leaves(forward_only: warpfold.Bundle) -> None:
    model = nn.Sequential(nn.Softmax(0), Doubled(4), nn.LayerNorm(4), nn.Softmax(0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert wt.swap(model, forward_only) == ["2"]
    assert [str(each.message) for each in caught] == [
        f"0 and 1 more: not swapped, as {forward_only.path} has no softmax",
        "1: not swapped, as Doubled has a forward of its own",
    ]
    assert type(model[0]) is nn.Softmax and type(model[1]) is Doubled

    with pytest.raises(warpfold.NoKernelError, match="has no softmax"):
        wt.swap(nn.Softmax(0), forward_only)
    with pytest.raises(warpfold.NoKernelError, match="the model has no"):
        wt.swap(nn.Linear(2, 2), forward_only)
    with pytest.warns(warpfold.FallbackWarning, match="set_fastpath_enabled"):
        wt.swap(nn.TransformerEncoderLayer(4, 2), forward_only)


def test_a_second_swap_changes_the_bundle(
    bundle: warpfold.Bundle, forward_only: warpfold.Bundle
) -> None:
    layer = nn.LayerNorm(4)
    wt.swap(layer, forward_only)
    assert wt.swap(layer, bundle) == [""]
    assert type(layer).__name__ == "WarpfoldLayerNorm"
    assert layer.double()(torch.ones(4, dtype=torch.float64)).dtype == torch.float64


def test_tensors_go_straight_into_a_bundles_operator(bundle: warpfold.Bundle) -> None:
    torch.set_num_threads(3)
    x = torch.randn(301, 513)
    for view in (x, x.T, x[1:, 1::2], x[:1].expand(3, 513), x.bfloat16()):
        assert_close(bundle.softmax(view), view.softmax(-1))
    out = torch.empty_like(x)
    assert bundle.softmax(x.numpy(), out=out) is out
    assert_close(out, x.softmax(-1))


def test_tensors_start_no_threads_beside_pytorchs(bundle: warpfold.Bundle) -> None:
    code = f"""
import os, torch, warpfold
x = torch.ones(512, 1024).softmax(-1)
softmax, before = warpfold.load({bundle.path!r}).softmax, set(os.listdir("/proc/self/task"))
softmax(x)
assert set(os.listdir("/proc/self/task")) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_bundles_operator_never_drops_or_spoils_a_gradient(bundle: warpfold.Bundle) -> None:
    x = torch.randn(2, 3, requires_grad=True)
    with pytest.raises(warpfold.InputError, match="x requires a gradient"):
        bundle.softmax(x)
    with torch.no_grad():
        assert_close(bundle.softmax(x), x.softmax(-1))

    saved = torch.ones(2, 3)
    loss = (x * saved).sum()
    bundle.softmax(x.detach(), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(loss, x)


def test_a_bundles_operator_never_drops_a_tangent(bundle: warpfold.Bundle) -> None:
    x = torch.randn(2, 3)
    with torch.autograd.forward_ad.dual_level():
        with pytest.raises(warpfold.InputError, match="x has a tangent"):
            bundle.softmax(torch.autograd.forward_ad.make_dual(x, x))
        assert_close(bundle.softmax(x), x.softmax(-1))
    for transform in (torch.vmap, torch.func.jacfwd, torch.func.jacrev, torch.func.functionalize):
        with pytest.raises(warpfold.InputError, match=r"\bx\b"):
            transform(lambda a: bundle.softmax(a))(x)


def test_a_bundles_operator_refuses_to_be_traced(bundle: warpfold.Bundle) -> None:
    def softmax(a: Tensor) -> Any:
        return bundle.softmax(a)

    x = torch.randn(2, 3)
    tracers: list[Any] = [
        functools.partial(torch.jit.trace, softmax),
        make_fx(softmax),
        make_fx(softmax, pre_dispatch=True),
        make_fx(softmax, tracing_mode="symbolic"),
    ]
    for trace in tracers:
        with pytest.raises(warpfold.InputError, match="x is being traced"):
            trace(x)
    with wt.record(), torch.device("cpu"):
        assert_close(softmax(x), x.softmax(-1))
    with warnings.catch_warnings(action="ignore"):
        compiled = torch.compile(lambda a: softmax(a + 1) * 2, backend="aot_eager")
        for each in (x, x.cos()):
            assert_close(compiled(each), each.softmax(-1) * 2)


def test_tensors_that_are_not_their_memory_are_refused(bundle: warpfold.Bundle) -> None:
    with FakeTensorMode():
        fake = torch.ones(2, 3)
    negated = torch.ones(2, 3, dtype=torch.complex64).conj().imag
    for x in (negated, fake, torch.ones(2, 3).to_sparse(), torch.ones(2, 3, device="meta")):
        with pytest.raises(warpfold.InputError, match=r"\bx\b"):
            bundle.softmax(x)


def test_a_call_takes_the_dispatcher_only_if_something_needs_it(
    bundle: warpfold.Bundle, monkeypatch: pytest.MonkeyPatch
) -> None:
    x, layer = torch.randn(2, 4), nn.LayerNorm(4)
    softmax = functools.partial(wt.softmax, bundle=bundle)
    wt.swap(layer, bundle)
    assert softmax(x.to("meta")).is_meta
    assert_close(softmax(torch._neg_view(x)), (-x).softmax(-1))
    assert layer(x).requires_grad
    assert "warpfold.softmax" in make_fx(lambda x: softmax(x))(x).code
    with warnings.catch_warnings(action="ignore"):
        assert_close(torch.vmap(softmax)(x), x.softmax(-1))
        assert "warpfold::softmax" in str(torch.jit.trace(lambda x: softmax(x), x).graph)

    monkeypatch.setattr("warpfold.torch._dispatch.ops", None)
    assert_close(softmax(x), x.softmax(-1))
    with torch.no_grad():
        assert_close(layer(x), F.layer_norm(x, [4]))
