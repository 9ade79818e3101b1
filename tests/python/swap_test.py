"""After `swap`, a model does whatever it did before."""

import copy
import io
import warnings
from collections.abc import Callable
from typing import Any

import pytest
import torch
import warpfold
import warpfold.torch as wt
from torch import Tensor, func, nn
from torch.autograd import forward_ad, functional
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error::warpfold.FallbackWarning")

Use = Callable[[Any, Tensor], object]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory: pytest.TempPathFactory) -> warpfold.Bundle:
    folder = tmp_path_factory.mktemp("bundle")
    names = ["softmax", "log_softmax", "layer_norm", "rms_norm"]
    ops = [*names, *(f"{name}_backward" for name in names)]
    warpfold.export(folder / "b", db=folder / "none.db", ops=ops, targets=["cpu"])
    return warpfold.load(folder / "b")


@pytest.fixture(autouse=True)
def seeded_and_on_one_thread() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)


def twins(model: nn.Module, bundle: warpfold.Bundle) -> tuple[Any, Any]:
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    swapped = copy.deepcopy(model)
    with warnings.catch_warnings(action="ignore"):
        wt.swap(swapped, bundle)
    return swapped, model


def network() -> nn.Module:
    return nn.Sequential(nn.LayerNorm(4), nn.Softmax(-1), nn.RMSNorm(4), nn.LogSoftmax(-1))


def loss(model: Any) -> Callable[[Tensor], Any]:
    return lambda x: model(x).sin().sum()


def dual(model: Any, x: Tensor) -> object:
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))))


def dual_parameters(model: Any, x: Tensor) -> object:
    with forward_ad.dual_level(), torch.no_grad():
        duals = {name: forward_ad.make_dual(p, p.cos()) for name, p in model.named_parameters()}
        return forward_ad.unpack_dual(func.functional_call(model, duals, x)).tangent


def dual_gradient(model: Any, x: Tensor) -> object:
    y = model(x.requires_grad_())
    with forward_ad.dual_level():
        (dx,) = torch.autograd.grad(y, x, forward_ad.make_dual(x.detach(), x.detach().cos()))
        return forward_ad.unpack_dual(dx).tangent


def gradients_by_sample(model: Any, x: Tensor) -> object:
    gradient = func.grad(lambda p, row: func.functional_call(model, p, row).sin().sum())
    return func.vmap(gradient, (None, 0))(dict(model.named_parameters()), x)


def saved(script: Any) -> Any:
    return torch.jit.load(io.BytesIO(script.save_to_buffer()))


class Tagged(Tensor):
    pass


USES: dict[str, Use] = {
    "jvp": lambda m, x: func.jvp(m, (x,), (x.cos(),)),
    "vjp": lambda m, x: func.vjp(m, x)[1](x.cos()),
    "grad": lambda m, x: func.grad(loss(m))(x),
    "jacfwd": lambda m, x: func.jacfwd(m)(x),
    "jacrev": lambda m, x: func.jacrev(m)(x),
    "hessian": lambda m, x: func.hessian(loss(m))(x),
    "vmap": lambda m, x: func.vmap(m, 1)(x.expand(2, 3, 4)),
    "functionalize": lambda m, x: func.functionalize(m)(x),
    "linearize": lambda m, x: func.linearize(m.requires_grad_(False), x)[1](x.cos()),
    "gradients by sample": gradients_by_sample,
    "dual": dual,
    "dual parameters": dual_parameters,
    "dual gradient": dual_gradient,
    "batched gradients": lambda m, x: functional.jacobian(m, x, vectorize=True),
    "checkpoint": lambda m, x: functional.vjp(
        lambda a: checkpoint(m, a, use_reentrant=False), x, x.cos()
    ),
    "subclass": lambda m, x: [type(y := m(x.as_subclass(Tagged))) is Tagged, y],
    "symbolic_trace": lambda m, x: torch.fx.symbolic_trace(m)(x),
    "make_fx": lambda m, x: make_fx(m)(x.cos())(x),
    "jit.trace": lambda m, x: saved(torch.jit.trace(m, x[:1].cos()))(x),
    "jit.script": lambda m, x: saved(torch.jit.script(m))(x),
    "jvp of an export": lambda m, x: func.jvp(torch.export.export(m, (x,)).module(), (x,), (x,)),
    "compiled grad": lambda m, x: torch.compile(
        func.grad(loss(m)), fullgraph=True, backend="aot_eager"
    )(x),
}


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", USES)
def test_a_transform_gives_what_it_gave(bundle: warpfold.Bundle, name: str) -> None:
    x = torch.randn(3, 4)
    ours, theirs = (USES[name](model, x.clone()) for model in twins(network(), bundle))
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("layout", [torch.jagged, torch.strided])
def test_nested_tensors(bundle: warpfold.Bundle, layout: torch.layout) -> None:
    x = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=layout)
    ours, theirs = twins(nn.Sequential(nn.LayerNorm(4), nn.Softmax(-1)), bundle)
    assert_close(ours(x).unbind(), theirs(x).unbind())


def test_a_padded_transformer_with_a_hook(bundle: warpfold.Bundle) -> None:
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    x, padding = torch.randn(2, 3, 4), torch.tensor([[False] * 3, [False, False, True]])
    results = []
    for model in twins(nn.TransformerEncoder(layer, 2).eval(), bundle):
        model.layers[0].norm1.register_forward_hook(lambda *_: None)
        with torch.no_grad():
            results.append(model(x, src_key_padding_mask=padding))
    assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_pytorch_computes_a_type_that_the_bundle_lacks(
    bundle: warpfold.Bundle, dtype: torch.dtype
) -> None:
    x = torch.randn(4, 3, dtype=dtype).T
    ours, theirs = (model.to(dtype) for model in twins(network(), bundle))
    with pytest.warns(warpfold.FallbackWarning, match="PyTorch computes .* `--dtype f"):
        assert_close(ours(x), theirs(x))
        tolerance = 20 * torch.finfo(dtype).eps
        gradients = [functional.vjp(model, x, x)[1] for model in (ours, theirs)]
        assert_close(*gradients, rtol=tolerance, atol=tolerance)


def test_pytorch_computes_what_no_bundle_could(bundle: warpfold.Bundle) -> None:
    ours, theirs = twins(nn.RMSNorm(4, 0.1, elementwise_affine=False), bundle)
    x = torch.randn(3, 4, dtype=torch.complex64)
    assert_close(ours(x), theirs(x))
    ours, theirs = twins(nn.Softmax(-1), bundle)
    with pytest.raises(NotImplementedError, match="Long"):
        ours(torch.ones(3, dtype=torch.int64))


def test_the_onnx_exporter_sees_pytorchs_operators(
    bundle: warpfold.Bundle, monkeypatch: pytest.MonkeyPatch
) -> None:
    model, x = twins(network(), bundle)[0], torch.ones(3, 4)
    for exporting in (False, True):
        monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda given=exporting: given)
        assert ("warpfold::" in str(torch.jit.trace(model, x).inlined_graph)) != exporting
        assert ("ops.warpfold" in torch.export.export(model, (x,)).graph_module.code) != exporting
