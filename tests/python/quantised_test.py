"""The 8-bit types, from NumPy and PyTorch, against those libraries' own conversions."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
import warpfold
from numpy.testing import assert_array_equal

FILES = {
    "widen": """
inputs = ["x[n]", "q[n]: u8", "s[n]: i8", "a[n]: f8e4m3", "b[n]: f8e5m2"]
outputs = ["low[n]", "signed[n]", "fine[n]", "coarse[n]"]
compute = ["low[n] = (q[n] & 15) - 8", "signed[n] = s[n]", "fine[n] = a[n]", "coarse[n] = b[n]"]
""",
    "narrow": """
inputs = ["x[n]"]
outputs = ["q[n]: u8", "s[n]: i8", "a[n]: f8e4m3", "b[n]: f8e5m2"]
compute = ["q[n] = x[n]", "s[n] = x[n]", "a[n] = x[n]", "b[n] = x[n]"]
""",
}
NAMES = ["uint8", "int8", "float8_e4m3fn", "float8_e5m2"]
BYTES = np.arange(256, dtype=np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantised")
    for name, text in FILES.items():
        (folder / f"{name}.toml").write_text(f'name = "{name}"{text}')
    return folder


@pytest.fixture(scope="module")
def bundle(folder):
    ops = [folder / f"{name}.toml" for name in FILES]
    warpfold.export(folder / "b", db=folder / "no.db", ops=ops, targets=["cpu"])
    return warpfold.load(folder / "b")


def widened(arrays):
    return [(arrays[0] & 15).astype("f4") - 8, *(each.astype("f4") for each in arrays[1:])]


@pytest.mark.parametrize("part", [slice(None), slice(1, None), slice(None, None, -3)])
def test_every_byte_is_read_at_any_alignment_and_stride(bundle, part):
    arrays = [BYTES.view(name)[part] for name in NAMES]
    results = bundle.widen(np.zeros(256, "f4")[part], *arrays)
    for got, wanted in zip(results, widened(arrays), strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_outputs_round_and_saturate(bundle):
    x = np.append(np.arange(-600, 600, 0.25), [1e9, -np.inf]).astype("f4")
    for got, name in zip(bundle.narrow(x), NAMES, strict=True):
        info = ml_dtypes.finfo(name) if "float" in name else np.iinfo(name)
        clipped = x.clip(float(info.min), float(info.max))
        wanted = (clipped if "float" in name else clipped.round()).astype(name)
        assert got.dtype == wanted.dtype and got.tobytes() == wanted.tobytes()


def test_pytorch_tensors_go_in_and_come_out(bundle):
    x = torch.linspace(0, 127, 999)
    narrowed = bundle.narrow(x)
    for got, name in zip(narrowed, NAMES, strict=True):
        wanted = (x if "float" in name else x.round()).to(getattr(torch, name))
        assert got.dtype == wanted.dtype and torch.equal(got.float(), wanted.float())
    for got, given in zip(bundle.widen(x, *narrowed)[1:], narrowed[1:], strict=True):
        assert torch.equal(got, given.float())


def test_a_declared_small_integer_is_exact(bundle):
    arrays = [BYTES.view(name) for name in NAMES]
    for other in ("int8", "int32"):
        with pytest.raises(warpfold.InputError, match="but widen declares it u8"):
            bundle.widen(np.zeros(256, "f4"), BYTES.astype(other), *arrays[1:])


def test_files_are_read_as_numpy_saves_them(folder):
    arrays = [BYTES.view(name) for name in NAMES]
    flags = []
    for name, array in zip("xqsab", [np.zeros(256, "f4"), *arrays], strict=True):
        np.save(folder / name, array)
        flags.append(f"--in={name}={name}.npy")
    outputs = ["low", "signed", "fine", "coarse"]
    flags += [f"--out={name}={name}.npy" for name in outputs]
    command = [sys.executable, "-m", "warpfold", "run", "widen.toml", "--target=cpu", *flags]
    subprocess.run(command, cwd=folder, check=True)
    for name, wanted in zip(outputs, widened(arrays), strict=True):
        assert_array_equal(np.load(folder / f"{name}.npy"), wanted, strict=True)
