"""Measures `warpfold report` on logs of 1,000,000 trials: time, peak memory and size.

    python3 bench/report_scale.py FOLDER [--tasks 10 5000 50000] [--make-only]

The logs stay in FOLDER for the next run. Their operators and recipes are from a short real tuning,
and their times are made up. It exits 1 if a report on one log is past a limit.
"""

import argparse
import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

PROGRAM = os.environ.get("WARPFOLD", str(Path(__file__).parents[1] / "build" / "warpfold"))
TRIALS = 1_000_000
MOST_SECONDS, MOST_MB, MOST_PAGE_MB = 5, 300, 10

KNOBS = {
    "vector_axis": "reduced kept",
    "vector": "1 2 4 8",
    "reduce": "thread subwarp warp block cluster grid",
    "group": "1 8 32 128 512",
    "splits": "1 2 8",
    "rows": "1 2 4 8",
    "rows_per_thread": "1 2 4",
    "combine": "shuffle tree",
    "passes": "separate online",
    "keep": "registers shared reload",
    "unroll": "1 2 4 8",
    "stream": "none loads stores both",
    "waves": "1 4",
    "prefetch": "0",
    "order": "memory",
}


def draw_configs(draw: random.Random, count: int) -> list[str]:
    settings = [[f"{knob}={value}" for value in values.split()] for knob, values in KNOBS.items()]
    configs: set[str] = set()
    while len(configs) < count:
        configs.add(",".join(map(draw.choice, settings)))
    return sorted(configs)


def draw_trials(draw: random.Random, configs: list[str]) -> Iterator[tuple[object, ...]]:
    """The first is the default, and the second the fastest. A tenth of the rest fail."""
    for number, config in enumerate(configs):
        if number > 1 and draw.random() < 0.1:
            message = f"y[{draw.randrange(4096)}] is {draw.random()}, not {draw.random()}"
            yield config, False, "correctness", message, None
        else:
            penalty = ("vector=1" in config) + ("reload" in config) / 2 + 0.1 + draw.random()
            yield config, number == 0, "correct", "", 100 * (1 + penalty * (number != 1))


def add_task(log: sqlite3.Connection, seed: int, number: int) -> int:
    m, n = 1 + number // 250 * 20, 16 + number % 250 * 64
    kept = (
        "op, backend, units, arch, cache, meaning, generator, dtype, batch_invariant, "
        "densest_index, varying_indices, contiguous_indices, patterns"
    )
    task: int = log.execute(
        f"INSERT INTO tasks (label, device, problem, plain_problem, sizes, bytes, {kept}) "
        f"SELECT ?1, ?2, ?3, ?3, ?4, ?5, {kept} FROM tasks WHERE id = ?6 RETURNING id",
        (
            f"{m}x{n} f32 axis 1",
            f"Made-up device {number % 3}",
            f"f32 i0={m} i1={n} f32[{n},1]@64 f32[{n},1]@64",
            f"[{m},{n}]",
            8 * m * n,
            seed,
        ),
    ).fetchone()[0]
    log.execute(
        "INSERT INTO recipes SELECT ?, source_id, written, problem, target, configs, constants "
        "FROM recipes WHERE task_id = ?",
        (task, seed),
    )
    log.execute(
        "INSERT INTO runs (id, task_id, started, host, driver, strategy, seed, copy_gbps) "
        "VALUES (?1, ?1, datetime(), '', '', 'random', 0, 300)",
        (task,),
    )
    return task


def add_final(log: sqlite3.Connection, task: int) -> None:
    fastest = "FROM trials WHERE task_id = ?1 AND status = 'correct' ORDER BY time_us"
    log.execute(
        "INSERT INTO finals (id, task_id, run_id, ended, winner_id, trials) "
        f"SELECT ?1, ?1, ?1, datetime(), id, 0 {fastest} LIMIT 1",
        (task,),
    )
    log.execute(
        "INSERT INTO finalists (final_id, trial_id, time_us, spread_us) "
        f"SELECT ?1, id, time_us, spread_us {fastest} LIMIT 6",
        (task,),
    )


def make_log(path: Path, tasks: int) -> None:
    seed_log = path.with_name("seed.db")
    for op in ("softmax", "layer_norm"):
        tune = f"tune {op} --shape 64x1024 --target cpu --cache warm --trials 2 --db".split()
        subprocess.run([PROGRAM, *tune, seed_log], check=True, capture_output=True)
    draw = random.Random(1)
    each = TRIALS // tasks
    pool = draw_configs(draw, max(each, 20_000))
    unfinished = shutil.copy(seed_log, path.with_suffix(".part"))
    with closing(sqlite3.connect(unfinished)) as log, log:
        log.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000")
        real = "SELECT config FROM trials WHERE task_id = ? ORDER BY id"
        seeds = [(seed, [row[0] for row in log.execute(real, (seed,))]) for seed in (1, 2)]
        for number, (seed, configs) in zip(range(tasks), itertools.cycle(seeds)):
            task = add_task(log, seed, number)
            log.executemany(
                "INSERT INTO trials (task_id, run_id, config, is_default, status, message, "
                "time_us, spread_us, samples, code, compile_ms) "
                f"VALUES ({task}, {task}, ?, ?, ?, ?, ?, 0.5, 9, '0123456789abcdef', 20)",
                draw_trials(draw, configs + draw.sample(pool, each - len(configs))),
            )
            add_final(log, task)
    Path(unfinished).rename(path)


def measure(log: Path, form: str, against: bool) -> bool:
    """Prints a row, and gives whether it passes. A comparison reads two logs, and is only shown."""
    output = log.with_suffix(f".{form}")
    command = [PROGRAM, "report", f"--db={log}", f"--format={form}", f"--output={output}"]
    command += [f"--against={log}"] * against
    start = time.perf_counter()
    child = os.posix_spawn(PROGRAM, command, os.environ)
    _, status, usage = os.wait4(child, 0)
    seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    size = output.stat().st_size / 1e6
    fits = seconds < MOST_SECONDS and peak < MOST_MB and (form != "html" or size < MOST_PAGE_MB)
    name = form + " --against" * against
    print(f"{log.stem:>6} {name:15} {seconds:7.2f} {peak:8.0f} {size:8.2f}", "" if fits else "over")
    return fits or against


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, nargs="+", default=[10, 5000, 50_000])
    parser.add_argument("--make-only", action="store_true")
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    logs = {tasks: asked.folder / f"{tasks}.db" for tasks in asked.tasks}
    missing = [tasks for tasks, log in logs.items() if not log.exists()]
    if asked.make_only:
        for tasks in missing:
            make_log(logs[tasks], tasks)
        return 0
    if missing:
        # In another process, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, *sys.argv, "--make-only"], check=True)

    print(" tasks format          seconds  peak MB  size MB")
    cases = [(form, False) for form in ("text", "json", "csv", "html")]
    cases += [("text", True), ("html", True)]
    fits = []
    for log in logs.values():
        with log.open("rb") as file:  # So that no run waits for the disk.
            while file.read(1 << 20):
                pass
        fits += [measure(log, *case) for case in cases]
    return 0 if all(fits) else 1


if __name__ == "__main__":
    sys.exit(main())
