"""Merging the logs of real runs. tests/log has the rules."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from command import Command

SUM = "sum --cache warm --shape"


def test_a_merged_log_serves_lookup_tune_and_export(cli: Command) -> None:
    tune = f"tune {SUM} 16x64 --strategy random --trials 3"
    shards = [cli.json(f"{tune} --seed {1000 * i} --db {i}.db") for i in (1, 2)]
    cli.run(f"tune {SUM} 64x64 --trials 1 --db 2.db")
    before = [(cli.folder / f"{i}.db").read_bytes() for i in (1, 2)]

    merged = cli.json("merge 1.db 2.db")
    (count,) = cli.query("SELECT count(*) FROM trials")
    assert 3 + 1 < count < 3 + 3 + 1  # Both tried the default.
    assert merged == {
        "new_tasks": 2,
        "new_trials": count,
        "tasks": 2,
        "trials": count,
        "unsettled": 1,
    }
    out, err = cli.run("merge --db reversed.db 2.db 1.db 2.db")
    assert out == f"reversed.db has {count} trials ({count} new) of 2 tasks (2 new)\n"
    assert "run the same tune" in err
    assert [(cli.folder / f"{i}.db").read_bytes() for i in (1, 2)] == before

    assert cli.json(f"lookup {SUM} 16x64")["time_us"] == min(each["time_us"] for each in shards)
    # The second is as near to one tuned problem as to the other.
    for line in (f"lookup {SUM} 16x64", f"lookup {SUM} 32x64"):
        assert cli.json(line) == cli.json(f"{line} --db reversed.db")

    resumed = cli.json(f"tune {SUM} 16x64 --trials 1")
    assert (resumed["reused"], resumed["measured"]) == (count - 1, 0)
    again = cli.json("merge warpfold.db reversed.db")
    assert (again["new_trials"], again["unsettled"]) == (0, 0)
    assert cli.json(f"lookup {SUM} 16x64")["time_us"] == resumed["time_us"]
    assert cli.json("export -o kernels.bundle")["devices"][0]["timed"] >= 2


def test_a_released_log_gets_the_traits_that_tune_would_store(cli: Command) -> None:
    (cli.folder / "g.txt").write_text("0 1\n0 2\n0 3\n3 0\n")
    (cli.folder / "w.toml").write_text(
        """workloads = [
          { op = "sum", shape = "1x1" },
          { op = "sum", shape = "2x3x4", axis = [0, 2], dtype = "i32" },
          { op = "softmax", shape = "4x8", axis = 0, strides = [-16, 2] },
          { op = "layer_norm", shape = "4x8", without = ["weight"], batch_invariant = true },
          { op = "spmm", graph = "g.txt", dims = { k = 2 } },
        ]"""
    )
    cli.run("tune --workload w.toml --cache warm --trials 1")
    shutil.copy(Path(__file__).with_name("version_2.sqlite"), cli.folder / "old.db")
    with closing(sqlite3.connect(cli.folder / "old.db")) as old:
        old.execute("ATTACH ? AS new", [str(cli.folder / "warpfold.db")])
        names = ",".join(row[1] for row in old.execute("PRAGMA main.table_info(tasks)"))
        copied = names.replace("id,", "id + 100,", 1)
        old.executescript(f"INSERT INTO tasks ({names}) SELECT {copied} FROM new.tasks")
    cli.run("merge old.db --db old.db")
    with closing(sqlite3.connect(cli.folder / "old.db")) as old:
        upgraded = [row[1:] for row in old.execute("SELECT * FROM tasks WHERE id > 100")]
    with closing(sqlite3.connect(cli.folder / "warpfold.db")) as new:
        assert upgraded == [row[1:] for row in new.execute("SELECT * FROM tasks")]
    assert len(upgraded) == 5


def test_merge_needs_logs_that_exist(cli: Command) -> None:
    assert "OTHER is required" in cli.run("merge", 2)[1]
    assert "absent.db: cannot open it" in cli.run("merge absent.db", 2)[1]
    assert not list(cli.folder.iterdir())
