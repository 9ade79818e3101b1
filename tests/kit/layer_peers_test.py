"""The peers of `scripts/bench layers`, on small layers. ggml needs the benchmark's environment."""

from pathlib import Path
from unittest.mock import Mock

import pytest

pytest.importorskip("torch")
pytest.importorskip("onnxruntime")

import layer_forms
import numpy as np
import operators
import torch
import worker
from layers import ggml_peer, onnxruntime_peer, step, tables
from workloads import LAYERS, Workload


def small(op: str, dtype: str) -> Workload:
    if op == "decode_attention":
        return Workload(op, (2, 6, 32), dtype, dims=(("h", 2), ("t", 40)))
    return Workload(op, (3, 256), dtype, dims=() if op == "transpose" else (("n", 64),))


def job_of(workload: Workload, folder: Path):
    cache_bytes = operators.least_bytes(workload)
    return step.make_job(
        Mock(folder=folder, device={"cache_bytes": cache_bytes, "units": 2}), workload
    )


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize("peer", ["eager", "onnxruntime", "ggml"])
def test_every_form_of_every_layer_is_right(peer: str, dtype: str, tmp_path: Path) -> None:
    if peer == "ggml" and not ggml_peer.GGML.exists():
        pytest.skip("scripts/bench layers builds ggml")
    server = worker.Server(f"layers.{peer}_peer")
    for workload in (small(op, dtype) for op in LAYERS):
        if peer in tables.GROUPS[tables.group_of(workload)].peers:
            job, is_right = job_of(workload, tmp_path)
            names = server.load(job)["variants"]
            assert names
            assert [(workload.op, n) for n in names if not is_right(server.results(n))] == []


@pytest.mark.parametrize("op", ["linear", "linear_q4_0_int8"])
def test_a_result_that_lacks_one_block_of_its_sum_is_wrong(op: str, tmp_path: Path) -> None:
    workload = Workload(op, (1, 8192), "bf16", dims=(("n", 128),))
    _, is_right = job_of(workload, tmp_path)
    torch.manual_seed(0)
    x, *weights = operators.make_inputs(workload, "cpu")
    assert is_right([t.numpy() for t in operators.exact_results(workload, (x, *weights))])
    x[:, -32:] = 0
    assert not is_right([t.numpy() for t in operators.exact_results(workload, (x, *weights))])


def test_the_nibbles_are_in_each_formats_order() -> None:
    quants = torch.tensor([0x10, 0xF8], dtype=torch.uint8)
    assert layer_forms.integers("q4_0", quants).tolist() == [-8, 0, -7, 7]
    assert layer_forms.integers("nbits", quants).tolist() == [-8, -7, 0, 7]


@pytest.mark.parametrize("op", ["linear", "linear_q4_0"])
def test_onnx_runtime_cannot_share_weights_between_sets(op: str, tmp_path: Path) -> None:
    job, _ = job_of(small(op, "f32"), tmp_path)
    graph, (layer,) = onnxruntime_peer.Graph(), onnxruntime_peer.layers_of(job).values()
    for later in range(3):
        layer(graph, job.inputs, np.empty(*job.outputs[0]), later)
    assert len({each.raw_data for each in graph.constants}) == len(graph.constants) >= 3


def test_the_kit_packs_each_set_of_weights_once() -> None:
    pack = Mock(side_effect=lambda weight: (2 * weight,))
    call = layer_forms.packing_once(layer_forms.Form(lambda x, weight: (x + weight,), pack))
    sets = [(torch.tensor(1), torch.tensor(weight)) for weight in (10, 20)]
    assert [call(*inputs)[0].item() for inputs in 2 * sets] == [21, 41, 21, 41]
    assert pack.call_count == 2
