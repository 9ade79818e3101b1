"""Logs that are shared, damaged, out of room or out of date, under the real command."""

import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from command import L2_NORM, PROGRAM, Command

PROBLEM = "sum --shape 8x16 --cache warm"
LOG = "--db logs/log.db"
READERS = [f"lookup {PROBLEM}", "report", "export -o out.bundle", "t4 -o out.json"]
WRITERS = [f"tune {PROBLEM} --trials 3", "merge other.db"]


@pytest.fixture(scope="module")
def logs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("logs")
    (folder / "logs").mkdir()
    Command(folder).run(f"tune {PROBLEM} --trials 1 {LOG}")
    Command(folder).run("tune max --shape 8x16 --cache warm --trials 1 --db other.db")
    return folder


@pytest.fixture
def log(cli: Command, logs: Path) -> Path:
    shutil.copytree(logs, cli.folder, dirs_exist_ok=True)
    return cli.folder / "logs" / "log.db"


def contents(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def execute(log: Path, script: str) -> None:
    with closing(sqlite3.connect(log)) as connection:
        connection.executescript(script)


def run_under(cli: Command, wrapper: list[str], line: str) -> subprocess.CompletedProcess[str]:
    command = [*wrapper, PROGRAM, *shlex.split(line)]
    return subprocess.run(
        command, cwd=cli.folder, env=cli.environment, capture_output=True, text=True
    )


def with_mounts(script: str) -> list[str]:
    """A wrapper that runs the script, in which "$@" is the command, with mounts of its own."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this machine allows no mount namespace")
    return [*unshare, "sh", "-c", script, "sh"]


@pytest.mark.parametrize("cause", ["truncated", "not a warpfold log", "format version 99"])
def test_a_bad_log_is_named_and_left_as_it_is(cli: Command, log: Path, cause: str) -> None:
    if cause == "truncated":
        os.truncate(log, log.stat().st_size // 8192 * 4096)
    elif cause == "format version 99":
        execute(log, "PRAGMA user_version = 99")
    else:
        log.unlink()
        execute(log, "CREATE TABLE trials (name)")
    before = contents(cli.folder)
    lines = [f"{line} {LOG}" for line in READERS + WRITERS]
    for line in [*lines, "merge other.db logs/log.db", "merge --db other.db logs/log.db"]:
        message = cli.run(line, 2)[1].partition("warpfold: logs/log.db: ")[2]
        assert cause in message, line
        assert contents(cli.folder) == before, line


@pytest.mark.parametrize("by", ["permissions", "mount"])
def test_a_log_in_a_read_only_folder_is_read_only(cli: Command, log: Path, by: str) -> None:
    if by == "mount":
        wrapper = with_mounts('mount --bind -o ro logs logs && exec "$@"')
    else:
        log.parent.chmod(0o555)
        # Permissions bind root only without this capability.
        wrapper = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    before = contents(log.parent)
    for line in [*(f"{line} {LOG}" for line in READERS), "merge logs/log.db"]:
        done = run_under(cli, wrapper, line)
        assert done.returncode == 0, done.stderr
    for line in WRITERS:
        for db in (LOG, "--db logs/new.db"):
            done = run_under(cli, wrapper, f"{line} {db}")
            assert (done.returncode, "read-only" in done.stderr) == (2, True), done.stderr
    assert contents(log.parent) == before


@pytest.mark.parametrize("db", [LOG, "--db logs/new.db"])
def test_a_full_disk_is_named_and_costs_the_log_nothing(cli: Command, log: Path, db: str) -> None:
    # The small disk is gone with the command, so what it holds by then is copied out.
    wrapper = with_mounts(
        "cp logs/log.db kept.db && mount -t tmpfs -o size=1m none logs && cp kept.db logs/log.db"
        ' && { cat /dev/zero >logs/ballast 2>/dev/null; "$@"; status=$?; rm logs/ballast;'
        " rm -rf after; cp -r logs after; exit $status; }"
    )
    outputs = ["report -o logs/out.txt", "export -o logs/out.bundle", "t4 -o logs/out.json"]
    for line in WRITERS + (outputs if db == LOG else []):
        done = run_under(cli, wrapper, f"{line} {db}")
        assert done.returncode == 2, done.stderr
        assert "disk is full" in done.stderr or "No space left" in done.stderr
        kept = {file.name: data for file, data in contents(cli.folder / "after").items() if data}
        assert kept == {"log.db": log.read_bytes()}, line
    assert run_under(cli, wrapper, f"lookup {PROBLEM} --exact {LOG}").returncode == 0


def test_eight_tunes_share_a_new_log_while_others_read(cli: Command) -> None:
    # In pairs on one problem. With two trials or more, each would hold a final of a second or so.
    writers = [
        cli.start(f"tune sum --shape {8 + i // 2}x16 --cache warm --trials 1 --jobs 1")
        for i in range(8)
    ]
    while any(writer.poll() is None for writer in writers):
        cli.run(f"lookup {PROBLEM}")
        if (cli.folder / "warpfold.db").exists():
            cli.run("report")
            cli.run("merge --db copy.db warpfold.db")
    for writer in writers:
        errors = writer.communicate()[1]
        assert writer.returncode == 0, errors
    assert cli.query("SELECT count(*) FROM best") == cli.query("SELECT count(*) FROM trials") == [4]
    assert cli.query("PRAGMA integrity_check") == ["ok"]
    assert cli.json("merge --db copy.db warpfold.db")["trials"] == 4


def test_what_makes_results_stale(cli: Command) -> None:
    file, problem = cli.folder / "l2.toml", "l2.toml --shape 8x16 --cache warm"

    def tune(text: str) -> tuple[int, int]:
        file.write_text(text)
        tuned = cli.json(f"tune {problem} --trials 1")
        return tuned["reused"], tuned["measured"]

    assert tune(L2_NORM) == (0, 1)
    renamed = L2_NORM.replace("n]", "column]").replace("n:", "column:").replace('"n"', '"column"')
    assert tune(f"# A comment.\n{renamed}") == (1, 0)
    assert tune(L2_NORM.replace("sqrt", "rsqrt")) == (0, 1)
    assert tune(L2_NORM) == (1, 0)

    execute(cli.folder / "warpfold.db", "UPDATE tasks SET generator = generator - 1")
    hint = cli.json(f"lookup {problem}")
    assert (hint["match"], hint["time_us"]) == ("nearest", None)
    assert tune(L2_NORM) == (0, 1)
    assert cli.query("SELECT count(*) FROM trials") == [3]
