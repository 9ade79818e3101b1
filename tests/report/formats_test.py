"""Text, JSON and CSV from the command, and its exit status with --against."""

import csv
import io
import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from logs import HOSTILE, add_task, edited, make_pair, tune, warpfold, write_operator

FORMATS = ["text", "json", "csv", "html"]


def as_json(log: Path, *flags: str | Path, status: int = 0) -> Any:
    return json.loads(warpfold("report", "--db", log, "--json", *flags, status=status).stdout)


def as_csv(log: Path, *flags: str | Path, status: int = 0) -> list[dict[str, str]]:
    text = warpfold("report", "--db", log, "--format", "csv", *flags, status=status).stdout
    return list(csv.DictReader(io.StringIO(text), strict=True))


def test_csv_and_json_give_the_same_figures(log: Path) -> None:
    (task,), (row,) = as_json(log)["tasks"], as_csv(log)
    assert (row["op"], row["words"], row["outdated"]) == ("softmax", task["words"], "false")
    assert float(row["time_us"]) == task["best"]["time_us"]
    assert float(row["share_of_copy"]) == task["best"]["share_of_copy"]
    assert row["config"] == ",".join(f"{k}={v}" for k, v in task["best"]["config"].items())


def test_a_graphs_rows_are_its_segments(tmp_path: Path) -> None:
    problem = "spmm --dims i=10,j=20,e=50,k=8 --trials 1 --target cpu --cache warm --db"
    warpfold(*f"tune {problem}".split(), tmp_path / "log.db")
    ((cell,),) = (each["cells"] for each in as_json(tmp_path / "log.db")["maps"])
    assert (cell["m"], cell["n"]) == (80, 5)


def test_the_order_of_merging_changes_nothing(tmp_path: Path) -> None:
    logs = [tmp_path / f"{name}.db" for name in ("first", "second", "one", "other")]
    tune(logs[0], "softmax", "16x100", 4)
    tune(logs[1], "sum", "16x100", 1)
    problem = "softmax --shape 16x100 --target cpu --cache warm --trials 9 --strategy random"
    warpfold("tune", *problem.split(), "--db", logs[1])
    warpfold("merge", "--db", logs[2], logs[0], logs[1])
    warpfold("merge", "--db", logs[3], logs[1], logs[0])
    assert as_json(logs[2]) == as_json(logs[3])


def test_thousands_of_problems_keep_their_order_and_their_own_trials(
    log: Path, tmp_path: Path
) -> None:
    with edited(log, tmp_path / "many.db") as many:
        for n in range(1, 9000):
            add_task(many, n, n)
    tasks = as_json(tmp_path / "many.db")["tasks"][1:]
    assert [task["progress"] for task in tasks] == [[[1, n]] for n in range(1, 9000)]


@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_log_and_those_of_each_version_are_read(form: str, tmp_path: Path) -> None:
    (tmp_path / "empty.db").touch()
    assert warpfold("report", "--db", tmp_path / "empty.db", "--format", form).stdout.endswith("\n")
    for kept in (Path(__file__).parents[1] / "log" / "versions").glob("*.sqlite"):
        copy = shutil.copy(kept, tmp_path)
        assert "softmax" in warpfold("report", "--db", copy, "--format", form).stdout


def test_a_damaged_trial_late_in_a_log_is_bad_input(log: Path, tmp_path: Path) -> None:
    with edited(log, tmp_path / "odd.db") as odd:
        odd.execute(
            "WITH RECURSIVE k(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM k WHERE i < 5000) "
            "INSERT INTO trials (task_id, run_id, config, is_default, status, message, time_us, "
            "spread_us, samples, code, compile_ms) SELECT 1, 1, 'unroll=' || i, 0, "
            "iif(i < 4100, 'correct', 'odd'), '', 1e6, 0, 1, '', 0 FROM k"
        )
    assert "status 'odd'" in warpfold("report", "--db", tmp_path / "odd.db", status=2).stderr


def test_hostile_names_stay_text(tmp_path: Path) -> None:
    log = tmp_path / "log.db"
    for factor, name in enumerate(HOSTILE, 2):
        op = write_operator(tmp_path, name, factor)
        tune(log, op, "4x8", 1, "opencl" if name == HOSTILE[-1] else "cpu")
    with edited(log, tmp_path / "named.db") as named:
        named.execute("UPDATE tasks SET device = op")
        assert [row[0] for row in named.execute("SELECT op FROM best ORDER BY task_id")] == HOSTILE
    log = tmp_path / "named.db"

    assert [(task["op"], task["device"]) for task in as_json(log)["tasks"]] == [
        (name, name) for name in HOSTILE
    ]
    cells = [("'=1+1",) * 2 if name == "=1+1" else (name, name) for name in HOSTILE]
    for flags in ([], ["--against", str(log)]):
        assert [(row["op"], row["device"]) for row in as_csv(log, *flags)] == cells
    text = warpfold("report", "--db", log).stdout
    assert ("\x1b" in text, r"\x0a\x1b[2J@ 4x8" in text) == (False, True)

    op = write_operator(tmp_path, HOSTILE[2], 4)
    exact = ["--shape", "4x8", "--cache", "warm", "--exact"]
    warpfold("lookup", op, *exact, "--device", HOSTILE[2], "--db", log)
    export = ["export", "--target", "cpu", "--json", "--op", str(op)]
    bundle = warpfold(*export, "--db", tmp_path / "log.db", "-o", tmp_path / "kernels.bundle")
    assert json.loads(bundle.stdout)["devices"][0]["timed"] == 1


@pytest.mark.parametrize("name", ["+A1", "-A1", "@SUM(A1)", "\t=A1", "  =A1"])
def test_no_cell_starts_a_formula(name: str, log: Path, tmp_path: Path) -> None:
    with edited(log, tmp_path / "log.db") as copy:
        add_task(copy, 1, None, op=name, label=name, arch=name)
    row = as_csv(tmp_path / "log.db")[1]
    assert {row["op"], row["label"], row["arch"], row["main_cause"]} == {f"'{name}"}


def test_against_judges_each_problem_across_generators(log: Path, tmp_path: Path) -> None:
    old, new = make_pair(log, tmp_path)
    expected = [
        ("7x5", "failing"),
        ("7x1", "slower"),
        ("7x6", "only_old"),
        ("7x6", "only_new"),
        ("7x4", "faster"),
        ("7x3", "same"),  # Within its noise.
        ("7x2", "same"),  # Within the tolerance.
        ("16x100 f32 axis 1", "same"),
    ]
    found = as_json(new, "--against", old, status=1)
    for rows in (found["changes"], as_csv(new, "--against", old, status=1)):
        assert [(row["label"], row["verdict"]) for row in rows] == expected
    slower = found["changes"][1]
    assert (slower["ratio"], slower["threshold"], slower["old"]["generator"]) == (1.2, 0.05, 1)

    done = warpfold("report", "--db", new, "--against", old, status=1)
    assert "2 of 6 problems did worse" in done.stderr
    (line,) = (line for line in done.stdout.splitlines() if "7x1" in line)
    assert line.split()[-9:-3] == ["100.00", "us", "120.00", "us", "+20.0%", "5%"]
    assert done.stdout.endswith(
        "1 slower, 1 failing, 1 faster, 3 within noise or 5%; "
        "1 only in the old log, 1 only in the new\n"
    )


@pytest.mark.parametrize(("tolerance", "slower"), [("1%", 2), ("0.01", 2), (" 25 %", 0), ("0", 2)])
def test_the_tolerance(tolerance: str, slower: int, log: Path, tmp_path: Path) -> None:
    old, new = make_pair(log, tmp_path)
    found = as_json(new, "--against", old, "--tolerance", tolerance, status=1)
    assert found["counts"]["slower"] == slower


@pytest.mark.parametrize("form", FORMATS)
def test_the_status_is_the_same_in_every_format(form: str, log: Path, tmp_path: Path) -> None:
    old, new = make_pair(log, tmp_path)
    flags = ["--format", form, "-o", str(tmp_path / "out")]
    assert warpfold("report", "--db", new, "--against", old, *flags, status=1).stdout == ""
    assert "7x1" in (tmp_path / "out").read_text()
    warpfold("report", "--db", new, "--against", log, *flags)
    warpfold("report", "--db", log, "--against", new, *flags)


def test_comparing_nothing_does_not_pass(log: Path, tmp_path: Path) -> None:
    with edited(log, tmp_path / "other.db") as other:
        other.execute("UPDATE tasks SET device = 'Another'")
    done = warpfold("report", "--db", log, "--against", tmp_path / "other.db", status=1)
    assert "no tuned problem and device in common" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--against absent.db", "absent.db"),
        ("--against old.db -o old.db", "the log itself"),
        ("--against old.db --tolerance 5", "write 5% or 500%"),
        ("--against old.db --tolerance=-1%", "0 or more"),
        ("--against old.db --tolerance some", "a number"),
        ("--tolerance 5%", "requires --against"),
        ("--json --format csv", "excludes"),
        ("--format pdf", "pdf"),
        ("--format html -o absent/page.html", "cannot write"),
    ],
)
def test_bad_input(
    flags: str, cause: str, log: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    shutil.copy(log, "old.db")
    assert cause in warpfold("report", "--db", log, *flags.split(), status=2).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [log.read_bytes()]
