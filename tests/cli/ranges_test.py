"""Ranges, lists and workload files, and their export."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from command import L2_NORM, PROGRAM, Command, draw, run
from numpy.testing import assert_array_equal

QUICK = "--cache warm --trials 1"


def labels(result: Any) -> list[str]:
    return [problem["problem"] for problem in result["problems"]]


def test_a_range_keeps_few_kernels_and_resumes(cli: Command) -> None:
    line = "tune sum --shape 1..64x100 --cache warm --trials 2 --kernels 2"
    first = cli.json(line)
    assert (first["problem"], first["config"], first["reused"]) == (
        "1..64x100 f32 axis 1",
        None,
        0,
    )
    assert first["measured"] == len(cli.query("SELECT config FROM trials"))
    assert 1 <= len(first["kernels"]) <= 2 <= len(first["points"])
    for point in first["points"]:
        rows, width = point["problem"].split()[0].split("x")
        assert (1 <= int(rows) <= 64, width) == (True, "100")
        assert point["kernel"] < len(first["kernels"])
        assert point["time_us"] >= point["best_us"] > 0
    assert first["problems"][0]["points"] == first["points"]

    out, err = cli.run(line)
    assert f"0 new trials, and {first['measured']} from" in err
    assert all(point["problem"] in out for point in first["points"])
    assert "vs best" in out
    assert "100% of the range was measured against the untuned fallbacks: 7 of its 7" in out
    assert [region["sizes"] for region in first["regions"][:3]] == ["m=1", "m=2", "m=3..4"]
    served = [region for region in first["regions"] if region["kernel"] is not None]
    assert (first["measured_share"], first["tuned_share"]) == (1, len(served) / 7)
    assert all(region["speedup"] > 1 for region in served)


def test_a_resumed_range_measures_only_the_regions_that_it_lacks(cli: Command) -> None:
    line = f"tune sum --shape 1..64x100 {QUICK}"
    cli.run(line)
    cli.forget_noise()
    with closing(sqlite3.connect(cli.folder / "warpfold.db")) as log, log:
        log.execute("UPDATE cover_regions SET trial_id = NULL, speedup = NULL")
        log.execute("UPDATE cover_regions SET speedup = 7 WHERE least = most")
    speedups = [region["speedup"] for region in cli.json(line)["regions"]]
    assert (speedups.count(7), speedups.count(None)) == (2, 0)


def test_a_list_gives_exact_problems_however_the_shell_passes_it(cli: Command) -> None:
    quoted = cli.json(f"tune sum --shape '{{1, 8}}x{{16,32}}' {QUICK}")
    assert labels(quoted) == [f"{m}x{n} f32 axis 1" for m in (1, 8) for n in (16, 32)]
    assert (quoted["measured"], quoted["time_us"]) == (4, None)
    exact = cli.json("lookup sum --shape 8,16 --cache warm --exact")
    assert exact["time_us"] == quoted["problems"][2]["time_us"]

    for words in ("--shape {1,8}x{16,32} sum", "sum --shape={1,8},{16,32}"):
        script = f'"$0" tune {words} {QUICK} --json'
        done = subprocess.run(
            ["bash", "-c", script, PROGRAM],
            cwd=cli.folder,
            env=cli.environment,
            capture_output=True,
            check=True,
        )
        again = json.loads(done.stdout)
        assert (labels(again), again["reused"]) == (labels(quoted), 4)
    assert cli.json(f"tune sum --shape [8,16] {QUICK}")["reused"] == 1


def test_dims_take_a_range_for_each_listed_value(cli: Command) -> None:
    rest = f"--dims i=5,j=5,k=8 {QUICK}"
    quoted = cli.json(f"tune sddmm --dims e=20..40,h={{1,2}} {rest}")
    assert labels(quoted) == [f"20..40 f32 e=20..40 h={h} i=5 j=5 k=8" for h in (1, 2)]
    assert all(problem["kernels"] for problem in quoted["problems"])
    expanded = cli.json(f"tune sddmm --dims e=20..40,h=1 e=20..40,h=2 {rest}")
    assert (labels(expanded), expanded["measured"]) == (labels(quoted), 0)


def test_batch_invariant_rows_do_not_depend_on_their_batch(cli: Command) -> None:
    flags = "--batch-invariant --cache warm"
    tuned = cli.json(f"tune sum --shape 4x3000 {flags} --trials 3")
    assert [kernel["config"] for kernel in tuned["kernels"]] == [tuned["config"]]
    assert cli.json(f"lookup sum --shape 4x3000 {flags}")["config"] == tuned["config"]
    assert cli.json(f"check sum --shape 4x3000 {flags} --sample 2")["failed"] == 0
    x = draw(67, 3000)
    assert_array_equal(run(cli, f"sum {flags}", x=x[65:66]), run(cli, f"sum {flags}", x=x)[65:66])


def test_a_batch_that_a_gradient_sums_over_keeps_one_kernel(cli: Command) -> None:
    flags = "--batch-invariant --cache warm"
    tuned = cli.json(f"tune rms_norm_backward --shape 1..64x300 {flags} --trials 4")
    assert len(tuned["points"]) > len(tuned["kernels"]) == 1
    for rows in (1, 7, 5000):
        found = cli.json(f"lookup rms_norm_backward --shape {rows}x300 {flags}")
        assert found["config"] == tuned["kernels"][0]["config"]


def test_only_a_fault_of_a_range_is_blamed_on_it(cli: Command) -> None:
    assert "start of each range" in cli.run("tune group_norm --shape 2x3..8x5 --dims g=2", 2)[1]
    error = cli.run("tune softmax --shape 1..8x5 --axis 7", 2)[1]
    assert "axis 7" in error
    assert "start of each range" not in error


def test_export_says_what_it_wrote(cli: Command) -> None:
    cli.run(f"tune sum --shape 1..8x16 {QUICK}")
    result = cli.json("export -o k.bundle")
    assert result["bytes"] == (cli.folder / "k.bundle").stat().st_size
    (device,) = result["devices"]
    assert (device["operators"], device["tuned"] > 0, result["left_out"]) == (1, True, [])
    out = cli.text("export -o k.bundle --op sum,max --device H100")
    assert out.splitlines()[1].split()[:3] == ["H100", "nvptx:sm_90", "2"]


def test_ctrl_c_ends_a_list_and_keeps_its_trials(cli: Command) -> None:
    process = cli.start("tune softmax --shape {8,1..64}x100 --cache warm --trials 999 --json")
    assert process.stderr is not None
    next(line for line in process.stderr if " us " in line)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate()[0])
    assert process.returncode == 130
    assert [problem["interrupted"] for problem in result["problems"]] == [True, True]
    assert result["measured"] == len(cli.query("SELECT config FROM trials")) > 0


WORKLOAD = """\
dtypes = { cpu = ["f32", "f64"] }
workloads = [
  { op = "ops/l2.toml", shape = [4, 100], count = 3 },
  { op = "sum", shape = [[2, 3], 5, "7"], axis = [0, 2], dtype = "f16" },
  { op = "rms_norm", shape = "4x8", dtype = "bf16,weight=f32", set = { eps = 1e-6 } },
  { op = "spmm", graph = "g.txt", dims = { k = [2, 4] }, dtype = "f32" },
  { op = "max", in = { x = "x.npy" }, axis = "all", dtype = "f32", dynamic = ["n"] },
  { op = "sum", mebibytes = 1, widths = [512], dtype = "f16", strides = [1024, 1], alignment = 4 },
]
"""


def test_a_workload_says_all_that_flags_do(cli: Command) -> None:
    folder = cli.folder / "model"
    (folder / "ops").mkdir(parents=True)
    (folder / "ops/l2.toml").write_text(L2_NORM)
    (folder / "g.txt").write_text("0 1\n1 2\n2 0\n")
    np.save(folder / "x.npy", draw(3, 4))
    (folder / "w.toml").write_text(WORKLOAD)
    result = cli.json(f"tune --workload model/w.toml {QUICK}")
    assert labels(result) == [
        "4x100 f32 axis 1",
        "4x100 f64 axis 1",
        "2x5x7 f16 axis 0,2",
        "3x5x7 f16 axis 0,2",
        "4x8 bf16,weight=f32 axis 1",
        "4 f32 e=3 i=3 j=3 k=2 without weight",
        "4 f32 e=3 i=3 j=3 k=4 without weight",
        "3x4 f32 axis 0,1 dynamic n",
        "1024x512 f16 axis 1 strides 1024,1 alignment 4",
    ]
    assert result["measured"] == 9

    (folder / "w.toml").write_bytes(("\ufeff" + WORKLOAD).replace("\n", "\r\n").encode())
    cli.forget_noise()
    out, err = cli.run(f"tune --workload model/w.toml {QUICK}")
    assert "0 new trials, and 9 from" in err
    total = sum(problem["count"] * problem["time_us"] for problem in result["problems"])
    assert out.splitlines()[-1].split()[:2] == ["total", f"{total:.2f}"]


def test_a_problem_with_no_result_does_not_stop_the_rest(cli: Command) -> None:
    (cli.folder / "l2.toml").write_text(L2_NORM + '[space]\nconstraints = ["vector > 999"]\n')
    entries = '{ op = "l2.toml", shape = "4x8" }, { op = "sum", shape = "4x8" }'
    (cli.folder / "w.toml").write_text(f"workloads = [{entries}]")
    failed, tuned = cli.json(f"tune --workload w.toml {QUICK}", status=1)["problems"]
    assert "vector > 999" in failed["error"]
    assert (tuned["error"], tuned["match"]) == (None, "exact")


def test_seconds_are_for_all_and_each_default_still_runs(cli: Command) -> None:
    result = cli.json("tune sum --shape {1,2,3}x64 --cache warm --seconds 0.001")
    assert [problem["measured"] for problem in result["problems"]] == [1, 1, 1]


def refuses(cli: Command, line: str, cause: str) -> None:
    out, err = cli.run(line, status=2)
    assert (out, "Tuning" in err, (cli.folder / "warpfold.db").exists()) == ("", False, False)
    assert cause in err


TEN = "{1,2,3,4,5,6,7,8,9,10}"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune sum --shape 64..1x8", "64..1 is reversed; write 1..64"),
        ("tune sum --shape 0..64x8", "must start at 1"),
        ("tune sum --shape 1..x8", "a number is missing"),
        ("tune sum --shape 1...8x8", "'.8' is not a whole number"),
        ("tune sum --shape 1-8x8", "sizes are written as 4096x1024, 1..4096"),
        ("tune sum --shape {}x8", "a number is missing"),
        ("tune sum --shape {1,8x8", "braces do not match"),
        ("tune sum --shape {8,0}x8", "nothing to time"),
        ("tune sum --shape 8 16", "write 8x16, or '{8,16}' in quotes"),
        (f"tune sum --shape {TEN}x{TEN}x{TEN}", "more than 256 combinations"),
        ("tune sum --shape 1..9999999999999x8", "too many elements"),
        ("tune sum --shape 8x1..64 --strides 32,1", "leaves room for 32 along axis 1"),
        ("tune sum --shape 1..8x8 --in x=x.npy", "--in does not apply"),
        ("tune spmm --dims k=1..8 --graph g.txt", "--graph does not apply"),
        ("tune sum --batch-invariant --in x=x.npy", "--in does not apply"),
        ("tune sum --shape 1..8x8 --dims m=1..8", "does not hold at 2"),
        ("tune sddmm --dims e=4,h=1 --dims e=8", "'e' is given twice"),
        ("tune sum --shape 1..8x8 --kernels 0", "--kernels must be at least 1"),
        ("tune sum --shape {1,8}x8 --record r.csv", "one exact problem"),
        ("lookup sum --shape 1..8x8", "only tune takes ranges"),
        ("check spmm --dims e=9,i=3,j=3,k=1..4", "--dims k has the range 1..4"),
        ("emit sum --shape 1x8 8x8", "only tune takes lists"),
        ("tune", "OP or --workload is required"),
        ("tune sum --workload dense", "excludes"),
        ("tune --workload dense --dtype f16", "excludes"),
        ("tune --workload sparse", "one of bert, dense, gat, llama, resnet18, row_widths"),
        ("tune --workload absent.toml", "cannot read absent.toml"),
        ("tune --workload row_widths", "no element types for a cpu"),
    ],
)
def test_bad_flags(cli: Command, line: str, cause: str) -> None:
    refuses(cli, line, cause)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('{ op = "sum", shap = "8x8" }', "3:15: unknown key 'shap'"),
        ('{ shape = "8x8" }', "3:1: the entry has no op"),
        ('{ op = "sun", shape = "8x8" }', "3:1: unknown operator 'sun'"),
        ('{ op = "sum", shape = [8, 8.0] }', "3:23: shape '8,8.0': '8.0' is not a whole number"),
        ('{ op = "sum", shape = "9..8x8" }', "3:1: --shape: the range 9..8 is reversed"),
        ('{ op = "sum", shape = "8x8", axis = 2 }', "3:1: axis 2 is out of range"),
        ('{ op = "sum", shape = "8x8", dtype = "f13" }', "3:38: unknown element type 'f13'"),
        ('{ op = "sum", shape = "8x8", dtype = [] }', "3:38: dtype is empty"),
        ('{ op = "sum", shape = "8x8", count = 0 }', "3:38: count must be from 1"),
        ('{ op = "sum", shape = "8x8", batch_invariant = 1 }', "3:48: batch_invariant should be"),
        ('{ op = "sum", widths = [8] }', "3:1: give either shape, or both"),
        ('{ op = "spmm", graph = "absent.mtx" }', "3:1: cannot read absent.mtx"),
        ('"sum"', "3:1: an entry should be like"),
        ('{ op = "sum" shape = 8 }', "3:"),
    ],
)
def test_a_bad_entry_is_found_before_any_tuning(cli: Command, entry: str, cause: str) -> None:
    text = f'workloads = [\n{{ op = "sum", shape = "8x8" }},\n{entry},\n]\n'
    Path(cli.folder, "w.toml").write_text(text)
    refuses(cli, "tune --workload w.toml", f"w.toml:{cause}")
