"""Real inputs: --graph and --in, and operators of several stages or with index inputs."""

import gzip
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from command import Command, draw, run, spell
from numpy.testing import assert_allclose, assert_array_equal

GRAPHS = Path(__file__).parents[3] / "shared" / "graphs"
WHERE = ["", "--target nvptx:sm_90 --emulate"]

# Unsorted, with a repeated edge, an empty row and a last node that no edge names.
ROWS, COLUMNS, VALUES = [3, 0, 3, 1, 0], [1, 2, 1, 0, 0], [0.5, 2, -1, 4, 8]
MATRIX = np.zeros((5, 5))
np.add.at(MATRIX, (ROWS, COLUMNS), VALUES)
EDGES = list(zip(ROWS, COLUMNS, VALUES, strict=True))
FILES = {
    "g.csv": "\ufefffrom,to,weight\r\n" + "".join(f"{r},{c},{v}\r\n" for r, c, v in EDGES),
    "g.mtx": "%%MatrixMarket matrix coordinate real general\n5 5 5\n"
    + "".join(f"{r + 1} {c + 1} {v}\n" for r, c, v in EDGES),
    "bare.txt": "".join(f"{r}\t{c}\n" for r, c, _ in EDGES),
    "degrees.toml": """\
name = "degrees"
inputs = ["load[a]", "starts[b + 1]: offsets(a)"]
outputs = ["y[b]"]
compute = ["y[b] = sum(a in starts[b]: load[a])"]
""",
}


@pytest.fixture(autouse=True)
def _files(tmp_path: Path) -> None:
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("file", ["g.csv", "g.mtx"])
def test_a_graph_supplies_csr_and_coo_inputs(cli: Command, file: str, where: str) -> None:
    x, u, v = draw(5, 3), draw(5, 2, 3), draw(6, 2, 3)[1:]
    y = run(cli, f"spmm --graph {file} --dims i=5 {where}", x=x)
    assert_allclose(y, MATRIX @ x, atol=1e-5)
    assert not y[[2, 4]].any()
    y = run(cli, f"sddmm --graph {file} --dtype col=i32 {where}", u=u, v=v)
    assert_allclose(y, (u[ROWS] * v[COLUMNS]).sum(-1), atol=1e-5)


@pytest.mark.parametrize("weights", [np.float16, np.float64, np.int64])
def test_the_features_set_the_type_and_the_edge_weights_do_not(cli: Command, weights: Any) -> None:
    x = draw(2, 3)
    offsets, col, weight = np.array([0, 2]), np.array([1, 0]), np.array([2, 3], weights)
    y = run(cli, "spmm", offsets=offsets, col=col, weight=weight, x=x)
    assert y.dtype == np.float32
    assert_allclose(y, [2 * x[1] + 3 * x[0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("mean", np.array([[1, 2]], np.int32), np.array([1.5])),
        ("sum", np.full((1, 4), 2**30, np.int32), np.array([2**32])),
        ("sum --dtype y=f64", np.full((1, 4), 2**30, np.int32), np.array([2.0**32])),
        ("sum --dtype y=i32", np.array([[1, 2]], np.int32), np.array([3], np.int32)),
        ("sum", np.array([[True, True, True, False]]), np.array([3])),
        ("l2_norm", np.array([[50000, 0]], np.int32), np.array([50000.0])),
    ],
)
def test_reductions_of_integers_follow_numpy(cli: Command, op: str, x: Any, expected: Any) -> None:
    assert_array_equal(run(cli, op, x=x), expected, strict=True)


def test_a_check_that_would_pass_anything_says_so(cli: Command) -> None:
    np.save(cli.folder / "x.npy", np.float32([7777.7 + 0.001 * (np.arange(4096) % 2)]))
    problem = "layer_norm --in x=x.npy"
    assert cli.json(f"check {problem} --sample 1")["unproved"] == ["y"]
    assert "proved nothing about y" in cli.text(f"check {problem} --sample 1")
    assert cli.run(f"tune {problem} --trials 2")[1].count("prove nothing") == 1
    assert cli.json("check layer_norm --shape 1x4096 --sample 1")["unproved"] == []


def test_columns_that_are_in_doubt_can_be_named(cli: Command) -> None:
    rows = "".join(f"{v};{c};{r}\n" for r, c, v in EDGES)
    (cli.folder / "g.gz").write_bytes(gzip.compress(f"cost;to;from\n{rows}".encode()))
    message = cli.run("space spmm --graph g.gz --dims k=3", 2)[1]
    assert "the columns are 'cost', 'to', 'from'. Pass --columns from,to,cost if" in message
    x = draw(5, 3)
    assert_allclose(
        run(cli, "spmm --graph g.gz --columns from,to,cost", x=x), MATRIX @ x, atol=1e-5
    )
    cli.run("space sddmm --graph g.gz --dims h=1,k=3")  # It takes no weights.
    (cli.folder / "w.toml").write_text(
        'workloads = [{ op = "spmm", graph = "g.gz", columns = ["from", 2], dims = "k=3" }]'
    )
    assert "e=5" in cli.text("tune --workload w.toml --dry-run")


def test_a_square_graph_stays_square(cli: Command) -> None:
    assert run(cli, "spmm --graph g.csv", x=draw(7, 3)).shape == (7, 3)


def test_inputs_are_matched_by_role(cli: Command) -> None:
    assert_array_equal(run(cli, "degrees.toml --graph g.mtx"), MATRIX.sum(1))
    assert run(cli, "degrees.toml --graph bare.txt").tolist() == [2, 1, 0, 2]
    load = np.array([1, 2, 4, 8, 16], np.float64)
    y = run(cli, "degrees.toml --graph g.csv", load=load)
    assert (y.tolist(), y.dtype) == ([3, 4, 0, 24], np.float64)
    assert cli.json("check degrees.toml --graph bare.txt --sample 2")["failed"] == 0


def test_the_log_knows_a_graph_by_its_statistics(cli: Command) -> None:
    def graph(name: str, row: Any) -> str:
        (cli.folder / name).write_text("".join(f"{row(e)} {e % 64}\n" for e in range(256)))
        return f"spmm --graph {name} --dims k=8 --cache warm"

    even = graph("even.txt", lambda e: e // 4)
    tuned = cli.json(f"tune {even} --trials 3")
    assert tuned["failed"] == 0
    assert "even" not in cli.text("report --json")
    same = cli.json(f"lookup {graph('copy.txt', lambda e: e // 4)}")
    assert (same["match"], same["time_us"]) == ("exact", tuned["time_us"])
    star = graph("even.txt", lambda _: 0)
    for other in (star, "spmm --shape 65 --dims e=256,j=64,k=8 --cache warm"):
        near = cli.json(f"lookup {other}")
        assert (near["match"], near["time_us"]) == ("nearest", None)
    assert cli.json(f"tune {star} --trials 1")["reused"] == 0


def test_check_uses_the_given_data(fake_gpu: Command) -> None:
    # The fake GPU sums whatever it is asked, which is the maximum only of these rows.
    x = np.zeros((10, 37), np.float32)
    x[:, 5] = range(10)
    np.save(fake_gpu.folder / "x.npy", x)
    assert fake_gpu.json("check max --in x=x.npy --sample 1")["failed"] == 0
    assert fake_gpu.json("check max --shape 10x37 --sample 1", status=1)["failed"] == 1


def shared_graphs() -> list[tuple[str, ...]]:
    sources = GRAPHS / "SOURCES.md"
    text = sources.read_text() if sources.exists() else ""
    rows = re.findall(r"^\| `(\S+)` \| ([\d,]+)(?: . (\d[\d,]*))?[^|]*\| ([\d,]+) \|", text, re.M)
    assert rows or not GRAPHS.exists()  # With no rows, the test would skip.
    return rows


@pytest.mark.skipif(not GRAPHS.exists(), reason="../shared/graphs is absent")
@pytest.mark.parametrize("listed", shared_graphs(), ids=[str(row[0]) for row in shared_graphs()])
def test_real_graphs_give_their_counts(cli: Command, listed: tuple[str, ...]) -> None:
    file = listed[0]
    rows, columns, edges = (int((text or listed[1]).replace(",", "")) for text in listed[1:])
    shutil.copy(GRAPHS / file, cli.folder)
    if file == "complex.mtx":
        assert "values are complex" in cli.run(f"space spmm --graph {file} --dims k=1", status=2)[1]
        return
    heading = cli.text(f"space sddmm --graph {file} --dims h=1,k=1").splitlines()[0].split()
    assert {f"e={edges}", f"i={rows}", f"j={columns}"} <= set(heading)
    ones = np.ones(edges, np.float32)
    degrees = run(cli, f"spmm --graph {file}", weight=ones, x=np.ones((columns, 1), np.float32))
    assert (degrees.shape, degrees.sum()) == ((rows, 1), edges)
    assert cli.json(f"check spmm --graph {file} --dims k=3 --sample 1")["failed"] == 0


@pytest.mark.parametrize("where", WHERE)
def test_cross_entropy_ignores_a_label(cli: Command, where: str) -> None:
    x = draw(3, 5)
    loss = np.log(np.exp(x).sum(1)) - x[range(3), [4, 0, 0]]
    y = run(cli, f"cross_entropy {where}", x=x, label=np.array([4, -100, 0], np.int32))
    assert_allclose(y, loss * [1, 0, 1], rtol=1e-5)
    assert (
        run(cli, f"cross_entropy --set ignore_index=7 {where}", x=x, label=np.full(3, 7)).sum() == 0
    )


@pytest.mark.parametrize("where", WHERE)
def test_graphs_without_edges(cli: Command, where: str) -> None:
    none, u = np.zeros(0, np.int64), draw(4, 2, 3)
    assert run(cli, f"sddmm {where}", row=none, col=none, u=u, v=u).shape == (0, 2)
    y = run(cli, f"spmm {where}", offsets=np.zeros(3, np.int32), col=none, x=draw(4, 3))
    assert_array_equal(y, np.zeros((2, 3)))


@pytest.mark.parametrize("where", WHERE)
def test_a_reduced_axis_of_size_0_or_1(cli: Command, where: str) -> None:
    empty = {"sum": 0, "prod": 1, "mean": np.nan, "max": -np.inf, "logsumexp": -np.inf}
    for op, value in empty.items():
        assert_array_equal(run(cli, f"{op} {where}", x=draw(2, 0)), [value] * 2)
        assert_allclose(run(cli, f"{op} --axis -2 {where}", x=draw(1, 3)), draw(3), rtol=1e-6)
        assert run(cli, f"{op} {where}", x=draw(0, 3)).shape == (0,)


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("strides", ["1,10", "80,2", "0,1", "1,0", "-37,-1"])
def test_views(cli: Command, strides: str, where: str) -> None:
    view = f"layer_norm --shape 10x37 --strides {strides}"
    assert cli.json(f"check {view} --sample 2 {where}")["failed"] == 0


def test_run_splits_an_axis_by_dims(cli: Command) -> None:
    x = draw(2, 6, 5)
    groups = x.reshape(2, 3, 10)
    plain = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    assert_allclose(run(cli, "group_norm --dims g=3", x=x), plain.reshape(x.shape), atol=1e-5)
    assert "--dims g=N" in cli.run("run group_norm --in x=x.npy --out y=y.npy", status=2)[1]


def test_each_stage_has_its_own_knobs(cli: Command) -> None:
    problem = "rms_norm_backward --shape 16x100 --cache warm"
    space = cli.json(f"space {problem} --list")
    assert space["size"] == len({spell(config) for config in space["configs"]})
    assert {"reduce", "dweight.reduce"} <= space["default"].keys() == space["domains"].keys()
    emitted = cli.json(f"emit {problem} --config dweight.vector=1")
    assert emitted["config"]["dweight.vector"] == 1

    assert cli.json(f"tune {problem} --trials 4")["failed"] == 0
    tuned = cli.json(f"tune {problem} --trials 9")
    assert (tuned["reused"], tuned["measured"], tuned["failed"]) == (4, 5, 0)
    assert len(cli.query("SELECT config FROM trials")) == 9
    assert cli.json(f"lookup {problem} --exact")["config"] == tuned["config"]
    assert cli.json(f"check {problem} --config {spell(tuned['config'])}")["failed"] == 0


def test_a_problem_without_an_optional_input_is_its_own(cli: Command) -> None:
    (cli.folder / "w.toml").write_text(
        'workloads = [{ op = "layer_norm", shape = "4x40", without = ["bias", "weight"] }]'
    )
    cli.run("tune --workload w.toml --trials 1")
    lookup = "lookup layer_norm --shape 4x40"
    assert cli.json(f"{lookup} --without weight,bias")["match"] == "exact"
    assert cli.json(lookup)["match"] != "exact"
    np.save(cli.folder / "x.npy", draw(4, 40))
    assert cli.json("run layer_norm --in x=x.npy --out y=y.npy")["match"] == "exact"
    for flags, cause in [
        ("--without x", "'x' is no optional input; layer_norm has weight, bias"),
        ("--without bias --in bias=x.npy", "--in gives bias, and --without leaves bias out"),
    ]:
        assert cause in cli.run(f"{lookup} {flags}", 2)[1]
