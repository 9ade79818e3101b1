"""The parts of scripts/bench that need none of the peers' libraries."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import floor_peer
import layers.tables
import numpy as np
import pytest
import race
import tables
import worker
from job import Job, Record
from processes import PeerError, Worker
from workloads import Workload, load

FAKE_PEER = """
import os
import numpy
from job import LacksError, Prepared

def prepare(job):
    if job.workload.op == "spmm":
        raise LacksError("it has no segments")
    if job.workload.op == "crash":
        os._exit(1)
    def doubles(inputs, outputs):
        return lambda: (numpy.multiply(inputs[0], 2, out=outputs[0]), None)[1]
    forms = {"idle": lambda *_: lambda: None, "raises": lambda *_: lambda: 1 / 0}
    return Prepared(forms | ({"doubles": doubles} if job.workload.op == "double" else {}))
"""


def job_of(op: str, folder: Path) -> Job:
    x = np.arange(4000, dtype="float32")
    return Job(Workload(op, x.shape, "f32"), [x], [(x.shape, "float32")], 3, 2, folder, 1)


def enter(peer: Worker, op: str) -> Record:
    job = job_of(op, peer.folder)
    return race.enter(
        peer, job, lambda results: np.array_equal(results[0], 2 * job.inputs[0])
    ).record


@pytest.fixture
def peer(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Worker]:
    (tmp_path / "logs").mkdir()
    (tmp_path / "fake_peer.py").write_text(FAKE_PEER)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2] / 'bench/gpu'}")
    started = Worker("fake", 2, tmp_path)
    yield started
    started.close()


def test_a_form_that_writes_nothing_or_raises_never_counts(peer: Worker) -> None:
    record = enter(peer, "double")
    assert record["variant"] == "doubles"
    assert "ZeroDivisionError" in record["rejected"]["raises"]
    assert np.isnan(peer.call("results", "idle")[0]).all()  # Though "doubles" has just filled it.
    record = enter(peer, "other")
    assert "variant" not in record
    assert record["rejected"]["idle"] == "a wrong result"


@pytest.mark.parametrize(
    ("stolen", "kept", "taken"), [([0, 0], 0, 1), ([2, 1, 0, 0], 2, 3), ([3, 1, 2] * 9, 1, 8)]
)
def test_a_sample_is_taken_again_while_the_hypervisor_steals_time(
    stolen: list[int], kept: int, taken: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    peer = Mock(spec=Worker)
    peer.call.side_effect = times = [100.0 - take for take in range(len(stolen))]
    monkeypatch.setattr(race, "stolen_ticks", lambda: sum(stolen[: peer.call.call_count]))
    assert race.sample(peer, "form", race.ROUND_SECONDS) == times[kept]
    assert peer.call.call_count == taken


def test_a_peer_is_stopped_between_calls_and_survives_a_crash(peer: Worker) -> None:
    assert enter(peer, "spmm") == {"lacks": "it has no segments"}
    assert peer.process
    assert "State:\tT" in Path(f"/proc/{peer.process.pid}/status").read_text()
    with pytest.raises(PeerError, match="its process died"):
        peer.call("load", job_of("crash", peer.folder))
    assert enter(peer, "double")["variant"] == "doubles"


def test_the_sets_are_separate_aligned_copies(tmp_path: Path) -> None:
    job = job_of("double", tmp_path)
    sets = worker.make_sets(job)
    addresses = {array.ctypes.data for each in sets for arrays in each for array in arrays}
    assert len(addresses) == 2 * job.sets
    assert {address % 64 for address in addresses} == {0}
    assert all(np.array_equal(inputs[0], job.inputs[0]) for inputs, _ in sets)


@pytest.mark.skipif(not shutil.which("gcc"), reason="the floor is built by gcc")
def test_every_form_of_the_floor_copies_all_bytes(tmp_path: Path) -> None:

    job = job_of("copy", tmp_path)
    for bind in floor_peer.prepare(job).variants.values():
        inputs, outputs = worker.make_sets(job)[0]
        bind(inputs, outputs)()
        assert np.array_equal(outputs[0], job.inputs[0])


def test_the_table_holds_us_against_the_fastest_peer_and_names_what_is_missing() -> None:
    def row(graph: bool, **times: Any) -> Record:
        peers = {
            name: {"lacks": t} if isinstance(t, str) else {"time_us": t, "spread_us": 1}
            for name, t in times.items()
        }
        return {"graph": graph, "peers": peers}

    lines = tables.kernels_section(
        {
            "a": row(False, warpfold=100, eager=900, tvm=200, floor=80),
            "b": row(True, warpfold=100, dgl=800, tvm="no segments", floor=10),
        }
    )
    assert "| b | 100 ± 1 | - | - | - | none (1) | 800 ± 1 | 10.0 ± 1.0 | 8.00 | 10.00 |" in lines
    assert "1. TVM: no segments" in lines
    assert "| Fastest peer / ours, geometric mean of 2 | 4.00 | at least 2 |" in lines
    assert "| Ours / floor, geometric mean of 1 dense | 1.25 | at most 1.5 |" in lines


@pytest.mark.skipif(not shutil.which("gcc"), reason="the floor is built by gcc")
def test_the_floor_of_arithmetic_does_every_multiply_add(tmp_path: Path) -> None:
    assert floor_peer.library(tmp_path).multiply_add(192 * 1001, 1.0) == 192 * 1001
    attention = Workload("decode_attention", (2, 6, 8), "f32", dims=(("h", 3), ("t", 10)))
    assert attention.multiply_adds == 2 * (2 * 6 * 10 * 8)
    assert Workload("linear_q4_0", (3, 64), "f32", dims=(("n", 5),)).multiply_adds == 3 * 64 * 5


def test_a_sample_goes_on_where_the_last_one_stopped() -> None:
    turns: list[int] = []
    rotation = itertools.cycle([partial(turns.append, i) for i in range(3)])
    for _ in range(2):
        worker.time_calls(rotation, 0, 0)
    assert turns == [0, 1, 2, 0]


def test_a_call_that_covers_all_sets_is_divided_among_them(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(worker, "time_passes", lambda *_: 12.0)
    server = worker.Server("")
    server.sets, server.calls = [([], [])] * 3, {"each": [print] * 3, "all": [print]}
    assert [server.time(name, 0, 0) for name in ("each", "all")] == [12, 4]


def test_each_group_of_layers_is_held_against_its_targets() -> None:
    def row(group: str, **times: float) -> Record:
        peers = {name: {"time_us": t, "spread_us": 1} for name, t in times.items()}
        return {"group": group, "peers": peers}

    lines = layers.tables.section(
        {
            "a": row(
                "small", warpfold=100, default=200, eager=900, ggml=400, floor=100, arithmetic=9
            ),
            "b": row("small", warpfold=100, default=50, eager=100, floor=10, arithmetic=25),
            "c": row("small", eager=1),
            "d": row("distances", warpfold=100, eager=300, compile=50),
        }
    )
    assert [line for line in lines if line.startswith(("| Linear", "| Pairwise"))] == [
        "| Linear, batch 1 to 8 | Ours / floor | 2 of 3 | 2.00 | 4.00 | at most 1.25 |",
        "| Linear, batch 1 to 8 | Fastest peer / ours | 2 of 3 | 2.00 | 1.00 | none under 1 |",
        "| Linear, batch 1 to 8 | Tuned / default | 2 of 3 | 1.00 | 0.50 | at least 0.8 |",
        "| Pairwise distances | PyTorch eager / ours | 1 of 1 | 3.00 | 3.00 | at least 2 |",
        "| Pairwise distances | Tuned / default | 0 of 1 | - | - | at least 0.8 |",
    ]


@pytest.mark.skipif("WARPFOLD" not in os.environ, reason="ctest sets WARPFOLD")
def test_the_command_takes_every_layer_and_each_group_has_both_types() -> None:
    found = load("cpu", Path(layers.__file__).parent)
    assert {(layers.tables.group_of(w), w.dtype) for w in found} == set(
        itertools.product(layers.tables.GROUPS, ("f32", "bf16"))
    )
    for workload in {w.op: w for w in found}.values():
        command = [os.environ["WARPFOLD"], "tune", *workload.arguments, "--target=cpu", "--dry-run"]
        subprocess.run(command, check=True)
