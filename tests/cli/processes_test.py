"""Signals, hangs and the processes behind the command."""

import json
import os
import select
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from command import Command

SUM = "sum --shape 10x37 --cache warm"


def find_children(process: subprocess.Popen[str]) -> list[int]:
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if f"PPid:\t{process.pid}\n" in status.read_text():
                children.append(int(status.parent.name))
    return children


def open_children(process: subprocess.Popen[str]) -> list[int]:
    """Descriptors that become readable when each child ends."""
    return [os.pidfd_open(child) for child in find_children(process)]


def have_ended(children: list[int]) -> bool:
    return all(select.select([child], [], [], 60)[0] for child in children)


def test_ctrl_c_prints_the_best_so_far_and_the_run_resumes(cli: Command) -> None:
    problem = "softmax --shape 256x1024 --cache warm"
    process = cli.start(f"tune {problem} --strategy exhaustive --json")
    assert process.stderr is not None
    assert any(" us " in line for line in process.stderr)
    children = open_children(process)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate()[0])
    assert (process.returncode, result["interrupted"]) == (130, True)
    assert len(children) >= 2
    assert have_ended(children)
    assert cli.json(f"lookup {problem}")["config"] == result["config"]
    resumed = cli.json(f"tune {problem} --trials {result['measured'] + 1}")
    assert (resumed["reused"], resumed["measured"]) == (result["measured"], 1)


def await_a_trial(process: subprocess.Popen[str]) -> None:
    assert process.stderr is not None
    assert any(" us " in line for line in process.stderr)


@pytest.mark.parametrize("stuck", ["__worker", "__compiler", "BEGIN", "BEGIN EXCLUSIVE"])
def test_ctrl_c_does_not_wait_for_what_is_stuck(cli: Command, stuck: str) -> None:
    """Left alone, each of these waits lasts a minute or more."""
    process = cli.start("tune softmax --shape 256x1024 --strategy exhaustive --timeout 600 --json")
    await_a_trial(process)
    with closing(sqlite3.connect(cli.folder / "warpfold.db", timeout=60)) as other:
        if stuck.startswith("BEGIN"):
            other.execute(stuck)
            other.execute("SELECT * FROM trials").fetchall()
        for child in find_children(process):
            if stuck in Path(f"/proc/{child}/cmdline").read_text():
                os.kill(child, signal.SIGSTOP)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, result["interrupted"]) == (130, True)
    assert result["time_us"] > 0


@pytest.mark.parametrize("role", ["__compiler", "__worker"])
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSEGV])
def test_one_signal_from_outside_costs_no_candidate(cli: Command, role: str, sent: int) -> None:
    process = cli.start("tune softmax --shape 256x1024 --cache warm --trials 12 --jobs 1 --json")
    await_a_trial(process)
    (child,) = (c for c in find_children(process) if role in Path(f"/proc/{c}/cmdline").read_text())
    os.kill(child, sent)
    result = json.loads(process.communicate()[0])
    assert (process.returncode, result["measured"], result["failed"]) == (0, 12, 0)


def test_a_device_that_stays_dead_ends_a_workload(fake_gpu: Command) -> None:
    marker = fake_gpu.folder / "dead"
    fake_gpu.environment["FAKE_SUM_DEAD"] = str(marker)
    (fake_gpu.folder / "w.toml").write_text(
        'workloads = [{op = "sum", shape = "10x37"}, {op = "sum", shape = "10x37", dynamic = "m"}]'
    )
    process = fake_gpu.start("tune --workload w.toml --cache warm --strategy exhaustive")
    await_a_trial(process)
    marker.touch()
    assert "the device has stopped working" in process.communicate()[1]
    assert process.returncode == 1
    assert set(fake_gpu.query("SELECT status FROM trials")) == {"correct"}
    assert fake_gpu.query("SELECT count(*) FROM tasks") == [1]


def test_a_busy_neighbour_is_reported(cli: Command) -> None:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            out, err = cli.run("tune softmax --shape 2048x1024 --trials 16 --json")
        finally:
            neighbour.kill()
            os.sched_setaffinity(0, allowed)
    assert json.loads(out)["noisy"]
    assert err.count("note: the timings are noisy") == 1
    assert cli.json("report")["tasks"][0]["noisy"]


def test_a_hung_worker_dies_with_the_command(fake_gpu: Command) -> None:
    marker = fake_gpu.folder / "hung"
    fake_gpu.environment["FAKE_SUM_HANGS"] = str(marker)
    process = fake_gpu.start(f"tune {SUM} --timeout 600")
    while not marker.exists():
        assert process.poll() is None
        time.sleep(0.01)
    children = open_children(process)
    process.kill()
    assert len(children) >= 2
    assert have_ended(children)
    process.communicate()
    assert fake_gpu.query("PRAGMA integrity_check") == ["ok"]


def test_a_hang_is_a_timeout(fake_gpu: Command) -> None:
    fake_gpu.environment["FAKE_SUM_HANGS"] = str(fake_gpu.folder / "hung")
    fake_gpu.run(f"tune {SUM} --trials 2 --timeout 0.2", status=1)
    assert fake_gpu.query("SELECT status FROM trials") == ["timeout", "timeout"]


def test_a_sticky_error_costs_one_candidate(fake_gpu: Command) -> None:
    # Each worker's context is poisoned as it loads its third binary.
    fake_gpu.environment["FAKE_GPU_FAULT"] = "cuModuleLoadDataEx:700:2"
    result = fake_gpu.json(f"check {SUM} --sample 5", status=1)
    assert (result["checked"], result["failed"]) == (5, 1)
    assert result["failures"][0]["status"] == "runtime"
