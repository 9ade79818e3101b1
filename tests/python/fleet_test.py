"""`warpfold fleet` on real Ray clusters, in a network that has only loopback."""

import json
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from warpfold.fleet._devices import _offers_of, choose

UNSHARE = ["unshare", "--map-root-user"]
TUNE = "\0tune\0"
# Ray gives its tasks a low priority, so beside other tests OpenCL's compiler can take very long.
QUICK = "--cache warm --strategy random --timeout 600"

TRIALS = "SELECT op, backend, config, ended, time_us FROM trials JOIN tasks t ON t.id = task_id"

L1_NORM = """\
name = "my_norm"
inputs = ["x[m, n]"]
outputs = ["y[m]"]
axis = "n"
compute = ["y[m] = sum(n: abs(x[m, n]))"]
"""


@dataclass
class Network:
    holder: int  # A process in it.
    environment: dict[str, str]

    def start(self, command: list[str], folder: Path, **options: Any) -> subprocess.Popen[str]:
        enter = ["nsenter", f"--target={self.holder}", "--user", "--net", "--preserve-credentials"]
        return subprocess.Popen(
            [*enter, *command],
            cwd=folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )

    def fleet(self, line: str, folder: Path) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "warpfold", "fleet", *shlex.split(line)]
        return self.start(command, folder, stderr=subprocess.PIPE, process_group=0)

    def table(self, name: str) -> list[list[str]]:
        lines = Path(f"/proc/{self.holder}/net/{name}").read_text().splitlines()
        return [line.split() for line in lines]

    def processes(self, word: str) -> list[Path]:
        """Those in it that have this in their command line."""
        own = Path(f"/proc/{self.holder}/ns/net").readlink()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                inside = (process / "ns/net").readlink() == own
                if inside and word in (process / "cmdline").read_text():
                    found.append(process)
        return found


@pytest.fixture
def network() -> Iterator[Network]:
    if subprocess.run([*UNSHARE, "--net", "--mount", "true"]).returncode != 0:
        pytest.skip("this machine allows no network namespace")
    hold = [*UNSHARE, "--net", "sh", "-c", "PATH=$PATH:/usr/sbin; ip link set lo up && echo && cat"]
    with (
        # Ray's sockets are in it, and their paths must be short.
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home,
        subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
    ):
        assert holder.stdout is not None
        assert holder.stdout.readline()
        environment = {name: value for name, value in os.environ.items() if name[:4] != "RAY_"}
        environment |= {"HOME": home, "RAY_TMPDIR": home}
        environment |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
        network = Network(holder.pid, environment)
        yield network
        # The kernel counts each try at an address that it has no route to.
        names, counts = network.table("snmp")[:2]
        assert counts[names.index("OutNoRoutes")] == "0"


def query(folder: Path, sql: str) -> list[Any]:
    if not (folder / "warpfold.db").exists():
        return []
    with closing(sqlite3.connect(folder / "warpfold.db", timeout=60)) as log:
        made = log.execute("PRAGMA user_version").fetchone()[0]
        return log.execute(sql).fetchall() if made else []


def wait_for(find: Callable[[], Any], process: subprocess.Popen[str]) -> Any:
    while not (found := find()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    return found


def stall_second_node(network: Network) -> tuple[sqlite3.Connection, list[Any]] | None:
    """Once its `tune` has a trial, locks its log. Gives the connection and the trials."""
    for process in network.processes(TUNE):
        if "SECOND_NODE=" not in (process / "environ").read_text():
            continue
        backend = "cpu" if "--target=cpu" in (process / "cmdline").read_text() else "opencl"
        log = sqlite3.connect((process / "cwd/warpfold.db").resolve(), timeout=60)
        log.execute("BEGIN IMMEDIATE")
        if trials := log.execute(f"{TRIALS} WHERE backend = ?", [backend]).fetchall():
            return log, trials
        log.close()
    return None


def finish(process: subprocess.Popen[str], status: int = 0) -> tuple[str, str]:
    out, err = process.communicate()
    assert process.returncode == status, err
    return out, err


def test_two_nodes_tune_a_workload_and_outlive_one(network: Network, tmp_path: Path) -> None:
    (tmp_path / "model").mkdir()
    (tmp_path / "my norm.toml").write_text(L1_NORM)
    np.save(tmp_path / "x.npy", np.ones((16, 256), np.float32))
    (tmp_path / "model/edges.txt").write_text("0 1\n1 2\n2 0\n")
    (tmp_path / "model/model.toml").write_text(
        f"""\ufeffworkloads = [
          {{ op = "../my norm.toml", in = {{ x = "{tmp_path}/x.npy" }} }},
          {{ op = "spmm", graph = "edges.txt", dims = {{ k = 64 }} }},
        ]"""
    )
    (tmp_path / "sum.toml").write_text('workloads = [{ op = "sum", shape = "10x37" }]')

    network.environment |= {"RAY_AUTH_MODE": "token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # The nodes see an empty folder in place of the driver's.
    blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
    command = [*blind, str(tmp_path), sys.executable, str(Path(__file__).parent / "fleet_nodes.py")]
    with network.start(command, Path("/"), stdin=subprocess.PIPE) as nodes:
        assert nodes.stdin is not None
        assert nodes.stdout is not None
        cluster = f"--address {nodes.stdout.readline()} {QUICK} --json"

        if "FAKE_CUDA" in os.environ:  # The second node has the double of an H100.
            line = f"{cluster} --workload sum.toml --device h100 --trials 1 --db gpu.db"
            (task,) = json.loads(finish(network.fleet(line, tmp_path))[0])["tasks"]
            assert (task["target"], task["tuned"]["measured"]) == ("nvptx:sm_90", 1)

        # A kernel file's source travels with it.
        for name in ("row_sum.toml", "row_sum.cl"):
            shutil.copy(Path(__file__).parents[2] / "examples" / name, tmp_path)
        (tmp_path / "own.toml").write_text('workloads = [{ op = "row_sum.toml", shape = "8x64" }]')
        line = f"{cluster} --workload own.toml --target opencl --trials 1 --db own.db"
        (task,) = json.loads(finish(network.fleet(line, tmp_path))[0])["tasks"]
        assert task["tuned"]["config"] == {"THREADS": 32, "ROWS": 1}

        line = f"{cluster} --workload model/model.toml --target cpu --target opencl --trials 3"
        fleet = network.fleet(line, tmp_path)
        lock, finished = wait_for(lambda: stall_second_node(network), fleet)
        with closing(lock):
            wait_for(lambda: set(finished) <= set(query(tmp_path, TRIALS)), fleet)
            print(file=nodes.stdin, flush=True)
            assert nodes.stdout.readline() == "killed\n"
            out, err = finish(fleet)
            assert not network.processes(TUNE)

    result = json.loads(out)
    assert sorted((task["op"], task["target"].split(":")[0]) for task in result["tasks"]) == [
        (op, target) for op in ("my_norm", "spmm") for target in ("cpu", "opencl")
    ]
    assert "Resuming" in err
    assert sum(task["tuned"]["reused"] for task in result["tasks"]) == len(finished)
    assert {task["tuned"]["reused"] + task["tuned"]["measured"] for task in result["tasks"]} == {3}
    trials = query(tmp_path, TRIALS)
    assert set(finished) < set(trials)
    assert len(trials) == result["measured"] == 4 * 3
    assert sorted(query(tmp_path, "SELECT time_us FROM best")) == sorted(
        (task["tuned"]["time_us"],) for task in result["tasks"]
    )


PROGRAM = """\
import warpfold.fleet
*tuned, huge = warpfold.fleet.tune("three.toml", targets="cpu", trials=1, cache="warm").tasks
print([(task.op, task.tuned.measured, len(task.tuned.kernels)) for task in tuned], huge.error)
"""


def test_a_local_ray_stops_on_ctrl_c_and_a_program_resumes(
    network: Network, tmp_path: Path
) -> None:
    (tmp_path / "three.toml").write_text(
        """workloads = [
          { op = "sum", shape = "16x256" },
          { op = "max", shape = "1..2x16" },
          { op = "min", shape = "1000000x1000000" },
        ]"""
    )
    fleet = network.fleet(f"--workload three.toml --target cpu {QUICK} --seconds 600", tmp_path)
    wait_for(lambda: query(tmp_path, "SELECT 1 FROM trials"), fleet)
    assert len(network.processes(TUNE)) == 1
    listening = [
        row[1] for name in ("tcp", "tcp6") for row in network.table(name) if row[3] == "0A"
    ]
    assert {address.partition(":")[0][-8:] for address in listening} == {"0100007F"}

    os.killpg(fleet.pid, signal.SIGINT)
    out, _ = finish(fleet, 130)
    assert " us " in out.splitlines()[1]
    assert out.splitlines()[2].endswith("interrupted")
    assert not network.processes("raylet/raylet")
    assert not network.processes(TUNE)

    out, _ = finish(network.start([sys.executable, "-c", PROGRAM], tmp_path))
    assert out.startswith("[('sum', 0, 0), ('max', 1, 1)] the problem is too large")
    assert query(tmp_path, "SELECT count(*) FROM cover_timings") == [(1,)]
    spans = query(
        tmp_path,
        "SELECT started, max(ended) FROM runs JOIN (SELECT run_id, ended FROM trials UNION"
        " SELECT run_id, ended FROM finals) ON run_id = id GROUP BY id ORDER BY started",
    )
    assert all(first[1] <= second[0] for first, second in pairwise(spans))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "--workload"),
        ("--worklod good.toml", "unknown flag '--worklod'; did you mean '--workload'?"),
        ("--workload bad.toml", "bad.toml:2:"),
        ("--workload serving --trials 0", "--trials must be at least 1"),
        ("--workload good.toml --address 127.0.0.1:1", "cannot reach Ray at 127.0.0.1:1"),
        ("--workload good.toml --address localhost", "should be HOST:PORT"),
    ],
)
def test_bad_input(network: Network, tmp_path: Path, line: str, cause: str) -> None:
    (tmp_path / "bad.toml").write_text('workloads = [\n{ op = "sum", shape = "8xy" }]')
    (tmp_path / "good.toml").write_text('workloads = [{ op = "sum", shape = "8x8" }]')
    assert cause in finish(network.fleet(line, tmp_path), 2)[1]
    assert not (tmp_path / "warpfold.db").exists()


def test_each_model_of_device_gets_resources_of_its_own() -> None:
    def node(name: str, cpus: int, gpus: int, kind: str, *models: str) -> list[Any]:
        resources = {"CPU": cpus, "GPU": gpus} | ({f"accelerator_type:{kind}": 1} if kind else {})
        devices = [{"model": model, "target": "nvptx:sm_80", "units": 1} for model in models]
        devices.append({"model": "EPYC", "target": "cpu:avx2", "units": 64})
        return _offers_of({"NodeID": name, "Resources": resources}, devices)

    offers = [
        *node("a", 64, 8, "A100", "A100 40GB"),
        *node("b", 64, 4, "A100", "A100 80GB"),
        *node("c", 2, 4, "H100", "NVIDIA H100"),
        *node("d", 8, 2, "T4", "T4", "L4"),
        *node("e", 8, 0, "", "Not given to Ray"),
    ]

    def placed(targets: list[str], models: list[str]) -> list[tuple[Any, ...]]:
        return [
            (each.model, each.target, each.cpus, each.gpus, each.accelerator or sorted(each.nodes))
            for each in choose(offers, targets, models)
        ]

    assert placed([], []) == [
        ("A100 40GB", "nvptx:sm_80", 8, 1, ["a"]),
        ("A100 80GB", "nvptx:sm_80", 16, 1, ["b"]),
        ("L4", "nvptx:sm_80", 8, 2, ["d"]),
        ("NVIDIA H100", "nvptx:sm_80", 1, 1, "H100"),
        ("T4", "nvptx:sm_80", 8, 2, ["d"]),
        ("EPYC", "cpu:avx2", 64, 0, ["a", "b"]),
    ]
    assert placed(["cuda"], ["h100"]) == [("NVIDIA H100", "cuda:sm_80", 1, 1, "H100")]
    for targets, models in ((["nvptx:sm_90"], []), (["cpu", "rocm"], []), ([], ["H10"])):
        with pytest.raises(ValueError, match=f"no device fits {(targets + models)[-1]};"):
            choose(offers, targets, models)
