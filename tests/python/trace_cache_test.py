"""A trace from AOTAutograd's cache gives what a new one would."""

import pytest
import torch
import warpfold.torch as wt
from compiled import STRICT, check
from torch import randn
from torch._dynamo.utils import counters
from warpfold.torch._compile import trace_cache

pytestmark = STRICT


@pytest.fixture(autouse=True)
def small_graphs_too(monkeypatch):
    monkeypatch.setattr(trace_cache, "LEAST_NODES", 0)


def is_loaded(function, *inputs, **keywords):
    """Checks the function as a new process would, and tells whether its trace was loaded."""
    torch.compiler.reset()
    counters.clear()
    assert check(function, inputs, **keywords).kernels
    return counters["aot_autograd"]["autograd_cache_hit"] > 0


def step(cache, at, x):
    cache.index_copy_(0, at, x.t().sin()[1:2] * torch.tensor([1.0, 2.0, 3.0]))
    y = cache.softmax(1)
    return y, y[1:].t(), x.t(), x.cumsum(0)


def test_a_loaded_trace_keeps_writes_views_and_constants():
    for loaded in (False, True):
        assert is_loaded(step, randn(5, 3), torch.tensor([2]), randn(3, 4)) == loaded


def test_another_constant_layout_or_type_is_traced_again():
    assert not is_loaded(lambda x: x.sin() * 2, randn(4, 4))
    assert not is_loaded(lambda x: x.sin() * 3, randn(4, 4))
    assert not is_loaded(lambda x: x.sin() * 2, randn(4, 4).t())
    assert not is_loaded(lambda x: x.sin() * 2, randn(4, 4).double())
    assert is_loaded(lambda x: x.sin() * 2, randn(4, 4))


def test_pytorchs_global_state_is_part_of_the_key():
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype):
            assert not is_loaded(lambda x: x @ x, torch.ones(4, 4))
    x = torch.arange(4)
    assert not is_loaded(torch.sin, x)
    torch.set_default_dtype(torch.float64)
    try:
        assert not is_loaded(torch.sin, x)
    finally:
        torch.set_default_dtype(torch.float32)


def test_inputs_that_come_to_overlap_are_not_taken_as_apart():
    def add(a, b):
        return a.mul_(2) + b

    assert not is_loaded(add, randn(4), randn(4))
    torch.compiler.reset()
    x = torch.ones(8)
    y = torch.compile(add, backend="warpfold")(x[:4], x[:4].view(4))
    assert y.tolist() == [4, 4, 4, 4]


def test_an_operator_file_that_changed_is_traced_again():
    text = "name = 'scaled'\ninputs = ['x[n]']\noutputs = ['y[n]']\ncompute = ['y[n] = x[n] * {}']"
    for factor, loaded in ((2, False), (3, False), (2, True)):
        scaled = wt.operator(text.format(factor))
        assert is_loaded(lambda x, op=scaled: op(x) + 1, randn(4)) == loaded


def test_gradients_and_dynamic_sizes_are_always_traced():
    def enables_gradients(x):
        with torch.enable_grad():
            return x.sin() * 2

    for _ in range(2):
        assert not is_loaded(lambda x: x.sin() * 2, randn(4), dynamic=True)
        assert not is_loaded(lambda x: x.sin() * 2, randn(4, requires_grad=True))
        with torch.no_grad():
            assert not is_loaded(enables_gradients, randn(4, requires_grad=True))


def test_a_damaged_entry_is_traced_again(tmp_path):
    assert not is_loaded(torch.sin, randn(4))
    (entry,) = tmp_path.glob("traces/aotautograd/*/*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert not is_loaded(torch.sin, randn(4))
