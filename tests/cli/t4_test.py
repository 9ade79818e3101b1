"""T4 results and Kernel Tuner caches, in and out."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from command import Command

SHARED = Path(__file__).parents[3] / "shared"
FORMATS = SHARED / "formats"
needs_shared = pytest.mark.skipif(not FORMATS.exists(), reason=f"{FORMATS} is absent")

REPLAY = "--trials 4 --seeds 6"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("tuned")
    Command(folder).run("tune sum --shape 16x64 --cache warm --trials 8 --record sum.csv")
    Command(folder).run("tune max --shape 16x64 --cache warm --trials 1")
    return folder


def edit_log(cli: Command, script: str) -> None:
    with closing(sqlite3.connect(cli.folder / "warpfold.db")) as log:
        log.executescript(script)


def export(cli: Command, op: str) -> Any:
    cli.run(f"t4 --op {op} -o out.json")
    return json.loads((cli.folder / "out.json").read_text())


def test_t4_has_the_logs_trials_and_replays_as_the_recording(cli: Command, tuned: Path) -> None:
    shutil.copytree(tuned, cli.folder, dirs_exist_ok=True)
    results = export(cli, "sum")["results"]
    logged = "FROM trials WHERE task_id = 1 ORDER BY id"
    assert [
        ",".join(f"{knob}={value}" for knob, value in each["configuration"].items())
        for each in results
    ] == cli.query(f"SELECT config {logged}")
    assert isinstance(results[0]["configuration"]["vector"], int)
    assert [each["measurements"][0] for each in results] == [
        {"name": "time", "value": time_ms, "unit": "ms"}
        for time_ms in cli.query(f"SELECT time_us / 1000 {logged}")
    ]

    cli.run("t4 --op sum -o out.json.gz")
    assert json.loads(gzip.decompress((cli.folder / "out.json.gz").read_bytes()))["results"]
    ours, recorded = (cli.json(f"replay {file} {REPLAY}") for file in ("out.json.gz", "sum.csv"))
    assert ours["size"] == 8
    assert ours["fractions"] == pytest.approx(recorded["fractions"], rel=1e-5)
    assert ours["best_time_us"] == pytest.approx(recorded["best_time_us"], rel=1e-5)


@needs_shared
def test_t4_is_valid_with_every_status(cli: Command, tuned: Path) -> None:
    jsonschema = pytest.importorskip("jsonschema")
    shutil.copytree(tuned, cli.folder, dirs_exist_ok=True)
    failures = ["constraints", "compile", "runtime", "correctness", "timeout"]
    for number, status in enumerate(failures, 2):
        edit_log(
            cli,
            f"UPDATE trials SET status = '{status}', time_us = NULL,"
            f" message = CAST(x'22ff' AS TEXT) WHERE id = {number}",
        )
    document = export(cli, "sum")
    jsonschema.validate(document, json.loads((FORMATS / "t4_results_schema.json").read_text()))
    assert [(each["invalidity"], each["correctness"]) for each in document["results"][:6]] == [
        ("correct", 1),
        *((status, 0) for status in failures),
    ]
    assert cli.json("replay out.json")["size"] == 8


def test_t4_writes_a_file_for_each_task_whatever_its_names(cli: Command, tuned: Path) -> None:
    shutil.copytree(tuned, cli.folder, dirs_exist_ok=True)
    assert "give -o a folder" in cli.run("t4 -o out.json", 2)[1]
    assert "is the log itself" in cli.run("t4 -o warpfold.db", 2)[1]
    assert "cannot make the folder" in cli.run("t4 -o sum.csv", 2)[1]
    assert "no trials of min" in cli.run("t4 -o out --op sum --op min", 1)[1]
    assert "no trials on H100" in cli.run("t4 -o out --device H100", 1)[1]

    edit_log(cli, """UPDATE tasks SET op = '../"x', device = 'NVIDIA H100 <script>'""")
    files = cli.json("t4 -o out/all --device h100")["files"]
    assert [each["trials"] for each in files] == [8, 1]
    assert {cli.folder / each["file"] for each in files} == set(cli.folder.glob("out/all/x.*.json"))
    assert json.loads((cli.folder / files[1]["file"]).read_text())["metadata"]["op"] == '../"x'


@needs_shared
def test_published_files_replay_as_their_csv(cli: Command) -> None:
    packed = (SHARED / "spaces/convolution_milo/A100.csv.gz").read_bytes()
    header, *rows = gzip.decompress(packed).decode().splitlines()
    assert header.startswith("block_size_x,block_size_y,")
    lines = [line.split(",", 2)[2] for line in [header, *rows] if line.startswith(("bl", "80,8,"))]
    (cli.folder / "same.csv").write_text("\n".join(lines))
    expected = cli.json(f"replay same.csv {REPLAY}")
    assert expected["size"] == 88

    cache = (FORMATS / "kernel_tuner_cache.json").read_bytes()
    (cli.folder / "open.json.gz").write_bytes(gzip.compress(cache.rstrip()[:-3] + b","))
    for file in (FORMATS / "t4_results.json", FORMATS / "kernel_tuner_cache.json", "open.json.gz"):
        replayed = cli.json(f"replay {file} {REPLAY}")
        assert replayed["size"] == 88
        assert replayed["fractions"] == pytest.approx(expected["fractions"], rel=1e-4)
        assert replayed["best_time_us"] == pytest.approx(expected["best_time_us"], rel=1e-4)
        primed = cli.json(f"replay same.csv --trials 1 --seeds 3 --prior {file}")
        assert primed["fraction_of_optimum"] == 1


@needs_shared
def test_ktts_results_are_in_microseconds(cli: Command) -> None:
    replayed = cli.json(f"replay {FORMATS / 'ktt_t4_results.json'} --trials 4")
    assert replayed["best_time_us"] == pytest.approx(3003.456)
