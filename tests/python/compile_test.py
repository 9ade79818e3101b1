import functools
import math
import os
import sqlite3
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers
import warpfold
import warpfold.torch as wt
from compiled import STRICT, Spy, assert_same, check
from conftest import DEVICE
from torch import nn, randn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from warpfold._command import run
from warpfold.torch import _kernel_cache
from warpfold.torch._compile.kernel import Kernel
from warpfold.torch._compile.plan import Plan

pytestmark = STRICT
# On a GPU, the host cannot read a position without waiting, so PyTorch writes a cache's entries.
CACHE_WRITES = set() if DEVICE == "cpu" else {"aten.index_copy_.default", "aten.index_put_.default"}

LLAMA = transformers.LlamaConfig(
    vocab_size=100,
    hidden_size=96,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=6,
    num_key_value_heads=2,
)
GPT2 = transformers.GPT2Config(vocab_size=100, n_embd=64, n_layer=1, n_head=4, eos_token_id=None)


def norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def generate(model, spy=None, **how):
    forward = model.forward
    if spy:
        compiled = torch.compile(forward, backend=spy)
        model.forward = functools.wraps(forward)(lambda **inputs: compiled(**inputs))
    how |= {"min_new_tokens": 12, "max_new_tokens": 12, "do_sample": False, "output_logits": True}
    how |= {"return_dict_in_generate": True, "disable_compile": True}
    result = model.generate(torch.tensor([[5, 6, 7]]), **how)
    model.forward = forward
    return torch.stack(result.logits)


@pytest.mark.parametrize(("config", "cache"), [(LLAMA, "static"), (GPT2, "dynamic")])
def test_a_decoding_step_is_one_native_call(config, cache):
    model, spy = transformers.AutoModelForCausalLM.from_config(config).eval(), Spy()
    assert_close(generate(model, spy, cache_implementation=cache), generate(model))
    spy.graphs = spy.graphs[-1:]
    assert set(spy.kept) <= CACHE_WRITES
    (plan,) = spy.plans
    assert 1 <= len(plan.runs) <= 1 + len(spy.kept)


def test_generate_compiles_its_decoding_steps_with_the_back_end_that_it_is_given(monkeypatch):
    plans, make = [], Plan.__init__
    monkeypatch.setattr(Plan, "__init__", lambda *args: (make(*args), plans.append(args[0]))[0])
    model = transformers.AutoModelForCausalLM.from_config(LLAMA).eval()
    config = transformers.CompileConfig(backend="warpfold")
    config._compile_all_devices = True  # Otherwise it compiles only on a GPU.
    how = {"max_new_tokens": 6, "do_sample": False, "cache_implementation": "static"}
    prompt = torch.tensor([[5, 6, 7]])
    got = model.generate(prompt, compile_config=config, **how)
    assert_close(got, model.generate(prompt, disable_compile=True, **how))
    assert [bool(plan.runs) for plan in plans] == [True]


def test_a_norm_is_one_kernel_with_one_stage():
    (kernel,) = check(norm, (randn(5, 7, 40), randn(40))).kernels
    assert [region.shape for region in kernel.regions()] == [(35, 40), (40,), (35, 40)]


def test_a_linear_layer_takes_its_epilogue_but_not_the_norm_after_it():
    def block(x, w, b, g):
        return norm(F.gelu(F.linear(x, w, b)) + x, g)

    spy = check(block, (randn(2, 32), randn(32, 32) / 6, randn(32), randn(32)))
    assert [("erf" in k.source, "rsqrt" in k.source) for k in spy.kernels] == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("level", "has_bf16_dot", "dtype", "most_rows"),
    [
        ("AVX2", False, torch.float32, 256),
        ("AVX512", False, torch.bfloat16, 32),
        ("AVX512", True, torch.float32, 32),
        ("AVX512", True, torch.bfloat16, 16),
    ],
)
def test_a_product_stays_with_pytorch_where_the_processor_makes_that_faster(
    monkeypatch, level, has_bf16_dot, dtype, most_rows
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: level)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16_dot)
    for rows in (most_rows, most_rows + 1):
        with FakeTensorMode():
            x, w = (randn(n, 64, dtype=dtype, device="cpu") for n in (rows, 64))
            module = make_fx(lambda x, w: x @ w.T, tracing_mode="fake")(x, w)
        plan = Plan(module, torch.device("cpu"), {}, {}, {})
        assert any(isinstance(step, Kernel) for step in plan.steps) == (rows == most_rows)


def test_half_precision_is_rounded_after_each_operator():
    def chain(a, b):
        return (a + b) - a, (a * b).float() + 1, a == 0.1

    a, b = torch.tensor([256.0, 0.1, 3.0]), torch.tensor([0.5, 7.3, 1.01])
    for dtype in (torch.bfloat16, torch.float16):
        assert check(chain, (a.to(dtype), b.to(dtype)), rtol=0, atol=0).kept == []


def test_types_are_promoted_and_integers_wrap():
    def mixed(i, u, h, d):
        return i * i, (i * i).float(), i / 2, u + i, u + u, h + d, h * i, d * 0.1, i > 2.5, i.sum()

    i = torch.tensor([2**31 - 1, 70000, -3], dtype=torch.int32)
    u = torch.tensor([200, 1, 0], dtype=torch.uint8)
    inputs = i, u, randn(3).bfloat16(), torch.tensor(1 / 3, dtype=torch.float64)
    assert check(mixed, inputs, rtol=0, atol=0).kept == ["aten.add.Tensor"]


def test_outputs_alias_and_are_laid_out_as_in_eager():
    def views(x):
        y = x.sin()
        return y, y.transpose(1, 2)[1:], x.clone(), x[0]

    x = randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    y, part, clone, row = got = torch.compile(views, backend="warpfold")(x)
    assert_same(got, views(x))
    assert part.untyped_storage().data_ptr() == y.data_ptr()
    assert row.data_ptr() == x.data_ptr() != clone.data_ptr()


def test_inputs_are_read_before_they_are_overwritten():
    def swap(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        b[1:] += b[:-1].clone()
        return old * 2

    check(swap, (randn(9), randn(9)))


def by_index(cache, at, x):
    return cache.index_copy_(1, at, x * 2).sum(1)


def by_subscript(cache, at, x):
    cache[:, at] = x * 2
    return cache.sum(1)


def by_slice(cache, at, x):
    cache[:, 2:3] = x * 2
    return cache.sum(1)


@pytest.mark.parametrize("write", [by_index, by_subscript, by_slice])
def test_a_cache_is_written_in_place(write):
    positions = [3, 0, -1] if write is by_subscript else [3, 0]
    spy = check(write, *((randn(2, 5, 4), torch.tensor([at]), randn(2, 1, 4)) for at in positions))
    shapes = [kernel.regions()[-1].shape for kernel in spy.kernels]
    assert [math.prod(shape) for shape in shapes] == [8, 8]
    assert DEVICE != "cpu" or shapes == [(2, 4), (2, 4)]
    assert set(spy.kept) <= CACHE_WRITES


def test_several_positions_are_written_by_pytorch_in_place():
    spy = check(by_index, (randn(2, 5, 4), torch.tensor([4, 1]), randn(2, 2, 4)))
    assert spy.kept == ["aten.index_copy_.default"]


def test_a_cache_whose_old_values_are_needed_is_not_written_early():
    def read_both(cache, at, x):
        old = cache.sin()
        return cache.index_copy_(1, at, x).cos() + old

    def return_copy(cache, at, x):
        changed = cache.index_copy(1, at, x)
        cache.copy_(changed)
        return changed[0]

    check(read_both, (randn(2, 5, 4), torch.tensor([1]), randn(2, 1, 4)))
    cache = randn(2, 5, 4)
    got = torch.compile(return_copy, backend="warpfold")(cache, torch.tensor([1]), randn(2, 1, 4))
    assert got.data_ptr() != cache.data_ptr()


@pytest.mark.skipif(DEVICE != "cpu", reason="PyTorch's assertion would end the GPU's context")
@pytest.mark.parametrize("at", [5, -1])
def test_a_position_out_of_range_is_an_index_error(at):
    cache, at = torch.zeros(2, 5, 4), torch.tensor([at])
    with pytest.raises(IndexError, match="out of bounds"):
        torch.compile(by_index, backend="warpfold")(cache, at, randn(2, 1, 4))
    assert not cache.any()
    with pytest.raises(IndexError, match="out of range"):
        torch.compile(lambda i, w: F.embedding(i, w) + 1, backend="warpfold")(at, randn(5, 4))


def test_a_misaligned_input_is_copied_once_and_then_read_where_it_is():
    def scale(x):
        return x.mul_(2).sum()

    spy, memory = Spy(), torch.ones(1025)
    compiled = torch.compile(scale, backend=spy)
    totals = [compiled(x).item() for x in (torch.ones(1024), memory[1:], memory[1:])]
    assert totals == [2048, 2048, 4096]
    assert memory[:2].tolist() == [1, 4]
    assert not any(run.has_copied_input for run in spy.plans[-1].runs)


def test_dynamic_sizes_share_their_kernels(monkeypatch):
    def tail(x, w):
        y = norm(x, w).transpose(0, 1).softmax(-2)
        return y[-1] / x.shape[1], torch.cat([x, x[:, :1] + 1], 1)

    compiled = torch.compile(tail, backend="warpfold", dynamic=True)
    w = randn(24)
    for number, length in enumerate([100, 101, 117, 140, 165]):
        x = randn(3, length, 24)
        assert_same(compiled(x, w), tail(x, w))
        if number == 2:
            monkeypatch.setattr(_kernel_cache, "ask_compiler", None)


def test_sizes_that_were_equal_may_come_to_differ():
    def join(a, b):
        return torch.cat([a.sin(), b]).softmax(0) * a.shape[0] + b.shape[0]

    shapes = [(5, 4), (7, 7), (6, 9)]
    with torch.fx.experimental._config.patch(use_duck_shape=False):
        spy = check(join, *((randn(a), randn(b)) for a, b in shapes[1:] + shapes[:1]), dynamic=True)
    assert (len(spy.graphs), len(spy.plans)) == (1, 2)


def test_interleaved_inputs_can_be_written():
    def shift(a, b):
        a.copy_(b)
        return b + 1

    both = randn(4, 6)
    wanted = both[:, 3:].repeat(1, 2)
    assert_close(torch.compile(shift, backend="warpfold")(*both.chunk(2, 1)), wanted[:, 3:] + 1)
    assert_close(both, wanted)


def test_gradients_that_are_only_marked_as_zero_or_negated():
    def inner(x):
        return x.sin().sgn() * x + x.sgn()

    x = randn(1, requires_grad=True)
    compiled = torch.compile(inner, backend="warpfold")
    for dy in (torch._efficientzerotensor(1), torch._neg_view(torch.ones(1))):
        assert_close(*(torch.autograd.grad(f(x), x, dy) for f in (compiled, inner)))


def test_inference_mode_is_compiled_too():
    layer = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Softmax(-1))
    with torch.inference_mode():
        assert check(lambda x: layer(x), (randn(2, 3, 8),)).kept == []


def test_a_file_that_is_no_log_leaves_the_default_schedules():
    Path("warpfold.db").write_text("something else, and long enough to have a header " * 9)
    with pytest.warns(warpfold.FallbackWarning, match="default schedules"):
        assert check(norm, (randn(3, 16), randn(16))).kernels


@pytest.mark.parametrize(
    "how",
    [(3, 2, 1), (2,), (3, 1, 1), ((2, 3), (1, 2), (1, 0), (2, 1)), (3, 2, 0, 1, True), (4, 3, 2)],
)
def test_max_pooling_is_generated_for_inference(how):
    def pools(x, y):
        return F.max_pool2d(x.relu() - 1, *how) * 2, F.max_pool2d(y, *how)

    x = randn(2, 3, 12, 19)
    x[0, 1, 0, 0] = x[1, 2, 5, 18] = torch.nan
    y = x.bfloat16().contiguous(memory_format=torch.channels_last)
    assert not check(pools, (x, y), rtol=0, atol=0).kept


def test_padding_to_a_multiple_follows_a_dynamic_length():
    def aligned(x):
        padded = F.pad(x.sin(), (0, -x.shape[1] % 8), value=-torch.inf)
        return padded, padded[:, : x.shape[1]].softmax(1), F.pad(x, (0, 0, 2, 1))

    spy = check(aligned, *((randn(3, n),) for n in (13, 14, 16, 17, 40)), dynamic=True)
    assert "aten.constant_pad_nd.default" not in spy.kept


def test_what_has_no_formula_stays_with_pytorch():
    def odd(x, z):
        y = (x * 2).sort().values + torch.fft.fft(z).real
        torch._dynamo.graph_break()
        return y[y > 0].sum() + x[:0].sum(), (z * 2).conj(), x.to(torch.int8), F.dropout(x, 1.0)

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        spy = check(odd, (randn(4, 6), randn(6, dtype=torch.complex64)))
    assert len(spy.graphs) == 2
    assert spy.kernels
    assert "aten.sort.default" in spy.kept


def test_the_unused_lanes_of_a_quotient_stay_out_of_its_sum():
    assert check(lambda a, b: (a / b).sum(1), (randn(5, 5), torch.arange(1.0, 6))).kept == []


def test_a_long_chain_is_cut_into_kernels():
    def chain(x, *others):
        for other in others:
            x = (x[1:] * 0.5 + x[:-1] * other).tanh()
        return x

    assert len(check(chain, (randn(100), *randn(70).unbind())).kernels) > 1


@pytest.mark.parametrize("autocast", [False, True])
def test_a_training_step_matches_eager(autocast):
    layer = nn.TransformerEncoderLayer(32, 4, 48, dropout=0.2, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 32), layer, nn.BatchNorm1d(5), nn.Linear(32, 20))
    tokens, spy, results = torch.randint(20, (3, 5)), Spy(), []
    for forward in (torch.compile(model, backend=spy), model):
        torch.manual_seed(1)
        model[2].reset_running_stats()
        with torch.autocast("cpu", enabled=autocast):
            loss = F.cross_entropy(forward(tokens).flatten(0, 1), tokens.flatten())
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        results.append((loss, gradients, [each.clone() for each in model.buffers()]))
    assert_close(*results, **({"rtol": 0.03, "atol": 0.01} if autocast else {}))
    assert all(graph.plans[0].runs for graph in spy.graphs)


def test_threads_can_share_a_compiled_function():
    compiled, w = torch.compile(lambda x, w: norm(x, w) @ x.T, backend="warpfold"), randn(64)
    inputs = [randn(20, 64) for _ in range(200)]
    wanted = [compiled(x, w) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(compiled, inputs, [w] * 200)), wanted, rtol=0, atol=0)


def test_a_kernel_that_fails_is_left_to_pytorch(monkeypatch):
    ask = _kernel_cache.ask_compiler

    def without_erf(action, problems):
        broken = [p | {"source": p["source"].replace("erf", "nonesuch")} for p in problems]
        return ask(action=action, problems=broken)

    monkeypatch.setattr(_kernel_cache, "ask_compiler", without_erf)
    with pytest.warns(warpfold.FallbackWarning, match="unknown function 'nonesuch'"):
        spy = check(lambda x: (x.erf(), x.cos()), (randn(13, 11),))
    assert (spy.kept, len(spy.kernels)) == (["aten.erf.default"], 1)


def test_a_model_runs_with_no_compiler(monkeypatch):
    monkeypatch.setattr("warpfold.torch._problems.COMMAND", Path("/nonexistent"))
    with pytest.warns(warpfold.FallbackWarning, match="could not compile"):
        check(norm, (randn(3, 19), randn(19)))


def test_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    check(norm, (randn(3, 21), randn(21)))
    (file,) = (tmp_path / "warpfold").iterdir()
    file.write_bytes(b"damaged")
    _kernel_cache._open.cache_clear()
    assert check(norm, (randn(3, 21), randn(21))).kernels
    assert file.read_bytes().startswith(b"SQLite")


LATER_PROCESS = """
import sys, torch, warnings
options = {"bundle": sys.argv[1]} if sys.argv[1:] else {}
compiled = torch.compile(lambda x: x.sin().softmax(1), backend="warpfold", options=options)
import warpfold
warnings.simplefilter("error", warpfold.FallbackWarning)
warpfold.torch._kernel_cache.ask_compiler = None
x = torch.randn(4, 23)
torch.testing.assert_close(compiled(x), x.sin().softmax(1))
"""


def test_a_later_process_needs_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(_kernel_cache, "_used", {})
    with pytest.raises(warpfold.InputError, match="no kernel to export"):
        wt.export("model.bundle")
    check(lambda x: x.sin().softmax(1), (randn(4, 23),))
    assert wt.export("model.bundle") == 1
    subprocess.run([sys.executable, "-c", LATER_PROCESS], check=True)
    empty = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "empty")}
    subprocess.run([sys.executable, "-c", LATER_PROCESS, "model.bundle"], check=True, env=empty)
    assert not (tmp_path / "empty").exists()


def test_tuning_fills_the_log_that_later_calls_use():
    def layer(i, table, w):
        return F.embedding(i, table).softmax(-1) @ w + torch.arange(16)

    inputs, lines = (torch.tensor([3, 1]), randn(9, 64), randn(64, 16)), []
    options = {"seconds": 2, "db": "model.db", "progress": lines.append}
    assert_close(torch.compile(layer, backend="warpfold", options=options)(*inputs), layer(*inputs))
    assert lines
    with sqlite3.connect("model.db") as log:
        assert log.execute("SELECT count(*) FROM tasks").fetchone() == (2,)
    for db, tuned in (("model.db", True), ("none.db", False)):
        explanation = wt.explain(layer, *inputs, options={"db": db})
        assert [each.tuned for each in explanation.generated] == [tuned] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"second": 5}, "unknown option 'second'"),
        ({"seconds": "5"}, "must be a number above 0"),
        ({"bundle": "none.bundle"}, "none.bundle"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(Exception, match=cause):
        torch.compile(norm, backend="warpfold", options=options)(randn(2, 4), randn(4))


def test_explain_shows_formulas_fallbacks_and_calls():
    def model(x, weight):
        return norm(norm(x, weight).cumsum(1), weight)

    explanation = wt.explain(model, randn(4, 16), weight=randn(16))
    (generated,), (kept,) = explanation.generated, explanation.kept
    assert (explanation.graphs, explanation.native_calls, generated.calls) == (1, 2, 2)
    assert (kept.name, kept.reason) == ("aten.cumsum.default", "warpfold has no formula for it")
    assert tomllib.loads(generated.source)["compute"] == [
        "t0[i] = mean(j: pow(x0[i, j], 2.0))",
        "y0[i, j] = x0[i, j] * rsqrt(t0[i] + 1e-06) * x1[j]",
    ]
    workload = explanation.save_workload("kernels")
    assert len(warpfold.tune(workload=workload, target="cpu", dry_run=True).problems) == 1
    assert all(part in str(explanation) for part in ("aten.cumsum", "x0 f32[4, 16]", "rsqrt(t0[i]"))


def test_a_gpu_graph_gets_operators_that_the_emulator_accepts(tmp_path):
    def step(x, weight, w, keys, large):
        q = (norm(x, weight) @ w).view(1, 4, 1, 16)
        y = torch.ops.aten._scaled_dot_product_efficient_attention(q, keys, keys, None, False)
        return y[0], large @ large

    shapes = [(1, 64), (64,), (64, 64), (1, 4, 9, 16), (64, 64)]
    with FakeTensorMode():
        module = make_fx(step, tracing_mode="fake")(*(randn(s, device="cuda") for s in shapes))
    module.graph.eliminate_dead_code()
    plan = Plan(module, torch.device("cuda", 0), {}, {}, {})
    kernels = [step for step in plan.steps if isinstance(step, Kernel)]
    assert [k.name.split("_")[0] for k in kernels] == ["pow", "mm", "attention"]
    assert [s.node.target for s in plan.steps if getattr(s, "reason", "")] == [
        torch.ops.aten.mm.default
    ]
    for kernel in kernels:
        (tmp_path / "op.toml").write_text(kernel.source)
        flags = ["--emulate", "--target=nvptx:sm_90", "--sample=1"]
        for name, region in kernel.tensors.items():
            dtype, shape, strides, _ = region.layout()
            shape, strides = (",".join(map(str, each)) for each in (shape, strides))
            flags.append(f"--layout={name}={dtype}:{shape}:{strides}")
        assert run(["check", "op.toml", *flags])["failures"] == []
