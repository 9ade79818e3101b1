import contextlib
import importlib.metadata
import os
import re
import signal
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import warpfold

PACKAGE = Path(warpfold.__file__).parent
SCRIPT = Path(sys.executable).with_name("warpfold")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_the_package_is_an_installed_one_with_its_command() -> None:
    assert PACKAGE.is_relative_to(sys.prefix) and (PACKAGE / "py.typed").exists()
    assert warpfold.__version__ == importlib.metadata.version("warpfold")
    printed = subprocess.check_output([SCRIPT, "--version"], text=True)
    assert printed == f"warpfold {warpfold.__version__}\n"
    assert subprocess.run([SCRIPT, "nonsense"], capture_output=True).returncode == 2


def test_a_row_of_a_view_does_not_depend_on_its_batch() -> None:
    warpfold.tune("softmax", "1..8x300", target="cpu", cache="warm", trials=3, batch_invariant=True)
    warpfold.export("k.bundle")
    softmax = warpfold.load("k.bundle").softmax
    x = np.random.default_rng(0).standard_normal((64, 5, 300), np.float32)[:, -1]
    assert softmax.lookup(x).batch_invariant
    assert not softmax.lookup(x[:, :299]).batch_invariant
    np.testing.assert_array_equal(softmax(x[3:4]), softmax(x)[3:4])
    np.testing.assert_array_equal(softmax(x.copy()), softmax(x))


def test_the_wheel_needs_only_what_every_linux_has() -> None:
    everywhere = r"lib(c|m|dl|pthread|rt|z|gcc_s|stdc\+\+)\.so"
    (extension,) = PACKAGE.glob("_runtime*.so")
    assert extension.stat().st_size < 2 << 20
    for file in (extension, PACKAGE / "bin" / "warpfold"):
        needed = re.findall(r"(\S+) => (\S+)", subprocess.check_output(["ldd", file], text=True))
        assert any("tbb" in name for name, _ in needed)
        for name, path in needed:
            assert re.match(everywhere, name) or Path(path).is_relative_to(sys.prefix), name


def test_tune_lookup_export_load() -> None:
    problem: dict[str, Any] = {"dtype": np.float64, "axis": 0, "target": "cpu", "db": "-a b.db"}
    lines: list[str] = []
    assert warpfold.lookup("softmax", (40, 6), **problem).match == "default"
    tuned = warpfold.tune("softmax", (40, 6), trials=3, progress=lines.append, **problem)
    assert (tuned.measured, tuned.reused, tuned.failed, tuned.bytes) == (3, 0, 0, 2 * 40 * 6 * 8)
    assert "softmax 40x6 f64 axis 0" in lines[0]
    tuned = warpfold.tune("softmax", "40x6", trials=3, **problem)
    assert (tuned.measured, tuned.reused) == (0, 3)

    found = warpfold.lookup("softmax", (40, 6), **problem)
    assert (found.match, found.config) == ("exact", tuned.config)
    (device,) = warpfold.export("b", db="-a b.db").devices
    assert (device.operators, device.timed) == (1, 1)
    softmax, x = warpfold.load("b").softmax, np.zeros((40, 6))
    aligned = softmax(x, axis=0)
    np.testing.assert_allclose(aligned, 1 / 40)
    assert softmax.lookup(aligned, axis=0) == replace(found, batch_invariant=False)
    assert softmax.lookup(x, axis=0).match != "default"


def test_ranges_lists_and_workloads() -> None:
    quick: dict[str, Any] = {"target": "cpu", "trials": 1, "cache": "warm"}
    cover = warpfold.tune("sum", (range(1, 200), 16), kernels=2, **quick)
    assert cover.config is None and 1 <= len(cover.kernels) <= 2
    assert len(cover.points) > 1
    assert all(point.kernel < len(cover.kernels) and point.time_us > 0 for point in cover.points)
    assert str(cover.problem).startswith("1..199x16")

    several = warpfold.tune("max", ([2, 3], np.int64(16)), **quick)
    assert [str(each.problem).split()[0] for each in several.problems] == ["2x16", "3x16"]

    Path("w.toml").write_text('workloads = [{ op = "min", shape = [4, 8] }]')
    assert [each.op for each in warpfold.tune(workload=Path("w.toml"), **quick).problems] == ["min"]


def test_every_keyword_of_a_problem_reaches_the_command() -> None:
    def label(op: str | Path, shape: Any = None, **problem: Any) -> str:
        lines: list[str] = []
        warpfold.tune(op, shape, trials=1, target="cpu", progress=lines.append, **problem)
        return "\n".join(lines)

    assert "4x8 bf16 axis 1 strides 16,1 alignment 8 dynamic m" in label(
        "rms_norm",
        (4, 8),
        dtype="bfloat16",
        strides=(16, 1),
        alignment=8,
        dynamic="m",
        scalars={"eps": np.float32(1e-6)},
    )
    assert "batch-invariant" in label("sum", (2, 3, 4), axis=(1, -1), batch_invariant=True)
    assert "k=5" in label("sddmm", dims={"e": 9, "i": 4, "j": 4, "h": 1, "k": 5})
    np.save("x.npy", np.ones((3, 5), np.float32))
    Path("sum").write_text(
        'name = "own"\ninputs = ["x[m, n]"]\noutputs = ["y[m]"]\n'
        'compute = ["y[m] = max(n: x[m, n])"]'
    )
    assert "own 3x5" in label(Path("sum"), inputs={"x": Path("x.npy")})


def test_a_scalar_that_was_tuned_with_another_value_must_be_given() -> None:
    warpfold.tune("causal_softmax", (4, 4), scalars={"scale": 0.125}, trials=1, target="cpu")
    warpfold.export("scaled.bundle")
    softmax, x = warpfold.load("scaled.bundle").causal_softmax, np.eye(4, dtype=np.float32)
    with pytest.raises(warpfold.InputError, match=r"scale=0\.125, but the default is 1;"):
        softmax(x, offset=0)
    assert softmax(x, scale=1)[1, 1] == pytest.approx(np.e / (1 + np.e))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"op": "softmx"}, warpfold.InputError, "softmx"),
        ({"op": "--help"}, warpfold.InputError, "--help"),
        ({"dtype": np.complex64}, warpfold.InputError, "complex64"),
        ({"shape": (range(0), 4)}, warpfold.InputError, "holds no size"),
        ({"db": ""}, warpfold.InputError, "db is empty"),
        ({"trials": 0}, warpfold.InputError, "at least 1"),
        ({"shape": (2.5, 4)}, TypeError, "float"),
        ({"shape": range(1, 4)}, TypeError, "a size for each axis"),
        ({"axis": None}, TypeError, "'all'"),
        ({"axes": 1}, TypeError, "unknown keyword 'axes'"),
    ],
)
def test_bad_arguments(arguments: dict[str, Any], error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        warpfold.tune(**{"op": "softmax", "shape": (4, 4), "target": "cpu", **arguments})
    assert not list(Path().iterdir())


def processes_in(folder: Path) -> list[str]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder and int(process.name) != os.getpid():
                found.append(process.name)
    return found


TUNING_FOR_AN_HOUR = """
import signal, warpfold
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
try:
    warpfold.tune("softmax", (64, 1000), target="cpu", seconds=3600, progress=True)
except KeyboardInterrupt:
    print("interrupted")
"""


# A terminal signals the whole group; a notebook may signal Python alone.
@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_c_keeps_the_trials_and_leaves_no_process(send: Any, tmp_path: Path) -> None:
    with subprocess.Popen(
        [sys.executable, "-c", TUNING_FOR_AN_HOUR],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as python:
        assert python.stderr is not None
        next(line for line in python.stderr if " us " in line)
        assert len(processes_in(tmp_path)) > 2
        send(python.pid, signal.SIGINT)
        printed, _ = python.communicate(timeout=60)
    assert (printed, python.returncode) == ("interrupted\n", 0)
    assert not processes_in(tmp_path)
    with contextlib.closing(sqlite3.connect("warpfold.db")) as log:
        ((trials,),) = log.execute("select count(*) from trials")
    assert warpfold.tune("softmax", (64, 1000), target="cpu", trials=1).reused == trials > 0


def test_an_error_in_the_progress_function_stops_the_command(tmp_path: Path) -> None:
    def fail(line: str) -> None:
        if " us " in line:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        warpfold.tune("softmax", (64, 1000), target="cpu", seconds=3600, progress=fail)
    assert not processes_in(tmp_path)
