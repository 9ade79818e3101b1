import copy
import gc
import os
import pickle
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import warpfold
from numpy.testing import assert_allclose, assert_array_equal

OPS = ["softmax", "layer_norm", "layer_norm_backward", "sum", "argmax", "group_norm", "sddmm"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory: pytest.TempPathFactory) -> warpfold.Bundle:
    folder = tmp_path_factory.mktemp("bundle")
    warpfold.export(folder / "b", db=folder / "no.db", ops=OPS, dtypes=["bf16"], targets=["cpu"])
    return warpfold.load(folder / "b")


def random(*shape: int) -> Any:
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def softmax(x: Any, axis: Any = -1) -> Any:
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(axis, keepdims=True)


def standardised(x: Any, eps: float) -> Any:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def test_any_layout_is_read_in_place(bundle: warpfold.Bundle) -> None:
    x = random(9, 37)
    frozen = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    for view in (x, x.T, x[::-1, ::-2], x[1:, 1:], x[0], frozen, np.broadcast_to(x[0], (3, 37))):
        y = bundle.softmax(view)
        assert_allclose(y, softmax(view), rtol=1e-5)
        assert type(y) is np.ndarray and y.flags.c_contiguous and y.ctypes.data % 64 == 0
    assert bundle.softmax(x[:0]).shape == (0, 37)


def test_axes(bundle: warpfold.Bundle) -> None:
    x = random(3, 4, 5)
    for axis in (0, 1, -1, (1, 2), (0, 2)):
        assert_allclose(bundle.softmax(x, axis=axis), softmax(x, axis), rtol=1e-5)
    assert_allclose(bundle.sum(x, axis="all"), x.sum(), rtol=1e-5)
    positions = bundle.argmax(x, axis=1)
    assert_array_equal(positions, x.argmax(1), strict=True)


def test_inputs_scalars_and_dims_by_name(bundle: warpfold.Bundle) -> None:
    x, weight, bias = random(4, 6), random(6), random(6) + 1
    unit = standardised(x, 0.5)
    assert_allclose(bundle.layer_norm(x, weight, bias, eps=0.5), unit * weight + bias, atol=1e-5)
    assert_allclose(bundle.layer_norm(bias=bias, weight=None, x=x, eps=0.5), unit + bias, atol=1e-5)
    assert_allclose(bundle["layer_norm"](x), standardised(x, 1e-5), atol=1e-5)

    image = random(2, 6, 5)
    expected = standardised(image.reshape(2, 3, 10), 1e-5).reshape(image.shape)
    assert_allclose(bundle.group_norm(image, dims={"g": 3}), expected, atol=1e-5)


def test_outputs_have_the_datas_type_where_indices_come_first(bundle: warpfold.Bundle) -> None:
    row, col, u, v = np.array([0, 2, 2]), np.array([1, 0, 3]), random(3, 2, 8), random(4, 2, 8)
    assert_allclose(bundle.sddmm(row, col, u, v), (u[row] * v[col]).sum(-1), atol=1e-5, strict=True)


def test_bfloat16(bundle: warpfold.Bundle) -> None:
    x = random(5, 20).astype(ml_dtypes.bfloat16)[:, ::2]
    y = bundle.softmax(x)
    assert y.dtype == x.dtype
    assert_allclose(y.astype(np.float32), softmax(x), rtol=2**-8)


def test_out(bundle: warpfold.Bundle) -> None:
    x, wide = random(4, 6), np.zeros((4, 12), np.float32)
    out = wide[:, ::2]
    assert bundle.softmax(x, out=out) is out
    assert_allclose(out, softmax(x), rtol=1e-5)
    assert not wide[:, 1::2].any()
    bundle.softmax(x, out=x)
    assert_allclose(x, out, rtol=1e-5)


def test_several_outputs_and_scratch(bundle: warpfold.Bundle) -> None:
    x, dy, dbias = random(300, 40), random(300, 40)[::-1].copy(), np.empty(40, np.float32)
    dx, dweight, given = bundle.layer_norm_backward(x, dy, out=(None, None, dbias))
    assert dx.shape == x.shape and given is dbias
    assert_allclose(dweight, (dy * standardised(x, 1e-5)).sum(0), atol=1e-3)
    assert_allclose(dbias, dy.sum(0), atol=1e-3)


X = random(4, 6)
SKEWED = np.frombuffer(bytes(97), np.float32, offset=1)


@pytest.mark.parametrize(
    ("inputs", "keywords", "error", "words"),
    [
        ((), {}, TypeError, r"layer_norm\(x, weight=None, bias=None, \*, eps=1e-05\) -> y: .* x"),
        ((X, None, None, 0.1), {}, TypeError, "too many"),
        ((X,), {"x": X}, TypeError, "x is given twice"),
        ((X,), {"dim": 0}, TypeError, "unknown argument 'dim'"),
        ((X,), {"eps": "small"}, TypeError, "eps must be a number"),
        ((X,), {"axis": None}, TypeError, "'all'"),
        ((X,), {"axis": ()}, TypeError, "'all'"),
        ((X,), {"axis": 0.5}, TypeError, "'all'"),
        ((X,), {"dims": {1: 2}}, TypeError, "dims must be"),
        ((X,), {"out": (X, X)}, TypeError, "for each output"),
        ((X, [1.0] * 6), {}, TypeError, "weight must be an array .* not list"),
        ((X,), {"axis": 2}, warpfold.InputError, "axis"),
        ((X, random(5)), {}, warpfold.InputError, "weight has shape"),
        ((X,), {"out": random(6, 4)}, warpfold.InputError, "y has shape"),
        ((X,), {"out": np.broadcast_to(X + 1, X.shape)}, warpfold.InputError, "y is read-only"),
        ((X[:-1],), {"out": X[1:]}, warpfold.InputError, "overlap"),
        ((X.astype(">f4"),), {}, warpfold.InputError, r"x \(>f4\)"),
        ((X.astype(np.complex64),), {}, warpfold.InputError, r"\bx\b"),
        ((X.astype(np.uint16),), {}, warpfold.InputError, r"\bx\b"),
        ((SKEWED,), {}, warpfold.InputError, "align"),
        ((np.ma.masked_less(X, 0),), {}, warpfold.InputError, "masked"),
        ((X.astype(np.float64),), {}, warpfold.NoKernelError, "f64"),
    ],
)
def test_bad_calls(
    bundle: warpfold.Bundle, inputs: Any, keywords: Any, error: type[Exception], words: str
) -> None:
    with pytest.raises(error, match=words):
        bundle.layer_norm(*inputs, **keywords)
    assert_array_equal(X, random(4, 6))


def test_bad_files(tmp_path: Path) -> None:
    (tmp_path / "text").write_text("no bundle")
    for name in ("missing", "text", os.fsdecode(b"caf\xe9")):
        with pytest.raises(warpfold.InputError, match=name[:3]):
            warpfold.load(tmp_path / name)


def test_a_bundle_lists_its_operators(bundle: warpfold.Bundle) -> None:
    assert list(bundle) == sorted(OPS) and "max" not in bundle and not hasattr(bundle, "max")
    with pytest.raises(warpfold.NoKernelError, match="no operator 'max', only argmax"):
        bundle["max"]
    assert copy.deepcopy(bundle) is bundle
    assert list(pickle.loads(pickle.dumps(bundle))) == list(bundle)
    choice = bundle.softmax.lookup(X)
    assert (choice.match, choice.time_us, choice.tuned_problem) == ("default", None, None)
    assert isinstance(choice.config["vector"], int)


def test_an_operator_keeps_no_array(bundle: warpfold.Bundle) -> None:
    operator, x = bundle.softmax, random(2, 3)
    y = operator(x)
    with pytest.raises(warpfold.InputError):
        operator(x, out=y, axis=5)
    references = [weakref.ref(each) for each in (x, y, y.base)]
    del x, y
    gc.collect()
    assert [each() for each in references] == [None] * 3
    assert_allclose(operator(X), softmax(X), rtol=1e-5)


def test_a_replaced_bundle_stays_open_for_queued_kernels(tmp_path: Path) -> None:
    path = tmp_path / "b"
    warpfold.export(path, db=tmp_path / "no.db", ops=["sum"], targets=["cpu"])
    first = weakref.ref(warpfold.load(path))
    Path(shutil.copy(path, tmp_path / "copy")).replace(path)
    second = warpfold.load(path)
    gc.collect()
    assert first() not in (None, second)


def test_threads_share_a_bundle(bundle: warpfold.Bundle) -> None:
    inputs = [random(rows, 300) for rows in range(20, 60)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(bundle.softmax, inputs), strict=True):
            assert_allclose(y, softmax(x), rtol=1e-5)


def test_other_threads_run_during_a_large_launch(bundle: warpfold.Bundle) -> None:
    x, out = random(512, 1024), random(512, 1024)
    bundle.softmax(x, out=out)
    started, ran = threading.Event(), threading.Event()

    def follow() -> None:
        started.wait()
        ran.set()

    other = threading.Thread(target=follow)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a launch can hand over the GIL.
    try:
        other.start()
        started.set()
        assert any(bundle.softmax(x, out=out) is out and ran.is_set() for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


CUPY = """
import cupy, numpy, warpfold
x = cupy.empty((10, 37), "float32")
x.host[:] = numpy.arange(10)[:, None]
y = warpfold.load("b").sum(x)
assert type(y) is cupy.ndarray and cupy.selected[-2:] == [0, 1]
assert not y.host.any(), "the call waited for the kernel"
cupy.synchronize()
assert y.host.tolist() == list(range(0, 370, 37))
y.host[:] = 0
assert not y.host.base.any(), "the kernel wrote past its output"
"""


# No context is current, as on a thread that has not used the GPU yet.
TORCH = """
import torch_on_gpu, cupy, torch, warpfold
x = torch.arange(10.0)[:, None].repeat(1, 37)
y = warpfold.load("b").sum(x, out=torch.zeros(10))
assert torch_on_gpu.asked == [(cupy.CUDA, 0)]
assert not y.any(), "the call waited for the kernel"
cupy.synchronize()
assert y.tolist() == list(range(0, 370, 37))
"""


@pytest.mark.parametrize("program", [CUPY, TORCH], ids=["cupy", "torch"])
def test_a_stand_in_for_a_gpu_gets_its_device_stream_and_memory(
    tmp_path: Path, program: str
) -> None:
    if "FAKE_CUDA" not in os.environ:
        pytest.skip("ctest sets FAKE_CUDA and FAKE_SUM")
    warpfold.export(tmp_path / "b", db=tmp_path / "no.db", ops=["sum"], devices=["H100"])
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.environ["FAKE_CUDA"],
        "LD_PRELOAD": os.environ["FAKE_SUM"],
        "PYTHONPATH": str(Path(__file__).with_name("stand_in")),
    }
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
