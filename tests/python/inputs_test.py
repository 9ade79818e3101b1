"""Inputs that a kernel must not answer with a plausible number, or must not refuse."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import warpfold
from numpy.testing import assert_allclose, assert_array_equal

BAG = """
name = "bag"
inputs = ["ids[m, n]: index(j)", "length[m]: i64", "table[j, k]"]
outputs = ["y[m, k]"]
compute = "y[m, k] = sum(n: select(n < length[m], table[ids[m, n], k], 0))"
"""
OFFSETS, COL, X = np.array([0, 2, 3]), np.array([0, 3, 1]), np.ones((4, 2), np.float32)


def export(folder: Path, *ops: str, **keywords: Any) -> warpfold.Bundle:
    warpfold.export(folder / "b", db=folder / "log.db", ops=ops, targets=["cpu"], **keywords)
    return warpfold.load(folder / "b")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory: pytest.TempPathFactory) -> warpfold.Bundle:
    folder = tmp_path_factory.mktemp("bundle")
    (folder / "bag.toml").write_text(BAG)
    ops = ["cross_entropy", "spmm", "edge_softmax", "sum", "prod", "mean", "max", "masked_softmax"]
    return export(folder, *ops, "rms_norm_backward", str(folder / "bag.toml"))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_label_out_of_range_is_named_unless_ignored(bundle: warpfold.Bundle, dtype: Any) -> None:
    x, out = np.zeros((3, 4), np.float32), np.full(3, 7, np.float32)
    for label in (-1, 4):
        with pytest.raises(warpfold.InputError, match=rf"label\[2\] is {label}, .* below n=4$"):
            bundle.cross_entropy(x, np.array([-100, 0, label], dtype), out=out)
    assert out.tolist() == [7, 7, 7]
    assert_allclose(bundle.cross_entropy(x, np.array([-100, 0, 3], dtype)), np.log([1, 4, 4]))
    assert bundle.cross_entropy(x, np.array([9, 9, 9], dtype), ignore_index=9).sum() == 0


def test_a_graph_is_checked(bundle: warpfold.Bundle) -> None:
    assert bundle.spmm(OFFSETS, COL, x=X).tolist() == [[2, 2], [1, 1]]
    with pytest.raises(warpfold.InputError, match=r"col\[1\] is 4, .* below j=4"):
        bundle.spmm(OFFSETS, np.array([0, 4, 1]), x=X)
    for offsets, at in [([0, 2, 3], 2), ([1, 2, 4], 0), ([0, 5, 4], 1), ([0, 3, 2, 4], 2)]:
        with pytest.raises(warpfold.InputError, match=rf"offsets\[{at}\] is .* rise from 0 to e=4"):
            bundle.edge_softmax(np.array(offsets), X)


def test_padding_that_a_users_operator_passes_over_is_legal(bundle: warpfold.Bundle) -> None:
    ids = np.array([[0, 1, -1], [2, 99, 99]])
    assert bundle.bag(ids, np.array([2, 1]), X).tolist() == [[2, 2], [1, 1]]
    with pytest.raises(warpfold.InputError, match=r"ids\[1, 1\] is 99"):
        bundle.bag(ids, np.array([2, 2]), X)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((4, 0), 1), ((0,), 0), ((0, 5), 0), ((2, 0, 3), 1), ((2, 3, 0), (1, 2)), ((0, 2, 0), (0, 2))],
)
def test_a_reduction_of_no_elements(bundle: warpfold.Bundle, shape: Any, axis: Any) -> None:
    x = np.empty(shape, np.float32)
    zeros = x.sum(axis)
    for name, value in {"sum": 0, "prod": 1, "mean": np.nan, "max": -np.inf}.items():
        assert_array_equal(bundle[name](x, axis=axis), zeros + value, strict=True)


def test_a_graph_with_no_edges_and_a_batch_with_no_rows(bundle: warpfold.Bundle) -> None:
    for x in (X, X[:0]):
        out = np.ones((6, 2), np.float32)[::2]
        bundle.spmm(np.zeros(4, np.int64), COL[:0], x=x, out=out)
        assert not out.any()
    with pytest.raises(warpfold.InputError, match=r"offsets\[1\] is 2"):
        bundle.spmm(OFFSETS, COL[:0], x=X)
    dx, dweight = bundle.rms_norm_backward(X[:0], X[:0])
    assert dx.shape == (0, 2) and dweight.tolist() == [0, 0]


def test_bytes_are_not_booleans_unless_declared_so(bundle: warpfold.Bundle, tmp_path: Path) -> None:
    values = np.array([4, 9, 200, 0], np.uint8)
    argmax = export(tmp_path, "argmax", dtypes=["bool"]).argmax
    assert argmax(values > 100) == 2
    with pytest.raises(warpfold.NoKernelError, match="but is u8"):
        argmax(values)
    with pytest.raises(warpfold.InputError, match="x is uint32; the types are"):
        argmax(values.astype("uint32"))
    assert_allclose(bundle.masked_softmax(np.ones(4, np.float32), values), [1 / 3] * 3 + [0])


def test_a_missing_type_is_named_with_the_flag_that_mends_it(bundle: warpfold.Bundle) -> None:
    for x in (np.ones((2, 3)), np.ones((2, 3)).T, np.ones((2, 0))):
        with pytest.raises(warpfold.NoKernelError) as raised:
            bundle.sum(x, axis=1)
        assert "x must be f32, but is f64; export again with `--dtype f64`" in str(raised.value)
        assert "contiguous" not in str(raised.value)
    with pytest.raises(warpfold.NoKernelError, match="tune spmm with `--dtype f32,weight=f16`"):
        bundle.spmm(OFFSETS, COL, np.ones(3, np.float16), X)


def aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    memory = np.zeros(256, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def test_an_output_has_the_type_that_its_kernel_writes(tmp_path: Path) -> None:
    db = tmp_path / "log.db"
    warpfold.tune("matvec", (4, 8), dtype="f32,x=bf16", target="cpu", trials=1, db=db)
    matvec = export(tmp_path, "matvec").matvec
    v = np.arange(8, dtype=np.float32)
    for rows in (4, 3, 0):
        x = np.ones((rows, 8), ml_dtypes.bfloat16)
        assert_array_equal(matvec(x, v), np.full(rows, 28, np.float32), strict=True)
    x = aligned((4, 8), ml_dtypes.bfloat16)
    assert matvec.lookup(x, aligned((8,), np.float32)).match == "exact"
    with pytest.raises(warpfold.NoKernelError, match="y must be f32, but is bf16"):
        matvec(x, v, out=np.ones(4, x.dtype))
