"""Logs for the reports' tests: really tuned, and then edited."""

import json
import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

PROGRAM = os.environ.get("WARPFOLD", str(Path(__file__).parents[2] / "build" / "warpfold"))

HOSTILE = [
    "<script>",
    "=1+1",
    "'; drop table trials; --",
    '</script><!--<img src=x onerror="window.ran=1">\n\x1b[2J@',
]


def warpfold(*arguments: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def tune(log: Path, op: str | Path, shape: str, trials: int, target: str = "cpu") -> None:
    flags = f"--shape {shape} --trials {trials} --target {target} --cache warm".split()
    warpfold("tune", op, *flags, "--db", log)


def write_operator(folder: Path, name: str, factor: int) -> Path:
    """The factor gives it a meaning of its own."""
    path = folder / f"{name.replace('/', '')}.toml"
    path.write_text(
        f'name = {json.dumps(name)}\ninputs = ["x[m, n]"]\noutputs = ["y[m]"]\naxis = "n"\n'
        f'compute = ["y[m] = {factor} * sum(n: x[m, n])"]\n'
    )
    return path


@contextmanager
def edited(log: Path, copy: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(shutil.copy(log, copy))) as database, database:
        yield database


def add_task(
    log: sqlite3.Connection,
    n: int,
    time_us: float | None,
    spread_us: float = 0,
    **columns: str | int,
) -> None:
    """A problem like the first, with rows of n and one trial, which fails if it has no time."""
    rows = log.execute("SELECT * FROM tasks WHERE id = 1")
    task = dict(zip((column[0] for column in rows.description), rows.fetchone(), strict=True))
    task |= {"id": None, "label": f"7x{n}", "sizes": f"[7,{n}]"}
    task["problem"] = task["plain_problem"] = f"f32 i0=7 i1={n}"
    marks = ",".join("?" * len(task))
    added = log.execute(f"INSERT INTO tasks VALUES ({marks})", list((task | columns).values()))
    log.execute(
        "INSERT INTO runs (task_id, started, host, driver, strategy, seed) "
        "VALUES (?1, datetime('3000-01-01', ?1 || ' seconds'), '', '', '', 0)",
        (added.lastrowid,),
    )
    outcome = ("correct", "") if time_us else ("runtime", columns.get("op", "it crashed"))
    log.execute(
        "INSERT INTO trials (task_id, run_id, config, is_default, status, message, time_us, "
        "spread_us, samples, code, compile_ms) "
        "SELECT ?, 1, config, 1, ?, ?, ?, ?, 9, '', 0 FROM trials WHERE id = 1",
        (added.lastrowid, *outcome, time_us, spread_us),
    )


def make_pair(log: Path, folder: Path) -> tuple[Path, Path]:
    """An old log of another generator and a new one, with each verdict."""
    old, new = folder / "old.db", folder / "new.db"
    with edited(log, old) as before, edited(log, new) as after:
        cases = [(120, 0), (104, 0), (120, 8), (80, 0), (None, 0)]
        for n, (time_us, spread_us) in enumerate(cases, 1):
            add_task(before, n, 100, spread_us, generator=1)
            add_task(after, n, time_us, spread_us)
        add_task(after, 1, 100, generator=1)
        add_task(before, 6, 100)
        add_task(after, 6, 100, device="Another")
    return old, new
