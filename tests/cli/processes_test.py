"""Signals, hangs and the processes behind the command."""

import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path

from command import Command

SUM = "sum --shape 10x37 --cache warm"


def open_children(process: subprocess.Popen[str]) -> list[int]:
    """Descriptors that become readable when each child ends."""
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if f"PPid:\t{process.pid}\n" in status.read_text():
                children.append(os.pidfd_open(int(status.parent.name)))
        except (FileNotFoundError, ProcessLookupError):
            continue
    return children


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
