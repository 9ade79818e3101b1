"""The packed kit on the CPU, and its driver with a fake GPU that misbehaves."""

import re
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
import workloads
from kit_run import Run

HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="module")
def fake(kit: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    copy = tmp_path_factory.mktemp("fake") / "kit"
    shutil.copytree(kit, copy, ignore=shutil.ignore_patterns("warpfold"))
    for program in ("warpfold", "run-bundle"):
        shutil.copy(HERE / "fake_warpfold.sh", copy / "bin" / program)
    sanitizer = copy / "bin/compute-sanitizer"
    sanitizer.write_text(
        '#!/bin/sh\nwhile [ "$1" != warpfold ]; do shift; done\n'
        'echo "========= COMPUTE-SANITIZER"\nexec "$@"\n'
    )
    sanitizer.chmod(0o755)
    return copy


def await_hang(run: Run) -> Path:
    hung = run.folder / "calls.hung"
    while run.process.poll() is None and not (hung.exists() and hung.read_text()):
        time.sleep(0.05)
    return Path("/proc", hung.read_text().strip(), "cwd")


@pytest.mark.parametrize("pattern", ["bin/warpfold", "bin/jq", "bin/run-bundle", "python/*/*.so"])
def test_only_the_c_and_cpp_runtimes_come_from_the_machine(kit: Path, pattern: str) -> None:
    (binary,) = kit.glob(pattern)
    listing = subprocess.check_output(["ldd", binary], text=True).splitlines()
    outside = {line.split()[0] for line in listing if "=>" in line and str(kit) not in line}
    spare = {path.name for path in (kit / "lib/fallback").iterdir()}
    assert outside - spare <= {"libc.so.6", "libm.so.6"}


def test_every_workload_names_a_problem_that_the_command_takes(kit: Path) -> None:
    for workload in workloads.load("gpu"):
        command = [str(kit / "bin/warpfold"), "emit", *workload.arguments]
        subprocess.run([*command, "--target=cpu", "--form=ir"], check=True, capture_output=True)


def test_the_headline_workloads_exist(kit: Path) -> None:
    names = set((kit / "headline.txt").read_text().split())
    assert len(names & {w.name for w in workloads.load("gpu")}) == 6


def test_the_first_checks_reach_every_kind_that_the_full_spaces_have(
    kit: Path, tmp_path: Path
) -> None:
    def kinds(op: str | Path, problem: list[str]) -> set[str]:
        command = [kit / "bin/warpfold", "space", op, *problem, "--target=nvptx:sm_90", "--list"]
        configs = subprocess.check_output(command, text=True)
        clusters = re.findall(r"reduce=cluster,\S*?(splits=\d+)", configs)
        return {*re.findall(r"\w+=[a-z]+", configs), *clusters}

    narrow: set[str] = set()
    full: set[str] = set()
    types = set()
    for line in (kit / "first-checks.txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        _, op, *problem = line.split()
        parts = (kit / "configs/ops" / f"{op}.toml", kit / "first-space.toml")
        (tmp_path / "op.toml").write_text("".join(part.read_text() for part in parts))
        narrow |= kinds(tmp_path / "op.toml", problem)
        full |= kinds(op, problem)
        types.add(problem[problem.index("--dtype") + 1])
    assert narrow == full
    assert narrow >= {"splits=2", "splits=4", "splits=8", "vector_axis=kept", "order=swapped"}
    assert types == {"f16", "bf16", "f32", "f64", "i32", "i64", "bool"}


def test_the_layer_checks_have_schedules_of_many_splits(kit: Path) -> None:
    lines = (kit / "layer-checks.txt").read_text().splitlines()
    problems = [line.split()[:-2] for line in lines if not line.startswith("#")]
    split = []
    for problem in problems:
        command = [kit / "bin/warpfold", "space", *problem, "--target=nvptx:sm_90", "--list"]
        if "splits=16" in subprocess.check_output(command, text=True):
            split.append(problem[0])
    assert {"linear", "linear_q4_0", "decode_attention", "cumsum"} <= set(split)


def test_a_layer_is_checked_at_a_size_of_its_own(fake: Path, tmp_path: Path) -> None:
    run = Run(fake, tmp_path, "--only=check", OPERATOR="linear")
    assert run.wait() == 0
    own = [c["target"] for c in run.lines("checks") if "--dims n=67" in c["arguments"]]
    assert sorted(own) == ["cuda:sm_90", "nvptx:sm_90"]


def test_graph_workloads_run_only_when_their_folder_is_given(kit: Path, tmp_path: Path) -> None:
    (tmp_path / 'my "graphs"').mkdir()
    (tmp_path / 'my "graphs"/pubmed.edges').write_text("0 1\n0 2\n2 0\n")
    arguments = ["--target=cpu", "--seconds=5", "--only=tune", "--match=spmm-pubmed"]
    assert Run(kit, tmp_path, *arguments).wait() == 2
    run = Run(kit, tmp_path, *arguments, '--graphs=my "graphs"')
    assert run.wait() == 0
    assert [(t["workload"], t["op"]) for t in run.lines("tuned")] == [
        ("spmm-pubmed-64-f32", "spmm")
    ]


def test_checks_run_on_the_cpu(kit: Path, tmp_path: Path) -> None:
    run = Run(kit, tmp_path, "--target=cpu", "--seconds=80", "--only=check", "--match=^argmax$")
    assert run.wait() == 0
    assert run.rows("reduce") == ["grid, thread"]
    assert run.rows("layout") == ["first-axis"]
    assert any(c["status"] == "passed" and "kinds" not in c for c in run.lines("checks"))


@pytest.mark.parametrize(
    ("step", "log", "strategy"), [("tune", "tuned", "model"), ("spaces", "spaces", "exhaustive")]
)
def test_tuning_and_recording_run_on_the_cpu(
    kit: Path, tmp_path: Path, step: str, log: str, strategy: str
) -> None:
    name = "sum-4096x1024-f32"
    run = Run(kit, tmp_path, "--target=cpu", "--seconds=4", "--only", step, "--match", name)
    assert run.wait() == 0
    assert [(t["workload"], t["time_us"] > 0) for t in run.lines(log)] == [(name, True)]
    database = sqlite3.connect(tmp_path / "results" / f"{log}.db")
    assert database.execute("SELECT strategy FROM runs").fetchall() == [(strategy,)]


def test_a_gpu_is_checked_through_both_back_ends_and_tuned_through_one(
    fake: Path, tmp_path: Path
) -> None:
    run = Run(fake, tmp_path, "--match", "argmax|^sum-4096x1024-f32")
    assert run.wait() == 0
    checks = run.lines("checks")
    assert {(c["target"], c["tool"], c["status"]) for c in checks} == {
        (target, tool, "passed")
        for target in ("nvptx:sm_90", "cuda:sm_90")
        for tool in ("plain", "memcheck", "racecheck")
    }
    # Each case runs once on each target, and so does the operator's one first check.
    cases = (fake / "check-cases.txt").read_text().count(" --sample ")
    assert len(checks) == len({(c["target"], c["arguments"]) for c in checks}) == 2 * (cases + 1)
    assert run.rows("cluster") == ["2, 16"] * 2
    assert run.rows("preload") == ["none, weights"] * 2
    tunes = [call for call in run.calls.read_text().splitlines() if call.startswith("tune")]
    assert tunes
    assert all("--target nvptx:sm_90" in call for call in tunes)
    assert run.rows("argmax-64x50257-bf16") == [
        "40 6.50 5.00 - - - - 4.00 - 0.80 -",
        "exact 5.00 6.00 2.00 1.20",
    ]
    assert "sum-4096x1024-f32: 40 of 40 configs" in run.output
    assert "not run, as python3 has no PyTorch" in run.output


def test_the_first_part_is_saved_and_shown_before_the_second_starts(
    fake: Path, tmp_path: Path
) -> None:
    run = Run(fake, tmp_path, FAULT="hang ^check.*--sample")
    await_hang(run)
    run.unpack()
    headline = (fake / "headline.txt").read_text().split()
    assert [t["workload"] for t in run.lines("tuned")] == headline
    assert [b["workload"] for b in run.lines("bundles")] == headline
    assert len(run.lines("checks")) == 2
    assert run.interrupt() == 130
    first = run.output[: run.output.index("The first part is in")]
    assert all(words in first for words in ("Kinds of", "Targets", "0 of 6 agree within 10%"))


def test_the_second_part_plans_only_the_workloads_that_the_pace_allows(
    fake: Path, tmp_path: Path
) -> None:
    # Six take 3 s or more, so the 9 s that are then left hold no more than 18.
    run = Run(fake, tmp_path, "--only=tune", "--seconds=12", FAULT="slow ^tune")
    assert run.wait() == 0
    names = [t["workload"] for t in run.lines("tuned")]
    assert len(names) == len(set(names)) <= 6 + 18
    assert all(name.endswith("-bf16") for name in names[6:])
    assert f"{len(workloads.load('gpu')) - len(names)} more workloads did not run" in run.output


def test_a_check_that_the_time_cuts_off_is_no_failure_and_proves_nothing(
    fake: Path, tmp_path: Path
) -> None:
    run = Run(fake, tmp_path, "--only=check", "--seconds=4", FAULT="hang ^check.*cuda:")
    assert run.wait() == 0
    assert [c["status"] for c in run.lines("checks") if c["target"] == "cuda:sm_90"] == ["stopped"]
    assert run.rows("cluster")[1] == "2 (not run), 16 (not run)"


def test_a_failed_schedule_marks_its_own_kinds(fake: Path, tmp_path: Path) -> None:
    run = Run(fake, tmp_path, "--only=check", FAULT="cluster ^check.ops/.*nvptx:")
    assert run.wait() == 1
    assert run.rows("cluster") == ["2, 16 (1 FAILED)", "2, 16"]
    assert run.rows("reduce")[0] == "cluster (1 FAILED), grid"
    assert run.rows("type")[0] == "i64 (1 FAILED)"


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("wrong ^check.*67x1025.*cuda:", "y[3] is off"),
        ("idle ^check.*67x1025.*cuda:", '"checked": 0'),
        ("refuse ^check.*67x1025.*cuda:", "no NVRTC"),
        ("hazard ^check.*5x2056.*cuda:", "2 hazards"),
    ],
)
def test_a_bad_check_fails_the_run_and_stops_nothing(
    fake: Path, tmp_path: Path, fault: str, said: str
) -> None:
    run = Run(fake, tmp_path, "--match=argmax", FAULT=fault)
    assert run.wait() == 1
    assert [c["status"] for c in run.lines("checks")].count("failed") == 1
    assert said in run.output
    assert len({t["workload"] for t in run.lines("tuned")}) == 2


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("refuse ^export.*kernels", "bundle from export, kernels.bundle: exit 2: no NVRTC"),
        ("wrong ^cuda:1.*bf16", "bundle from C, argmax-64x50257-bf16: exit 1: y[3] is off"),
    ],
)
def test_a_bad_bundle_fails_the_run(fake: Path, tmp_path: Path, fault: str, said: str) -> None:
    run = Run(fake, tmp_path, "--match=argmax", "--only=tune,bundle", FAULT=fault)
    assert run.wait() == 1
    assert said in run.output


@pytest.mark.parametrize(
    ("fault", "statuses"),
    [("partly", ["finished", "failed"]), ("refuse", ["failed", "failed"])],
)
def test_a_failed_tuning_is_charged_to_the_right_workloads(
    fake: Path, tmp_path: Path, fault: str, statuses: list[str]
) -> None:
    run = Run(
        fake, tmp_path, "--seconds=4", "--match=argmax", "--only=tune", FAULT=f"{fault} ^tune"
    )
    assert run.wait() == 1
    assert [t["status"] for t in run.lines("tuned")] == statuses


def test_a_hung_tuning_is_stopped_and_its_best_so_far_is_kept(fake: Path, tmp_path: Path) -> None:
    run = Run(fake, tmp_path, "--seconds=4", "--match=argmax", "--only=tune", FAULT="hang ^tune")
    run.wait()
    assert [(t["status"], t["time_us"]) for t in run.lines("tuned")] == [
        ("stopped", 7),
        ("stopped", None),
    ]


def test_an_interrupted_run_keeps_its_results_and_leaves_no_process(
    fake: Path, tmp_path: Path
) -> None:
    run = Run(fake, tmp_path, "--match=argmax", "--only=tune,bundle", FAULT="hang ^export")
    hung = await_hang(run)
    assert run.interrupt() == 130
    assert len(run.lines("tuned")) == 2
    assert not hung.exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--seconds", "soon"], "'soon' is not a whole number"),
        (["--seconds"], "--seconds needs a value"),
        (["--only", "check,tume"], "unknown step 'tume'"),
        (["--fast"], "unknown option '--fast'"),
        (["--target", "rocm:gfx942"], "no device here runs 'rocm:gfx942'"),
        (["--match", "("], "'(' is no regex"),
        (["--match", "matmul"], "no name matches 'matmul'"),
        (["--graphs", "."], "'.' has no pubmed.edges"),
        (["--out", "/dev/null/x"], "cannot write in '/dev/null/x'"),
    ],
)
def test_bad_arguments_are_refused(
    fake: Path, tmp_path: Path, arguments: list[str], said: str
) -> None:
    run = Run(fake, tmp_path, *arguments)
    assert run.wait() == 2
    assert said in run.output


def test_a_sweep_keeps_the_bytes_and_varies_the_width(tmp_path: Path) -> None:
    text = (
        'dtypes.gpu = ["f32", "bf16"]\r\nworkloads = [{op = "sum", mebibytes = 1, widths = [32]}]'
    )
    (tmp_path / "a.toml").write_text(text, encoding="utf-8-sig")
    assert [w.shape for w in workloads.load("gpu", tmp_path)] == [(8192, 32), (16384, 32)]
    assert workloads.load("cpu", tmp_path) == []
    (tmp_path / "a.toml").write_text(text.replace("widths", "width"))
    with pytest.raises(SystemExit, match=r"a\.toml: unknown key 'width'"):
        workloads.load("gpu", tmp_path)
