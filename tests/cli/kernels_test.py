"""A user's own C and OpenCL kernels, from kernel files, T1 files and Python."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import PROGRAM, draw

ROOT = Path(__file__).parents[2]
T1 = ROOT.parent / "shared" / "formats" / "t1"

SUM = """\
name = "total"
inputs = ["x[m, n]"]
outputs = ["y[m]"]
compute = ["y[m] = sum(n: x[m, n])"]

[kernel]
source = "total.c"
entry = "total"
arguments = ["x", "y", "m: i32", "n: i64"]

[space]
FAULT = ["none", "lost_term"]
"""
COMPUTE = 'compute = ["y[m] = sum(n: x[m, n])"]\n'
SOURCE = """\
#include "faults.h"
void total(float* x, float* y, int m, long n) {
#if FAULT == syntax
  not C;
#endif
  for (int i = 0; i < m - (FAULT == unwritten); ++i) {
    y[i] = 0;
    for (long j = FAULT == lost_term; j < n; ++j) y[i] += x[i * n + j];
  }
  if (FAULT == crash) __builtin_trap();
  if (FAULT == overrun) y[m] = 0;
  if (FAULT == scribble) x[0] += 1;
  for (volatile int stuck = FAULT == hang; stuck;) {}
}
"""
FAULTS = ["none", "syntax", "crash", "hang", "overrun", "scribble", "lost_term", "unwritten"]
HEADER = "#pragma once\n" + "".join(f"#define {name} {i}\n" for i, name in enumerate(FAULTS))
TUNE = "tune k.toml --shape 8x100 --cache warm"


def write(cli, text=SUM, source=SOURCE):
    for name, content in {"k.toml": text, "total.c": source, "faults.h": HEADER}.items():
        (cli.folder / name).write_text(content)


def verdicts(cli):
    rows = cli.query("SELECT json_array(config, status, message) FROM trials")
    return {config.split("=")[1]: (status, why) for config, status, why in map(json.loads, rows)}


@pytest.mark.parametrize("reference", ["formulas", "the default config"])
def test_bad_configs_are_survived_and_never_win(cli, reference):
    text = SUM.replace('["none", "lost_term"]', json.dumps(FAULTS))
    write(cli, text if reference == "formulas" else text.replace(COMPUTE, ""))
    tuned = cli.json(f"{TUNE} --timeout 2")
    assert tuned["config"] == {"FAULT": "none"}
    assert (tuned["measured"], tuned["failed"], tuned["reference"]) == (8, 7, reference)
    found = verdicts(cli)
    for fault, status, words in [
        ("syntax", "compile", "total.c:4:"),
        ("crash", "runtime", "worker"),
        ("hang", "timeout", ""),
        ("overrun", "correctness", "y was written 0 bytes past its end"),
        ("scribble", "correctness", "x was changed"),
        ("lost_term", "correctness", "but should be"),
        ("unwritten", "correctness", "y[7] was not written"),
    ]:
        assert found[fault][0] == status
        assert words in found[fault][1]


def test_given_outputs_decide_even_against_the_default(cli):
    x = np.asfortranarray(draw(8, 100))
    np.save(cli.folder / "x.npy", x)
    np.save(cli.folder / "y.npy", x[:, 1:].sum(axis=1))
    check = '[check]\ninputs.x = "x.npy"\noutputs.y = "y.npy"\n'
    write(cli, SUM.replace(COMPUTE, "") + check)
    tuned = cli.json("tune k.toml")
    assert (tuned["config"]["FAULT"], tuned["reference"]) == ("lost_term", "files")
    np.save(cli.folder / "y.npy", x.sum(axis=1))
    assert cli.json("tune k.toml")["config"]["FAULT"] == "none"
    assert "drop --in" in cli.run("check k.toml --in x=x.npy", 2)[1]


def test_a_default_that_cannot_be_the_reference_is_an_error(cli):
    for fault, words in [("syntax", "total.c:4:"), ("crash", "worker")]:
        write(cli, SUM.replace(COMPUTE, "").replace('"none"', f'"{fault}"'))
        error = cli.run(TUNE, 2)[1]
        assert "against the default" in error
        assert words in error
        assert not (cli.folder / "warpfold.db").exists()


def test_a_default_of_nothing_but_nan_is_no_reference(cli):
    write(cli, SUM.replace(COMPUTE, ""), SOURCE.replace("y[i] = 0", 'y[i] = __builtin_nanf("")'))
    assert "all that it writes is NaN" in cli.run(TUNE, 2)[1]


def test_an_element_that_only_the_default_leaves_unwritten_is_named(cli):
    write(cli, SUM.replace(COMPUTE, "").replace('"none", "lost_term"', '"unwritten", "none"'))
    assert re.search(r"y\[7\] is .*, but the reference leaves it unwritten", cli.run(TUNE)[1])


def test_the_log_holds_the_source_and_its_includes(cli):
    write(cli)
    assert "tune it first" in cli.run("export --op k.toml -o bundle", 2)[1]
    assert cli.json(TUNE)["measured"] == 2
    write(cli, "# A comment\n" + SUM)
    assert cli.json(TUNE)["measured"] == 0
    (cli.folder / "faults.h").write_text(HEADER + "typedef int more;  // Café\n", "latin-1")
    assert cli.json(TUNE)["measured"] == 2

    lookup = "lookup k.toml --shape 8x100 --cache warm"
    assert cli.text(f"{lookup} --format flags") == "-DFAULT=none\n"
    assert "a file of the kernel" in cli.run("emit k.toml --shape 8x100 -o faults.h", 2)[1]
    packed = subprocess.check_output([PROGRAM, "__pack", cli.folder / "k.toml"])
    for name in ("k.toml", "total.c", "faults.h"):
        (cli.folder / name).unlink()
    assert cli.json("export -o bundle")["devices"][0]["timed"] >= 1
    assert "typedef int more;" in cli.text("report --format html")
    (cli.folder / "k.toml").write_bytes(packed)  # As a node of a fleet gets it.
    assert cli.json(lookup)["match"] == "exact"


def test_lists_workloads_and_shards_work(cli):
    write(cli, SUM.replace('"none", ', '"none", "none2", '), "#define none2 0\n" + SOURCE)
    assert cli.json(f"{TUNE} --shard 1/2")["measured"] < 3
    listed = cli.json("tune k.toml --shape {8,16}x100 --cache warm")["problems"]
    assert [each["measured"] + each["reused"] for each in listed] == [3, 3]
    (cli.folder / "w.toml").write_text('workloads = [{ op = "k.toml", shape = "16x100" }]')
    assert cli.json("tune --workload w.toml --cache warm")["reused"] == 3
    assert cli.json("lookup k.toml --shape 32x100 --cache warm")["match"] == "nearest"


def test_a_header_has_a_branch_for_each_device(cli):
    write(cli)
    cli.run(TUNE)
    cli.run(f"{TUNE} --target cpu:sse2")
    header = cli.text("lookup k.toml --shape 8x100 --cache warm --format defines")
    assert re.match(
        r"#if defined\(WARPFOLD_DEVICE_\w+\)\n#define FAULT none\n#elif .*_AS_SSE2", header
    )


AXPY = """\
name = "axpy"
inputs = ["x[m, n]", "y[m, n]"]
outputs = ["y[m, n]"]
scalars = { a = 2.0 }
compute = ["y[m, n] = a * x[m, n] + y[m, n]"]

[kernel]
source = "total.c"
entry = "axpy_{KIND}"
arguments = ["a: f32", "x", "y", "m * n: i32"]
options = ["-O{LEVEL}"]

[space]
LEVEL = [2, 1]
KIND = ["plain"]
SCALE = [1.0, 0.5]
constraints = ["LEVEL == 2 or SCALE < 1 and KIND == 'plain'"]
"""
# It stops if it meets a result of its own, which is how a run on unrestored data would show.
AXPY_SOURCE = """\
void axpy_plain(float a, const float* x, float* y, int count) {
  for (int i = 0; i < count; ++i) {
    if (y[i] > 1000 || y[i] < -1000) __builtin_trap();
    y[i] += SCALE * a * x[i];
  }
}
"""


def test_a_tensor_that_is_read_and_written_is_restored(cli):
    write(cli, AXPY, AXPY_SOURCE)
    space = cli.json("space k.toml --shape 30x50")
    assert (space["size"], space["default"]) == (3, {"LEVEL": 2, "KIND": "plain", "SCALE": 1.0})
    for cache in ("warm", "cold"):
        tuned = cli.json(f"tune k.toml --shape 300x500 --set a=5000 --cache {cache}")
        assert (tuned["config"], tuned["failed"]) == (space["default"], 2)
    np.save(cli.folder / "x.npy", draw(3, 5))
    cli.run("run k.toml --in x=x.npy --in y=x.npy --out y=y.npy")
    np.testing.assert_allclose(np.load(cli.folder / "y.npy"), 3 * draw(3, 5), rtol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('"total.c"', '"absent.c"', "k.toml:7:.*absent.c"),
        ('"total.c"', '"total.f90"', "k.toml:7:.*must end in"),
        ("entry =", "entyr =", "k.toml:8:1: unknown key 'entyr'"),
        ('entry = "total"', 'entry = "total(); f"', "k.toml:8:.*not the name of a function"),
        ('"y", ', "", "k.toml:9:.*lack the output y"),
        ('"m: i32"', '"m"', "k.toml:9:.*needs its type"),
        ('"m: i32"', '"q: i32"', "k.toml:9:.*unknown name 'q'"),
        ("\n\n[space]", "\ngrid = [1]\n[space]", "k.toml:10:.*called once"),
        ('"none"', '"$(touch made)"', "k.toml:12:.*one token"),
        ('"none"', '"1\\n#error"', "k.toml:12:.*one token"),
        ('"lost_term"]', '"lost_term"]\nconstraints = ["FAULT > 1"]', "k.toml:13:.*a number"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(cli, old, new, error):
    write(cli, SUM.replace(old, new))
    assert re.search(error, cli.run(TUNE, 2)[1], re.DOTALL)
    assert sorted(path.name for path in cli.folder.iterdir()) == ["faults.h", "k.toml", "total.c"]


def test_a_problem_that_it_cannot_take_is_refused(cli):
    write(cli)
    for flags, words in [
        ("k.toml --shape 8x100 --strides 1,8", "contiguous"),
        ("k.toml --shape 1..8x100", "no range"),
        ("k.toml --shape 8x100 --dynamic m", "exact sizes"),
        ("k.toml --shape 8x100 --target opencl", "--target cpu"),
        ("total.c", "kernel file"),
    ]:
        assert words in cli.run(f"tune {flags}", 2)[1]
    assert not (cli.folder / "warpfold.db").exists()


def test_an_error_in_an_include_has_its_own_line(cli):
    skipped = '#if 0\n#include "faults.h"\n#endif\n/*\n#include "k.toml"\n*/\n'
    write(cli, source="\ufeff" + (skipped + "bad one;\n" + SOURCE).replace("\n", "\r\n"))
    (cli.folder / "faults.h").write_text(HEADER + "bad two;\n")
    message = cli.json("check k.toml --shape 8x100", 1)["failures"][0]["message"]
    assert "total.c:7:" in message
    assert "faults.h:10:" in message


def test_the_tutorial_works(cli):
    def blocks(language):
        page = (ROOT / "docs" / "kernels.md").read_text()
        return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)

    def printed(*command):
        path = f"{Path(PROGRAM).parent}:{cli.environment['PATH']}"
        environment = cli.environment | {"PATH": path, "PYTHONPATH": str(ROOT / "python")}
        return subprocess.check_output(command, cwd=cli.folder, env=environment, text=True)

    for language, name in [("c", "row_sum.cl"), ("toml", "row_sum.toml")]:
        assert blocks(language)[0] == (ROOT / "examples" / name).read_text()
        shutil.copy(ROOT / "examples" / name, cli.folder)
    assert "for its own kernel" in printed("bash", "-euc", "".join(blocks("sh")))
    assert re.fullmatch(
        r"#define THREADS \d+\n#define ROWS \d\n", (cli.folder / "tuned.h").read_text()
    )
    own = f"import warpfold._command; warpfold._command.COMMAND = {PROGRAM!r}\n"
    assert "is the best of 3" in printed(sys.executable, "-Bc", own + blocks("python")[0])
    assert cli.query("SELECT DISTINCT status FROM trials") == ["correct"]


def test_a_t1_file_of_ktt_is_tuned_against_its_reference(cli):
    (cli.folder / "add.cl").write_text(
        "kernel void add(global int* y, int by, local int* spare) {\n"
        "  y[get_global_id(1) * get_global_size(0) + get_global_id(0)] += by + OFF;\n}\n"
    )
    vector = {"Type": "int32", "MemoryType": "Vector", "Size": 64, "FillType": "Generator"}
    knobs = {"OFF": "[1, 0]", "WIDTH": "[4, 5]"}
    file = {
        "ConfigurationSpace": {
            "TuningParameters": [{"Name": k, "Type": "uint", "Values": v} for k, v in knobs.items()]
        },
        "KernelSpecification": {
            "Language": "OpenCL",
            "KernelName": "add",
            "KernelFile": "add.cl",
            "GlobalSize": {"X": "16", "Y": "4"},
            "LocalSize": {"X": "WIDTH", "Y": "2"},
            "SharedMemory": 16,
            "Arguments": [
                vector | {"Name": "y", "DataSource": "i * i", "AccessType": "ReadWrite"},
                {"Type": "int32", "MemoryType": "Scalar", "FillValue": 7},
            ],
            "ReferenceArguments": [vector | {"TargetName": "y", "DataSource": "i**2 + 7"}],
        },
    }
    (cli.folder / "add.json").write_text(json.dumps(file, indent=1))
    assert cli.json("tune add.json --cache warm")["config"] == {"OFF": 0, "WIDTH": 4}
    statuses = ["constraints", "constraints", "correct", "correctness"]
    assert cli.query("SELECT status FROM trials ORDER BY status") == statuses

    assert cli.json("export -o bundle")["devices"][0]["timed"] == 1
    file["Budget"] = [{"Type": "ConfigurationFraction", "BudgetValue": 0.75}]
    (cli.folder / "add.json").write_text(json.dumps(file))
    assert "3 new trials" in cli.start("tune add.json --db other.db").communicate()[1]

    (cli.folder / "add.json").write_text(json.dumps(file, indent=1).replace("[4, 5]", "open('f')"))
    assert "add.json:12:16: unknown function 'open'" in cli.run("space add.json", 2)[1]


@pytest.mark.skipif(not T1.is_dir(), reason="../shared is absent")
def test_the_t1_files_of_others_have_their_counts(cli):
    table = (T1.parent / "SOURCES.md").read_text()
    counts = re.findall(r"^\| `(\w+\.json)` \| [\d,]+ \| ([\d,]+) \|$", table, re.MULTILINE)
    assert len(counts) == 5
    for name, count in counts:
        assert cli.json(f"space {T1 / name}")["size"] == int(count.replace(",", ""))
