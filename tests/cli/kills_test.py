"""`kill -9` at random moments of a run."""

import os
import random
import re
import select
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from command import PROGRAM, Command

PROBLEM = "softmax --shape 64x256 --cache warm"
KILLS_PER_LOG = 10


def processes_in(folder: Path) -> list[str]:
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink() == folder:
                found.append(link.parent.name)
    return found


def run_and_kill(cli: Command, trials: int, seconds: float) -> tuple[int, bool]:
    """The trials that it reported, and whether it still ran. On a terminal it reports each one."""
    terminal, other_end = os.openpty()
    command = [PROGRAM, "tune", *PROBLEM.split(), f"--trials={trials}"]
    with subprocess.Popen(
        command, cwd=cli.folder, env=cli.environment, stdout=other_end, stderr=other_end
    ) as process:
        time.sleep(seconds)
        process.kill()
    assert process.returncode in (0, -9)
    shown = b""
    while select.select([terminal], [], [], 0.01)[0]:
        shown += os.read(terminal, 1 << 16)
    os.close(terminal)
    os.close(other_end)
    return max(map(int, re.findall(rb"\[ *(\d+)/", shown)), default=0), process.returncode != 0


def test_a_killed_run_loses_nothing_and_leaves_no_process(tmp_path: Path) -> None:
    draw = random.Random(9)
    kills = reports = 0
    while kills < 100 or reports <= 10:
        cli = Command(tmp_path.resolve() / str(kills))
        cli.folder.mkdir(exist_ok=True)
        start = time.monotonic()
        cli.run(f"tune {PROBLEM} --trials 3 --db other.db")
        length = time.monotonic() - start  # So that the moments span a run on any machine.
        configs: list[str] = []
        for _ in range(KILLS_PER_LOG):
            reported, killed = run_and_kill(cli, len(configs) + 3, draw.uniform(0, length))
            kills += killed
            reports += killed and reported > 0
            deadline = time.monotonic() + 60
            while left := processes_in(cli.folder):
                assert time.monotonic() < deadline, f"{left} outlived the command"
                time.sleep(0.01)
            match = cli.json(f"lookup {PROBLEM}")["match"]  # It undoes a half-done write.
            if match == "default":
                assert reported == len(configs) == 0
                continue
            assert cli.query("PRAGMA integrity_check") == ["ok"]
            before, configs = configs, cli.query("SELECT config FROM trials ORDER BY id")
            assert configs[: len(before)] == before
            assert len(configs) >= reported
        resumed = cli.json(f"tune {PROBLEM} --trials {len(configs) + 1}")
        assert (resumed["reused"], resumed["measured"]) == (len(configs), 1)
