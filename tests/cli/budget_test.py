"""One budget for a workload: its order, its totals, and how ranges resume."""

import re
import signal
import sqlite3
from contextlib import closing
from typing import Any

import pytest
from command import Command

WARM = "--cache warm"
RACES = "SELECT ended FROM covers"


def write(cli: Command, *entries: str) -> str:
    (cli.folder / "w.toml").write_text(f"workloads = [{', '.join(entries)}]")
    return f"tune --workload w.toml {WARM}"


def points(result: Any) -> list[str]:
    return [point["problem"] for point in result["points"]]


def test_every_default_runs_first_and_the_largest_stake_is_searched_next(cli: Command) -> None:
    tune = write(
        cli,
        '{ op = "min", shape = "8x64" }',
        '{ op = "max", shape = "1..64x32" }',
        '{ op = "sum", shape = "8x64", count = 1000000 }',
    )
    result = cli.json(f"{tune} --seconds 600 --trials 3")
    assert cli.query("SELECT is_default FROM trials ORDER BY id") == [1] * 4 + [0] * 8
    ops = cli.query("SELECT op FROM trials JOIN tasks ON tasks.id = task_id ORDER BY trials.id")
    assert ops[:6] == ["min", "max", "max", "sum", "sum", "sum"]
    assert cli.query("SELECT trials FROM finals") == [3] * 4
    assert result["problems"][1]["kernels"]


def test_totals_weigh_each_problem_by_its_count(cli: Command) -> None:
    tune = write(
        cli,
        '{ op = "sum", shape = "8x64", count = 3 }',
        '{ op = "max", shape = "1..64x32", count = 5 }',
        '{ op = "sum", shape = "4x64" }',
    )
    result = cli.json(f"{tune} --trials 2")
    large, ranged, small = result["problems"]
    by_op = {each["op"]: each for each in result["operators"]}
    for figure in ("default_time_us", "time_us"):
        sums = 3 * large[figure] + small[figure]
        maxes = 5 * sum(point[figure] for point in ranged["points"]) / len(ranged["points"])
        assert by_op["sum"][figure] == pytest.approx(sums)
        assert by_op["max"][figure] == ranged["total"][figure] == pytest.approx(maxes)
        assert result["total"][figure] == pytest.approx(sums + maxes)
    total = result["total"]
    assert (total["problems"], total["gain"]) == (3, total["default_time_us"] / total["time_us"])

    cli.forget_noise()
    rows = [line.split() for line in cli.text(f"{tune} --trials 2").splitlines()[-3:]]
    assert [(row[0], row[-1]) for row in rows] == [
        (each.get("op", "total"), f"{each['gain']:.2f}x") for each in [*result["operators"], total]
    ]


def test_progress_shows_the_total_and_the_time_left(cli: Command) -> None:
    process = cli.start(f"tune softmax --shape {{64,128}}x1000 {WARM} --seconds 600")
    assert process.stderr is not None
    status = next(line for line in process.stderr if line.startswith("total"))
    process.send_signal(signal.SIGINT)
    out = process.communicate()[0]
    assert re.match(
        r"total [\d.]+ us, [\d.]+x the default; \d+ trials, 0 failed, \d+ s left", status
    )
    assert (process.returncode, out.splitlines()[-1].split()[0]) == (130, "total")


def test_a_default_that_outlasts_the_budget_is_shown_and_explained(fake_gpu: Command) -> None:
    fake_gpu.environment["FAKE_SUM_HANGS"] = str(fake_gpu.folder / "hangs")
    process = fake_gpu.start(f"tune sum --shape 10x37 {WARM} --seconds 2")
    assert process.stderr is not None
    note = next(line for line in process.stderr if line.startswith("note"))
    status = next(line for line in process.stderr if "(for " in line)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert re.match("note: --seconds 2 (may not be|is not) enough", note)
    assert status.startswith("making the inputs and reference results of sum 10x37")


def test_a_problem_that_is_listed_twice_is_searched_once(cli: Command) -> None:
    entry = '{ op = "sum", shape = "1..8x64" }'
    first, second = cli.json(f"{write(cli, entry, entry)} --seconds 600 --trials 2")["problems"]
    assert (first["measured"], second["measured"], second["reused"]) == (2, 0, 2)
    assert (len(cli.query("SELECT id FROM finals")), bool(second["kernels"])) == (1, True)


@pytest.mark.parametrize("seconds", [(13, 600), (600, 7)])
def test_a_range_resumes_at_its_points_whatever_the_seconds(
    cli: Command, seconds: tuple[int, int]
) -> None:
    tune = f"tune sum --shape 1..4096x8 {WARM} --trials 1"
    first = cli.json(f"{tune} --seconds {seconds[0]}")
    raced = cli.query(RACES)
    assert len(points(first)) == {13: 2, 600: 4}[seconds[0]]
    cli.forget_noise()
    again = cli.json(f"{tune} --seconds {seconds[1]}")
    # The log has only the kernels that were kept, and one that was dropped may have been faster.
    for now, then in zip(again["points"], first["points"], strict=True):
        assert now.pop("best_us") >= then.pop("best_us")
    assert (again["points"], again["kernels"]) == (first["points"], first["kernels"])
    assert (again["measured"], cli.query(RACES)) == (0, raced)
    assert ("another --db would get 4, not 2" in cli.run(tune)[1]) == (seconds[0] == 13)


def test_a_range_races_again_only_for_a_new_winner_or_another_limit(fake_gpu: Command) -> None:
    # Every launch on the double takes the same time, so the default stays the winner.
    tune = f"tune sum --shape 1..64x37 {WARM}"
    first = fake_gpu.json(f"{tune} --trials 1")
    raced = fake_gpu.query(RACES)
    more = fake_gpu.json(f"{tune} --trials 2")
    assert (more["measured"], points(more), fake_gpu.query(RACES)) == (2, points(first), raced)
    assert fake_gpu.query("SELECT trials FROM finals") == [2, 2]
    fake_gpu.run(f"{tune} --trials 2 --kernels 5")
    assert fake_gpu.query(RACES) > raced


@pytest.mark.parametrize("tables", [["covers"], ["covers", "runs"]])
def test_a_noisy_range_is_timed_again_once(fake_gpu: Command, tables: list[str]) -> None:
    tune, lookup = f"tune sum --shape 1..64x37 {WARM} --trials 2", f"lookup sum --shape 9x37 {WARM}"
    fake_gpu.run(tune)
    raced = fake_gpu.query(RACES)
    with closing(sqlite3.connect(fake_gpu.folder / "warpfold.db")) as log, log:
        for table in tables:
            log.execute(f"UPDATE {table} SET noisy = TRUE")
    assert fake_gpu.json(lookup)["noisy"]
    assert "\nnoisy " in fake_gpu.text(lookup)
    assert fake_gpu.json("report")["ranges"][0]["noisy"]
    again = fake_gpu.json(tune)
    assert (again["measured"], again["noisy"], fake_gpu.json(lookup)["noisy"]) == (0, False, False)
    assert fake_gpu.query("SELECT count(*) FROM finals") == [2 * len(tables)]
    assert (quiet := fake_gpu.query(RACES)) > raced
    fake_gpu.run(tune)
    assert fake_gpu.query(RACES) == quiet


def test_a_winner_that_a_stopped_run_found_gets_its_race(cli: Command) -> None:
    tune = f"tune sum --shape 1..8x64 {WARM}"
    cli.run(f"{tune} --trials 2")
    raced = cli.query(RACES)
    # A final is due, and no trial is the default or an incumbent, so whichever wins is new.
    with closing(sqlite3.connect(cli.folder / "warpfold.db")) as log, log:
        log.executescript(
            "DELETE FROM finalists; DELETE FROM finals; UPDATE trials SET is_default = 0"
        )
    assert cli.json(f"{tune} --trials 2")["measured"] == 0
    assert cli.query(RACES) > raced
