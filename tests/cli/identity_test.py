"""Operators that share timings keep their own names and defaults."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from command import Command

FLAGS = "--trials 1 --cache warm"
RMS_NORM = Path(__file__).parents[2] / "configs/ops/rms_norm.toml"


def write(cli, name, scale, reducer="sum", x="x"):
    (cli.folder / f"{name}.toml").write_text(
        f'name = "{name}"\ninputs = ["{x}[m, n]"]\noutputs = ["y[m]"]\naxis = "n"\n'
        f'scalars = {{ scale = {scale} }}\ncompute = ["y[m] = scale * {reducer}(n: {x}[m, n])"]\n'
    )


def tune(cli, name, scale, shape="4x8", flags="", **changes):
    write(cli, name, scale, **changes)
    return cli.json(f"tune {name}.toml --shape {shape} {FLAGS} {flags}")


def in_bundle(cli, sql):
    with closing(sqlite3.connect(cli.folder / "b")) as bundle:
        return bundle.execute(sql).fetchall()


def export(cli, flags="", left_out=()):
    """Each operator's default."""
    result = cli.json(f"export -o b {flags}")
    assert len(result["left_out"]) == len(left_out), result["left_out"]
    assert all(why in each["why"] for why, each in zip(left_out, result["left_out"], strict=True))
    operators = in_bundle(cli, "SELECT name, signature FROM operators")
    return {name: json.loads(text)["scalars"][0]["value"] for name, text in operators}


def required(cli):
    return in_bundle(cli, "SELECT DISTINCT value FROM entry_scalars")


def test_the_file_tuned_last_gives_the_defaults_though_nothing_was_measured(cli: Command) -> None:
    tune(cli, "own", 0.5)
    tune(cli, "own", 0.5, "4x16")
    assert tune(cli, "own", 3.0)["measured"] == 0
    assert export(cli) == export(cli, "--op own") == {"own": 3}
    assert required(cli) == []
    tune(cli, "own", 0.5, "4x16")
    assert export(cli) == {"own": 0.5}


def test_a_formula_that_comes_back_takes_its_name_back(cli: Command) -> None:
    tune(cli, "own", 0.5)
    tune(cli, "own", 2.0, reducer="max")
    tune(cli, "own", 0.5)
    assert export(cli, left_out=["was tuned later"]) == {"own": 0.5}


def test_two_names_share_times_and_nothing_else(cli: Command) -> None:
    tune(cli, "half", 0.5)
    assert tune(cli, "triple", 3.0, x="values", flags="--set scale=7")["measured"] == 0
    assert export(cli) == {"half": 0.5, "triple": 3}
    timed = "SELECT op, count(time_us) FROM contents GROUP BY op"
    assert in_bundle(cli, timed) == [("half", 1), ("triple", 1)]
    assert [task["op"] for task in cli.json("report")["tasks"]] == ["half", "triple"]
    assert export(cli, "--op half") == {"half": 0.5}
    assert required(cli) == []
    assert export(cli, "--op triple") == {"triple": 3}
    assert required(cli) == [(7,)]
    cli.run("t4 --op triple -o t4.json")
    assert json.loads((cli.folder / "t4.json").read_text())["metadata"]["op"] == "triple"


def test_merged_logs_keep_both_names_and_the_latest_defaults(cli: Command) -> None:
    tune(cli, "half", 0.25, flags="--db 1.db")
    tune(cli, "triple", 3.0, flags="--db 2.db")
    tune(cli, "half", 0.5, flags="--db 2.db")
    cli.run("merge 2.db 1.db")
    assert export(cli) == {"half": 0.5, "triple": 3}


def test_a_value_that_became_the_default_need_not_be_given(cli: Command) -> None:
    tune(cli, "own", 0.5, flags="--set scale=3")
    write(cli, "own", 3.0)
    assert export(cli, "--op own.toml") == {"own": 3}
    assert required(cli) == []


def test_a_workload_that_sets_a_scalar_for_one_of_two_equal_problems(cli: Command) -> None:
    write(cli, "own", 0.5)
    problem = 'op = "own.toml", shape = "4x8"'
    (cli.folder / "w.toml").write_text(
        f"workloads = [{{{problem}}}, {{{problem}, set = {{scale = 2}}}}]"
    )
    cli.run(f"tune --workload w.toml {FLAGS}")
    export(cli)
    assert required(cli) == [(2,)]


def test_a_copy_of_a_built_in_operator_keeps_its_defaults(cli: Command) -> None:
    text = RMS_NORM.read_text()
    (cli.folder / "copy.toml").write_text(text.replace("1e-5", "1e-3"))
    cli.run(f"tune copy.toml --shape 4x8 {FLAGS}")
    assert export(cli, "--op rms_norm") == {"rms_norm": 1e-3}
    assert "two operators named" in cli.run(f"export -o b --op rms_norm --op {RMS_NORM}", 2)[1]


def test_a_released_log_exports_its_last_defaults_and_names_what_it_lacks(cli: Command) -> None:
    """Its runs: `own` with 0.5 at 4x8 and 4x16, and with 3 at 4x8; `half`, and then `triple`."""
    shutil.copy(Path(__file__).with_name("version_2.sqlite"), cli.folder / "warpfold.db")
    left_out = cli.json("export -o b")["left_out"]
    assert "only the file of triple" in next(e["why"] for e in left_out if e["what"] == "half")
    defaults = "SELECT name, signature ->> '$.scalars[0].value' FROM operators ORDER BY name"
    assert in_bundle(cli, defaults) == [("own", 3), ("triple", 3)]
    assert len(in_bundle(cli, "SELECT DISTINCT op, label FROM contents WHERE NOT fallback")) == 3
    tune(cli, "half", 0.5, reducer="max")
    cli.run("export -o b")
    assert in_bundle(cli, defaults) == [("half", 0.5), ("own", 3), ("triple", 3)]
