"""The parts of scripts/bench that need none of the peers' libraries."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import floor_peer
import numpy as np
import pytest
import race
import tables
import worker
from job import Job, Record
from processes import PeerError, Worker
from workloads import Workload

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
