import json
import re
import runpy
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.nn.functional as F
import transformers
import warpfold
import warpfold.torch as wt
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from warpfold.torch import _record

ROOT = Path(__file__).parents[2]
SCRIPT = Path(sys.executable).with_name("warpfold")


@pytest.fixture(autouse=True)
def seeded_and_on_one_thread() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)


def found(workload: warpfold.Workload) -> list[str]:
    def spell(op: str, shape: str, dtype: str, count: int, **more: Any) -> str:
        return " ".join([op, shape, dtype, *map(str, more.values()), f"x{count}"])

    return [spell(**entry) for entry in tomllib.loads(str(workload))["workloads"]]


def reasons(workload: warpfold.Workload) -> dict[str, str]:
    return {each.what: each.why for each in workload.left_out}


W, LABEL = torch.ones(5), torch.zeros(2, 5, dtype=torch.int64)
CALLS: list[tuple[Callable[[Tensor], Any], str]] = [
    (lambda x: x.softmax(1), "softmax 2x4x5 f32 [1]"),
    (lambda x: F.log_softmax(x, -1, dtype=torch.float64), "log_softmax 2x4x5 f64"),
    (lambda x: F.layer_norm(x, [5], W, W, 0.1), "layer_norm 2x4x5 f32 {'eps': 0.1}"),
    (lambda x: F.layer_norm(x, [4, 5]), "layer_norm 2x4x5 f32 [1, 2] {'eps': 1e-05} weight,bias"),
    (lambda x: F.rms_norm(x.half(), [5], W.half(), 0.1), "rms_norm 2x4x5 f16 {'eps': 0.1}"),
    (lambda x: F.group_norm(x, 2), "group_norm 2x4x5 f32 {'g': 2} {'eps': 1e-05} weight,bias"),
    (lambda x: F.cross_entropy(x[0].T, LABEL[0]), "cross_entropy 5x4 f32 {'ignore_index': -100}"),
    (lambda x: F.adaptive_avg_pool2d(x, 1), "mean 2x4x5 f32 [1, 2]"),
    (lambda x: (x > 0).sum(), "sum 2x4x5 bool,y=i64 [0, 1, 2]"),
    (lambda x: x.amax((0, -1)), "max 2x4x5 f32 [0, 2]"),
    (lambda x: x.argmin(0), "argmin 2x4x5 f32 [0]"),
    (lambda x: x.logsumexp(-1), "logsumexp 2x4x5 f32"),
    (lambda x: x.var(-1, unbiased=False), "variance 2x4x5 f32"),
    (lambda x: F.normalize(x, dim=-1), "l2_norm 2x4x5 f32"),
    (
        lambda x: (x - x.mean(-1, True)) / (x.var(-1, False, True) + 0.1).sqrt() * W + W,
        "layer_norm 2x4x5 f32 {'eps': 0.1}",
    ),
    (
        lambda x: x.mul_(x.square().mean(-1, True).add_(0.1).rsqrt_()),
        "rms_norm 2x4x5 f32 {'eps': 0.1} weight",
    ),
    (lambda x: x * x.square().mean(-1, True).add(0.1, alpha=2).rsqrt(), "mean 2x4x5 f32"),
    (lambda x: x * x.square().mean(-1, True).relu_().rsqrt(), "mean 2x4x5 f32"),
    (lambda x: x.square().mean(-1, True).rsqrt() * x.exp_(), "mean 2x4x5 f32"),
    (lambda x: F.linear(x, torch.ones(3, 5), W[:3]), "linear 8x5 f32 {'n': 3}"),
    (lambda x: x @ torch.ones(5, 3), "linear 8x5 f32 {'n': 3} {'weight': 'f32:3x5:1,3'} bias"),
    (lambda x: F.gelu(x), "gelu 2x4x5 f32"),
    (lambda x: F.gelu(x, approximate="tanh"), "gelu_tanh 2x4x5 f32"),
    (lambda x: transformers.activations.NewGELUActivation()(x), "gelu_tanh 2x4x5 f32"),
    (lambda x: F.silu(x[0]) * x[1], "swiglu 4x5 f32"),
    (lambda x: x.cumsum(1), "cumsum 2x4x5 f32 [1]"),
    (lambda x: x.mT.contiguous(), "transpose 2x4x5 f32"),
    (lambda x: x.permute(2, 0, 1).contiguous(), "transpose 8x5 f32"),
    (lambda x: F.batch_norm(x, W[:4], W[:4]), "batch_norm 2x4x5 f32 {'eps': 1e-05} weight,bias"),
    (
        lambda x: F.batch_norm(x, None, None, W[:4], W[:4], training=True),
        "batch_norm_training 2x4x5 f32 {'eps': 1e-05}",
    ),
    (
        lambda x: F.scaled_dot_product_attention(
            x[:, :, None], *torch.ones(2, 2, 2, 7, 5), enable_gqa=True
        ),
        "decode_attention 2x4x5 f32 {'h': 2, 't': 7} mask",
    ),
]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(("call", "problem"), CALLS)
def test_a_call(mode: Any, call: Callable[[Tensor], Any], problem: str) -> None:
    with mode():
        x = torch.randn(2, 4, 5)
        expected = call(x.clone())
        with wt.record() as workload:
            y = call(x)
    assert torch.equal(y, expected)
    assert found(workload) == [f"{problem} x1"]


def test_what_is_left_out_has_its_reason() -> None:
    x = torch.randn(4, 5)
    with wt.record() as workload:
        x.var(-1), x.norm(3), x.T @ x, torch.max(x, x), x.to_sparse().sum(), x.short().amin()
        F.nll_loss(x, LABEL[0, :4]), x[0, 0].softmax(0)
    assert not workload.entries
    why = reasons(workload)
    assert "n - 1" in why["aten.var"] and "order" in why["aten.linalg_vector_norm"]
    assert "is transposed" in why["aten.mm"] and "int16" in why["aten.amin"]
    assert "no log-softmax" in why["aten.nll_loss_forward"] and "scalar" in why["aten._softmax"]
    with pytest.raises(warpfold.Error, match="has no problem"):
        workload.save("never.toml")


def test_only_sizes_that_vary_at_one_place_become_ranges(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_record, "NODES_WORTH_FREEING", 0)
    model = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 6), nn.LayerNorm(6), nn.LayerNorm(6))
    inputs = [torch.randn(shape) for shape in [(2, 9, 4), (5, 1, 4), (3, 2, 4)]]
    with wt.record() as ranged, wt.record(ranges=False) as exact:
        for x in inputs:
            model(x)
    assert [(e.shape, e.count) for e in ranged.entries] == [
        ((range(5, 19), 4), 3),
        ((range(5, 19), 4), 3),
        ((range(5, 19), 6), 6),
    ]
    assert [e.shape for e in exact.entries[::3]] == [x.shape for x in inputs]


def test_training_records_the_gradients_too() -> None:
    model = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 6, False), nn.LayerNorm(6), nn.Softmax(-1))
    with wt.record() as workload:
        for rows in (2, 7):
            model(torch.randn(rows, 4)).backward(torch.ones(rows, 6))
    assert [each for each in found(workload) if "backward" in each] == [
        "softmax_backward 2..7x6 f32 x2",
        "layer_norm_backward 2..7x6 f32 x2",
        "layer_norm_backward 2..7x4 f32 x2",
    ]


def decoder(family: str, attention: str) -> Any:
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2, "head_dim": 8}
    sizes |= {"num_key_value_heads": 2, "num_hidden_layers": 2, "vocab_size": 11}
    config = transformers.AutoConfig.for_model(family, **sizes)
    kind: Any = transformers.AutoModelForCausalLM
    return kind.from_config(config, attn_implementation=attention).bfloat16()


@pytest.mark.parametrize(("family", "dtype"), [("llama", "bf16"), ("gemma", "bf16,weight=f32")])
def test_a_decoders_spelled_out_norms_around_fused_attention(family: str, dtype: str) -> None:
    model = decoder(family, "sdpa")
    with wt.record() as workload, torch.inference_mode():
        model(LABEL)
    assert f"rms_norm 2x5x16 {dtype} {{'eps': 1e-06}} x5" in found(workload)
    assert not {"softmax", "mean"} & {entry.op for entry in workload.entries}
    assert [each.count for each in workload.left_out if "fused" in each.why] == [2]


def test_decoding_gives_attention_a_range_of_lengths() -> None:
    model = decoder("llama", "sdpa")
    with torch.inference_mode():
        cache = model(LABEL).past_key_values
        with wt.record() as workload:
            for _ in range(3):
                model(LABEL[:, :1], past_key_values=cache)
    assert {
        "decode_attention 2x2x8 bf16 {'h': 2, 't': '6..8'} mask x6",
        "rope 2x2x1x8 bf16 x12",
        "swiglu 2x1x8 bf16 x6",
    } <= set(found(workload))


def test_a_decoder_in_training_gives_a_workload_that_tunes(tmp_path: Path) -> None:
    model = decoder("llama", "eager")
    with wt.record() as workload:
        model(LABEL, labels=LABEL).loss.backward()
    counts = {entry.op: entry.count for entry in workload.entries}
    assert [counts[op] for op in ("rms_norm", "softmax_backward", "cross_entropy")] == [5, 2, 1]
    workload.save(tmp_path / "w.toml")
    tuned = warpfold.tune(
        workload=tmp_path / "w.toml", db=tmp_path / "db", target="cpu", cache="warm", trials=1
    )
    assert (len(tuned.problems), tuned.failed) == (len(workload.entries), 0)


def test_a_norm_that_a_checkpoint_runs_again_counts_again() -> None:
    norm = decoder("llama", "eager").model.norm
    with wt.record() as workload:
        x = torch.ones(3, 16, dtype=torch.bfloat16, requires_grad=True)
        checkpoint(lambda x: norm(x).sin(), x, use_reentrant=False).sum().backward()
    assert [entry.count for entry in workload.entries if entry.op == "rms_norm"] == [2]


def test_a_swapped_model_records_as_it_did(tmp_path: Path) -> None:
    ops = ["layer_norm", "rms_norm", "softmax", "sddmm"]
    warpfold.export(tmp_path / "b", db=tmp_path / "none.db", ops=ops, targets=["cpu"])
    model: Any = nn.Sequential(nn.LayerNorm([3, 4]), nn.RMSNorm(4, 0.1), nn.Softmax(0))
    with wt.record() as before, torch.no_grad():
        model(torch.ones(2, 3, 4))
    wt.swap(model, warpfold.load(tmp_path / "b"))
    with wt.record() as after, torch.no_grad():
        model(torch.ones(2, 3, 4))
    assert found(after) == found(before) and len(after.entries) == 3

    row, u = LABEL[0].int(), torch.ones(3, 2, 4)
    with wt.record() as graph:
        wt.sddmm(row, row, u, u[:1], bundle=model[0].warpfold_bundle)
    assert found(graph) == ["sddmm 5 f32,row=i32,col=i32 {'i': 3, 'j': 1, 'h': 2, 'k': 4} x1"]


def test_the_built_in_workloads_are_what_their_models_run(tmp_path: Path) -> None:
    runpy.run_path(str(ROOT / "examples" / "record_workloads.py"))["main"](tmp_path)
    for name in ("llama.toml", "bert.toml", "resnet18.toml"):
        assert (tmp_path / name).read_text() == (ROOT / "configs" / "workloads" / name).read_text()


@pytest.mark.parametrize("name", ["llama", "bert", "resnet18", "gat"])
@pytest.mark.parametrize("target", ["cpu", "rocm:gfx942"])
def test_each_problem_of_a_built_in_workload_has_a_space(name: str, target: str) -> None:
    text = (ROOT / "configs" / "workloads" / f"{name}.toml").read_text()
    for entry in tomllib.loads(text)["workloads"]:
        flags = [f"--dims={index}={size}" for index, size in entry.get("dims", {}).items()]
        flags = [re.sub(r"\d+\.\.", "", flag) for flag in flags]
        flags += [f"--axis={','.join(map(str, entry['axis']))}"] if "axis" in entry else []
        flags += ["--shape", re.sub(r"\d+\.\.", "", entry["shape"])] if "shape" in entry else []
        flags += ["--dtype", entry.get("dtype", "f32"), "--target", target, "--json"]
        assert json.loads(subprocess.check_output([SCRIPT, "space", entry["op"], *flags]))["size"]
