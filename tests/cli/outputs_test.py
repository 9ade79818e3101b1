"""No output replaces an input or another output, and each is written whole or not at all."""

import os
import resource
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from command import L2_NORM, PROGRAM, Command, draw

TWO = L2_NORM.replace('["y[m]"]', '["y[m]", "z[m, n]"]').replace(
    "compute = [", 'compute = ["z[m, n] = 2 * x[m, n]", '
)
LOG = "--db v.db"
RUN = "run two.toml --in x=x.npy"
TUNE = "tune sum --shape 8x16 --cache warm --trials 1"
EMIT = "emit sum --shape 8x16 --form ir"
GRAPH = "spmm --graph g.txt --dims k=2"


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("files")
    Command(folder).run(f"{TUNE} {LOG}")
    shutil.copy(folder / "v.db", folder / "old.db")
    np.save(folder / "x.npy", draw(8, 1024))
    (folder / "two.toml").write_text(TWO)
    (folder / "g.txt").write_text("0 1\n1 0\n")
    (folder / "w.toml").write_text('workloads = [{ op = "spmm", graph = "g.txt", dims = "k=2" }]')
    (folder / "out.json").write_text("earlier")
    return folder


@pytest.fixture(autouse=True)
def _files(cli: Command, files: Path) -> None:
    shutil.copytree(files, cli.folder, dirs_exist_ok=True)


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def run_with(cli: Command, line: str, **options: Any) -> subprocess.CompletedProcess[bytes]:
    command = [PROGRAM, *shlex.split(line)]
    return subprocess.run(
        command, cwd=cli.folder, env=cli.environment, stderr=subprocess.PIPE, **options
    )


@pytest.mark.parametrize(
    ("line", "file", "what"),
    [
        (f"{RUN} {LOG} --out y=", "v.db", "the log itself"),
        (f"{RUN} --out y=", "x.npy", "the input x"),
        (f"{RUN} --out y=", "two.toml", "the operator's file"),
        (f"{RUN} --out y=out.json --out z=", "out.json", "also the output out.json"),
        ("run spmm --graph g.txt --in x=x.npy --out y=", "g.txt", "the graph"),
        ("emit two.toml --shape 8x16 -o ", "two.toml", "the operator's file"),
        ("emit sum --in x=x.npy -o ", "x.npy", "the input x"),
        (f"emit {GRAPH} -o ", "g.txt", "the graph"),
        (f"report {LOG} -o ", "v.db", "the log itself"),
        (f"report {LOG} --against old.db -o ", "old.db", "the log itself"),
        (f"export {LOG} -o ", "v.db", "the log itself"),
        ("export --op two.toml -o ", "two.toml", "the operator's file"),
        (f"t4 {LOG} -o ", "v.db", "the log itself"),
        (f"{TUNE} {LOG} --record ", "v.db", "the log itself"),
        ("tune sum --in x=x.npy --record ", "x.npy", "the input x"),
        ("tune --workload w.toml --record ", "w.toml", "the workload"),
        ("tune --workload w.toml --record ", "g.txt", "the graph"),
    ],
)
def test_no_name_of_an_input_is_an_output(cli: Command, line: str, file: str, what: str) -> None:
    (cli.folder / "soft").symlink_to(file)
    (cli.folder / "hard").hardlink_to(cli.folder / file)
    (cli.folder / "here").symlink_to(".")
    before = contents(cli.folder)
    for name in (file, "soft", "hard", f"here/../{cli.folder.name}/./{file}"):
        assert f"{name} is {what}; choose another file" in cli.run(line + name, 2)[1]
    assert contents(cli.folder) == before


def test_files_that_do_not_exist_yet_can_clash(cli: Command) -> None:
    (cli.folder / "dangling").symlink_to("new")
    shutil.copy(cli.folder / "old.db", cli.folder / "new-journal")
    before = contents(cli.folder)
    for line, cause in [
        (f"{RUN} --out y=new --out z=dangling", "also the output new"),
        (f"{TUNE} --db new --record dangling", "the log itself"),
        (f"{TUNE} --db new --record absent/r.csv", "there is no folder"),
        (f"report {LOG} -o v.db-journal", "the log's journal"),
        ("merge --db new new-journal", "one of the logs to add"),
    ]:
        assert cause in cli.run(line, 2)[1]
    assert contents(cli.folder) == before


def test_a_file_in_t4s_folder_may_lead_to_the_log(cli: Command) -> None:
    file = cli.folder / cli.json(f"t4 {LOG} -o t4")["files"][0]["file"]
    file.unlink()
    file.symlink_to("../v.db")
    assert "is the log itself" in cli.run(f"t4 {LOG} -o t4", 2)[1]


def test_a_built_in_name_is_no_file(cli: Command) -> None:
    for _ in range(2):
        cli.run(f"{EMIT} -o sum")
    assert (cli.folder / "sum").read_text() == cli.text(EMIT)


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        (f"{EMIT} -o out.json", 64),
        (f"report {LOG} -o out.json", 64),
        (f"report {LOG} --against old.db --json -o out.json", 64),
        (f"t4 {LOG} -o out.json", 64),
        (f"report {LOG} -o new.txt", 64),
        # Its first output fits, and yet must not be written.
        (f"{RUN} --out y=out.json --out z=z.npy", 30_000),
    ],
)
def test_an_output_that_does_not_fit_changes_nothing(cli: Command, line: str, limit: int) -> None:
    before = contents(cli.folder)
    done = run_with(
        cli, line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert (done.returncode, b"File too large" in done.stderr) == (2, True), done.stderr
    assert contents(cli.folder) == before


def test_an_output_keeps_its_link_and_its_mode(cli: Command) -> None:
    file, link = cli.folder / ("n" * 255), cli.folder / "link"
    link.symlink_to(file.name)
    cli.run(f"report {LOG} -o link")
    file.chmod(0o640)
    cli.run(f"{EMIT} -o link")
    assert link.is_symlink()
    assert (file.read_text(), file.stat().st_mode & 0o777) == (cli.text(EMIT), 0o640)


def test_pipes_and_devices_are_written_directly(cli: Command) -> None:
    code = cli.text(EMIT)
    assert cli.text(f"{EMIT} -o /dev/stdout") == code
    with (cli.folder / "out.json").open("a") as file:
        assert run_with(cli, f"{EMIT} -o /dev/stdout", stdout=file).returncode == 0
    assert (cli.folder / "out.json").read_text() == "earlier" + code

    os.mkfifo(cli.folder / "pipe")
    writer = cli.start(f"{EMIT} -o pipe")
    assert (cli.folder / "pipe").read_text() == code
    assert (writer.communicate(), writer.returncode) == (("", ""), 0)

    cli.run(f"{RUN} --out y=/dev/null --out z=/dev/null")
    assert "No space left" in cli.run(f"{EMIT} -o /dev/full", 2)[1]
