"""The kit's runs of a bundle: from C on the CPU and on the CUDA double, and from PyTorch."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import workloads
from kit_run import Run
from workloads import Workload

ROOT = Path(__file__).resolve().parents[2]


def export(kit: Path, bundle: Path, *arguments: str) -> Path:
    command = [str(kit / "bin/warpfold"), "export", "-o", str(bundle), *arguments]
    subprocess.run(command, check=True, cwd=bundle.parent)
    return bundle


def run_bundle(
    kit: Path, device: str, bundles: list[Path], problem: str, **environment: str
) -> subprocess.CompletedProcess[str]:
    command = [str(kit / "bin/run-bundle"), device, *map(str, bundles), "8192", *problem.split()]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def altered(name: str, old: str, new: str, folder: Path) -> Path:
    text = (ROOT / "configs/ops" / f"{name}.toml").read_text()
    assert old in text
    (folder / f"{name}.toml").write_text(text.replace(old, new))
    return folder / f"{name}.toml"


@pytest.fixture(scope="module")
def sums(kit: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    bundle = tmp_path_factory.mktemp("sums") / "sums.bundle"
    return export(kit, bundle, "--op=sum", "--target=cpu", "--target=nvptx:sm_90")


def test_c_runs_a_side_stream_and_a_graph_within_the_drivers_rules(
    kit: Path, sums: Path, double: dict[str, str]
) -> None:
    done = run_bundle(kit, "cuda:0", [sums, sums], "sum -1 f32:10x37", **double)
    assert (done.returncode, done.stderr) == (0, "")
    answer = json.loads(done.stdout)
    assert answer["modes"] == ["side stream", "graph"]
    # By the double's made-up clock each launch takes 2 us, and that of the flush must not count.
    assert (answer["flushed_us"], answer["warm_us"]) == (2, 2)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"LD_PRELOAD": ""}, "on a side stream: element 0 is -nan"),
        ({"FAKE_GPU_FAULT": "cuGraphLaunch:0"}, "the graph gives other bits"),
        ({"FAKE_GPU_FAULT": "cuStreamSynchronize:700"}, "CUDA_ERROR_ILLEGAL_ADDRESS"),
    ],
)
def test_c_notices_a_kernel_or_a_replay_that_does_nothing_and_a_fault(
    kit: Path, sums: Path, double: dict[str, str], change: dict[str, str], said: str
) -> None:
    done = run_bundle(kit, "cuda:0", [sums, sums], "sum -1 f32:10x37", **double | change)
    assert (done.returncode, done.stdout) == (1, "")
    assert said in done.stderr


def test_c_notices_a_small_error_in_each_type(kit: Path, tmp_path: Path) -> None:
    flags = ["--target=cpu", "--dtype=f32", "--dtype=f16", "--dtype=bf16"]
    right = export(kit, tmp_path / "right.bundle", "--op=sum", *flags)
    op = altered("sum", "sum(n: x[m, n])", "sum(n: x[m, n] * 1.05)", tmp_path)
    wrong = export(kit, tmp_path / "wrong.bundle", f"--op={op}", *flags)
    for dtype in ("f32", "f16", "bf16"):
        problem = f"sum 0 {dtype}:300x5"
        assert run_bundle(kit, "cpu", [right, right], problem).returncode == 0
        assert "and should be" in run_bundle(kit, "cpu", [wrong, right], problem).stderr


def test_c_takes_the_inputs_of_every_dense_workloads_operator(kit: Path, tmp_path: Path) -> None:
    ops = sorted({w.op for w in workloads.load("gpu") if not w.is_layer})
    bundle = export(kit, tmp_path / "all.bundle", "--target=cpu", *(f"--op={op}" for op in ops))
    for op in ops:
        inputs = workloads.describe(Workload(op, (7, 50), "f32"))["inputs"]
        assert isinstance(inputs, list)
        done = run_bundle(kit, "cpu", [bundle, bundle], " ".join([op, "-1", *inputs]))
        assert (op, done.returncode, done.stderr) == (op, 0, "")


def test_the_tuned_kernel_is_the_one_timed_with_a_flush(
    kit: Path, tmp_path: Path, double: dict[str, str]
) -> None:
    copy = tmp_path / "kit"
    shutil.copytree(kit, copy, symlinks=True, copy_function=os.link)
    (copy / "workloads.json").unlink()
    listing = {"gpu": [workloads.describe(Workload("sum", (10, 37), "f32"))]}
    (copy / "workloads.json").write_text(json.dumps(listing))
    # The double's `sum` is right only for schedules of one launch, and others merely lose.
    run = Run(copy, tmp_path, "--only=tune,bundle", "--seconds=12", **double)
    assert run.wait() == 0
    assert "fake GPU:" not in "".join(p.read_text() for p in tmp_path.glob("results/logs/*"))
    assert run.rows("sum-10x37-f32")[1] == "exact 2.00 2.00 2.00 1.00"
    assert "1 of 1 agree" in run.output


@pytest.fixture
def torch_path() -> str:
    if "TORCH_PYTHON" not in os.environ:
        pytest.skip("ctest sets TORCH_PYTHON")
    return f"{Path(os.environ['TORCH_PYTHON']).parent}:/usr/bin:/bin"


def test_a_bundle_runs_from_c_and_pytorch_on_the_cpu(
    kit: Path, tmp_path: Path, torch_path: str
) -> None:
    match = "--match=^layer_norm-|axis-all|axis-1"
    run = Run(kit, tmp_path, "--target=cpu", "--only=bundle", match, PATH=torch_path)
    assert run.wait() == 0
    assert sorted((b["caller"], b["status"]) for b in run.lines("bundles")) == [
        *[("C", "passed")] * 3,
        *[("PyTorch", "passed")] * 3,
        *[("torch.compile", "passed")] * 2,
    ]


def test_pytorch_notices_a_wrong_kernel(kit: Path, tmp_path: Path, torch_path: str) -> None:
    op = altered("sum", "sum(n: x[m, n])", "sum(n: x[m, n] * 1.001)", tmp_path)
    wrong = export(kit, tmp_path / "wrong.bundle", f"--op={op}", "--target=cpu")
    output = subprocess.check_output(
        ["python3", kit / "run_bundle.py", "cpu", wrong, "sum-4096x1024-f32"],
        env={"PATH": torch_path, "PYTHONPATH": f"{kit}/python:{kit}/bench/gpu"},
    )
    assert json.loads(output)["said"] == "direct: a wrong result"
