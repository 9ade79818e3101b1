"""The peers, where PyTorch and Triton are installed. Triton's kernels run in its interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest

os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("torch")
pytest.importorskip("triton")

import cub_peer
import operators
import peers
import timing
import torch
import triton_peer
from operators import Tensors
from torch import Tensor
from workloads import OTHER_INPUTS, Workload, load

PROBLEMS: list[tuple[tuple[int, ...], int | Literal["all"]]] = [((5, 37), -1), ((2, 5003), -1)]
OTHER_AXES: list[tuple[tuple[int, ...], int | Literal["all"]]] = [((2, 150, 5), 1), ((140, 70), 0)]


def small_workloads() -> list[Workload]:
    found = [Workload("sum", (30, 300), "f32", "all")]
    for op in dict.fromkeys(w.op for w in load("gpu") if not w.is_layer):
        only_rows = op in OTHER_INPUTS or op == "cross_entropy"
        problems = PROBLEMS if only_rows else PROBLEMS + OTHER_AXES
        found += [Workload(op, shape, "f32", axis) for shape, axis in problems]
        found.append(Workload(op, (3, 1500), "f16"))
    for dtype in ("f32", "f16"):
        found += [
            Workload("linear", (3, 300), dtype, dims=(("n", 37),)),
            Workload("linear_q4_0", (2, 288), dtype, dims=(("n", 19),)),
            Workload("decode_attention", (2, 6, 24), dtype, dims=(("h", 2), ("t", 150))),
        ]
    # One split, which writes the result itself.
    return [*found, Workload("decode_attention", (1, 2, 16), "f32", dims=(("h", 1), ("t", 20)))]


# Rows past a tile's end divide by zero, and are never stored.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("workload", small_workloads(), ids=lambda w: w.name)
def test_every_triton_variant_is_right(workload: Workload) -> None:
    variants = triton_peer.variants(workload)
    assert variants
    assert [
        name for name, f in variants.items() if not operators.is_right(workload, f, "cpu")
    ] == []


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize(("op", "features"), [("sddmm", (3, 20)), ("spmm", (20,))])
def test_every_form_on_a_graph_is_right(op: str, features: tuple[int, ...], tmp_path: Path) -> None:
    # Node 1 has no edges, node 2 has more than a tile, and node 0's are not in order.
    edges = [(0, 5), (0, 2), *((2, col) for col in range(11)), (10, 10)]
    (tmp_path / "g.edges").write_text(
        "".join(f"{row} {col}\r\n" for row, col in edges), "utf-8-sig"
    )
    workload = Workload(op, features, "f32", graph=tmp_path / "g.edges")
    inputs = operators.make_inputs(workload, "cpu")
    u, v = inputs[2].double(), inputs[-1].double()
    if op == "sddmm":
        truth = torch.stack([(u[row] * v[col]).sum(-1) for row, col in edges])
    else:
        truth = torch.stack([v[[col for row, col in edges if row == i]].sum(0) for i in range(11)])
    forms = operators.eager_variants(workload, "cpu") | triton_peer.variants(workload)
    assert [
        n for n, f in forms.items() if not operators.agree(workload, f(*inputs), (truth,))
    ] == []


def test_every_workload_has_several_triton_variants() -> None:
    assert [w.name for w in load("gpu", graphs=Path()) if len(triton_peer.variants(w)) < 3] == []


def test_cub_takes_the_reductions_of_contiguous_runs() -> None:
    assert [w.name for w in load("cpu") if cub_peer.serves(w)] == [
        "sum-4096x1024-f32",
        "sum-4096x1024-axis-all-f32",
        "argmax-64x50257-f32",
    ]


def test_triton_copies_are_right() -> None:
    peer = peers.copy_peer(Workload("softmax", (7, 333), "f32"), "cpu")
    assert all(map(peer.is_right, triton_peer.copy_variants().values()))


def test_a_variant_that_is_wrong_in_one_element_or_raises_is_never_timed_as_the_peer() -> None:
    workload = Workload("softmax", (64, 100), "f32")

    def wrong(x: Tensor) -> Tensors:
        y = x.softmax(-1)
        y[-1, -1] += 1e-3
        return (y,)

    def raises(x: Tensor) -> Tensors:
        raise MemoryError

    peer = peers.make_peer("eager", workload, "cpu")
    assert peers.time_best(peer, 2)["variant"] == "eager"
    result = peers.time_best(
        peers.Peer({"a": wrong, "b": raises}, peer.make_inputs, peer.is_right), 2
    )
    assert "time_us" not in result
    assert result["rejected"] == {"a": "a wrong result", "b": "MemoryError()"}


def test_bytes_are_those_read_and_written_once() -> None:
    assert operators.least_bytes(Workload("layer_norm", (8, 10), "bf16")) == 2 * (80 + 20 + 80)
    assert operators.least_bytes(Workload("argmax", (8, 10), "f32")) == 4 * 80 + 8 * 8


def test_the_rotation_overflows_the_cache_three_times() -> None:
    assert timing.copies_needed(32 << 20, 50 << 20) == 5
    assert timing.copies_needed(512 << 20, 50 << 20) == 1
    assert timing.copies_needed(32 << 20, 0) == 24


def test_the_command_prints_a_line_for_each_peer() -> None:
    command = [sys.executable, peers.__file__, "--device=cpu", "--cache-bytes=1"]
    command += ["--peer=copy", "--peer=eager", "sum-4096x1024-f32"]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    assert [(r["peer"], "time_us" in r) for r in map(json.loads, lines)] == [
        ("copy", True),
        ("eager", True),
    ]


def test_only_results_with_a_time_are_skipped(tmp_path: Path) -> None:
    lines: list[dict[str, object]] = [
        {"peer": "copy", "time_us": 1},
        {"peer": "eager", "error": "no memory"},
    ]
    (tmp_path / "done").write_text(
        "".join(json.dumps({"workload": "a", **x}) + "\n" for x in lines)
    )
    assert peers.timed_already(tmp_path / "done") == {("a", "copy")}
