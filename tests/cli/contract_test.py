"""What each subcommand promises for sound input."""

import itertools
import json
from typing import Any

import numpy as np
import pytest
from command import L2_NORM, Command, draw, run, spell
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

SMALL = "softmax --shape 16x100 --cache warm"
EMULATED = "--target nvptx:sm_90 --emulate"


def softmax(x: NDArray[Any], axis: int = -1) -> Any:
    powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def test_tune_logs_each_trial_and_resumes(cli: Command) -> None:
    first = cli.json(f"tune {SMALL} --trials 4")
    assert (first["measured"], first["reused"], first["failed"]) == (4, 0, 0)
    assert first["match"] == "exact"
    assert 0 < first["time_us"] <= first["default_time_us"]
    assert first["bytes"] == 2 * 16 * 100 * 4
    assert first["copy_gbps"] > 0
    assert first["device"] == cli.json("devices")[0]["model"]
    assert isinstance(first["config"]["vector"], int)
    assert isinstance(first["config"]["reduce"], str)

    second = cli.json(f"tune {SMALL} --trials 7 --strategy random --seed 3 --jobs 1")
    assert (second["measured"], second["reused"]) == (3, 4)
    cli.forget_noise()
    third = cli.json(f"tune {SMALL} --trials 7")
    assert third == second | {"measured": 0, "reused": 7, "noisy": False}
    configs = cli.query("SELECT config FROM trials ORDER BY id")
    assert len(set(configs)) == 7
    assert configs[0] == spell(cli.json(f"space {SMALL}")["default"])


def test_tune_shows_progress_then_the_comparison(cli: Command) -> None:
    out, err = cli.run("tune sum --shape 512x1024 --trials 2 --db other.db")
    assert "[1/2]" in err
    assert ("unroll=" in err, "combine=" in err, "combine=" in out) == (True, False, False)
    labels = [line.split()[0] for line in out.splitlines() if not line.startswith(" ")]
    assert labels[:4] == ["default", "best", "gain", "copy"]
    assert "% of copy" in out
    assert out[out.index("gain") :] in cli.text("report --db other.db")
    cli.run("report --db other.db --format json -o report.json")
    (task,) = json.loads((cli.folder / "report.json").read_text())["tasks"]
    assert (task["op"], task["trials"], task["cache"]) == ("sum", 2, "cold")


def test_a_budget_in_seconds_still_runs_the_default(cli: Command) -> None:
    assert cli.json(f"tune {SMALL} --seconds 0.001")["measured"] == 1


def test_exhaustive_covers_a_declared_space(cli: Command) -> None:
    space = "[space]\nvector = [4]\nunroll = [1, 2]\nrows_per_thread = [1]\n"
    (cli.folder / "l2.toml").write_text(L2_NORM + space)
    problem = "l2.toml --shape 16x100 --cache warm"
    listed = [line.split()[0] for line in cli.text(f"space {problem} --list").splitlines()]
    assert cli.json(f"tune {problem} --strategy exhaustive")["measured"] == len(listed) > 1
    assert sorted(cli.query("SELECT config FROM trials")) == sorted(listed)


def test_lookup_gives_exact_nearest_or_default(cli: Command) -> None:
    untuned = cli.json(f"lookup {SMALL}")
    assert (untuned["match"], untuned["time_us"]) == ("default", None)
    assert untuned["config"] == cli.json(f"space {SMALL}")["default"]
    cli.run(f"lookup {SMALL} --exact", status=1)
    assert not list(cli.folder.iterdir())

    tuned = cli.json(f"tune {SMALL} --trials 3")
    for same in ("16x100", "4x4x100", "'(16, 1, 100)' --dtype float32"):
        exact = cli.json(f"lookup softmax --shape {same} --cache warm --exact")
        assert all(exact[key] == tuned[key] for key in ("config", "time_us", "match"))
    near = cli.json("lookup softmax --shape 20x96 --cache warm")
    assert (near["match"], near["time_us"], near["config"]) == ("nearest", None, tuned["config"])
    cli.run("lookup softmax --shape 20x96 --cache warm --exact", status=1)
    cli.run("lookup softmax --shape 16x100 --cache cold --exact", status=1)
    assert cli.json("lookup log_softmax --shape 16x100 --cache warm")["match"] == "default"
    assert cli.json(f"lookup {SMALL} --target nvptx:sm_90")["match"] == "default"

    np.save(cli.folder / "x.npy", draw(16, 100))
    ran = cli.json("run softmax --in x=x.npy --out y=y.npy --db warpfold.db --cache warm")
    assert ran == {"config": tuned["config"], "match": "exact"}


def test_a_result_belongs_to_an_operators_meaning(cli: Command) -> None:
    file, problem = cli.folder / "l2.toml", "l2.toml --shape 16x100 --cache warm"
    file.write_text(L2_NORM)
    cli.run(f"tune {problem} --trials 1")
    file.write_bytes(("\ufeff# A comment.\n" + L2_NORM).replace("\n", "\r\n").encode())
    assert cli.json(f"lookup {problem}")["match"] == "exact"
    file.write_text(L2_NORM.replace("sqrt", "rsqrt"))
    assert cli.json(f"lookup {problem}")["match"] == "default"


@pytest.mark.parametrize("where", ["", EMULATED, "--config vector=1", "--dynamic m,n"])
def test_run_softmax(cli: Command, where: str) -> None:
    x = draw(10, 37)
    y = run(cli, f"softmax {where}", x=x)
    assert y.dtype == np.float32
    assert_allclose(y, softmax(x), rtol=1e-5)
    assert not (cli.folder / "warpfold.db").exists()


def test_run_takes_any_order_and_axes(cli: Command) -> None:
    x = draw(3, 5, 7)
    assert_allclose(run(cli, "softmax --axis 1", x=np.asfortranarray(x)), softmax(x, 1), rtol=1e-5)
    assert_allclose(run(cli, "sum --axis 0,-1", x=x), x.sum((0, 2)), atol=1e-5)
    assert run(cli, "max --axis all", x=x).shape == ()
    positions = run(cli, "argmax --axis -2", x=x)
    assert positions.dtype == np.int64
    assert_array_equal(positions, x.argmax(1))


def test_run_takes_its_types_from_the_files_or_converts_floats(cli: Command) -> None:
    assert run(cli, "max", x=draw(4, 9).astype(np.float16)).dtype == np.float16
    assert run(cli, "sum", x=np.array([[2**53, 1]])).tolist() == [2**53 + 1]
    assert run(cli, "max --dtype bf16", x=np.array([[1.01, 0]], np.float32)).tolist() == [1.0078125]


def test_run_takes_optional_inputs_scalars_and_several_outputs(cli: Command) -> None:
    x, weight = draw(4, 9), draw(9)
    plain = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5)
    assert_allclose(run(cli, "rms_norm --set eps=0.5", x=x), plain, rtol=1e-5)
    assert_allclose(run(cli, "rms_norm --set eps=0.5", x=x, weight=weight), plain * weight, 1e-5)
    run(cli, "add_rms_norm --out total=a,b=c.npy", x=x, residual=x)
    assert_array_equal(np.load(cli.folder / "a,b=c.npy"), 2 * x)


def test_run_takes_empty_tensors(cli: Command) -> None:
    assert run(cli, "softmax", x=draw(0, 5)).shape == (0, 5)
    assert run(cli, "sum", x=draw(3, 0)).tolist() == [0, 0, 0]


def test_space_needs_no_device(cli: Command) -> None:
    problem = "softmax --shape 10x37 --target nvptx:sm_80"
    space = cli.json(f"space {problem} --list")
    ranks = [prior["rank"] for prior in space["priors"]]
    assert sorted(ranks) == list(range(1, space["size"] + 1))
    assert space["configs"][ranks.index(1)] == space["default"]
    assert space["size"] == len({spell(config) for config in space["configs"]}) > 10
    assert space["default"] in space["configs"]
    text = cli.text(f"space {problem}")
    assert f"{space['size']} configs" in text
    assert f"reduce={space['default']['reduce']}," in text
    assert "reduce=cluster needs sm_90 or later" in text
    assert "on H200 (nvptx:sm_90)" in cli.text("space softmax --shape 10x37 --device H200")


def test_emit_gives_each_form(cli: Command) -> None:
    warp = "emit softmax --shape 4096x1024 --config reduce=warp,vector=4"
    assert "shfl.sync" in cli.text(f"{warp} --target nvptx:sm_90 --form asm")
    assert "nvptx64" in cli.text(f"{warp} --target nvptx:sm_90 --form llvm")
    assert "shuffle" in cli.text(f"{warp} --target nvptx:sm_90 --form ir")
    assert "__global__" in cli.text(f"{warp} --target cuda:sm_90 --form source")
    emitted = cli.json(f"{warp} --target nvptx:sm_90")
    assert (emitted["config"]["group"], ".entry" in emitted["code"]) == (32, True)
    assert cli.text("emit sum --shape 8x8 --form binary -o sum.so") == ""
    assert (cli.folder / "sum.so").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("width", [1, 31, 32, 33, 37, 129, 1025])
def test_check_passes_on_the_emulator(cli: Command, width: int) -> None:
    result = cli.json(f"check softmax --shape 10x{width} {EMULATED} --sample 3 --seed {width}")
    assert (result["checked"], result["failed"]) == (3, 0)


def test_check_covers_pairs_of_knob_values_by_default(cli: Command) -> None:
    space = cli.json("space softmax --shape 10x37 --target nvptx:sm_90")
    sizes = [len(values) for values in space["domains"].values()]
    result = cli.json(f"check softmax --shape 10x37 {EMULATED}")
    assert result["failed"] == 0
    assert max(sizes) < result["checked"] < space["size"]
    assert result["checked"] <= sum(a * b for a, b in itertools.combinations(sizes, 2))


@pytest.mark.parametrize(
    "problem",
    [
        "softmax --shape 10x37 --strides -40,1 --alignment 4",
        "layer_norm --shape 10x37 --dtype bf16,weight=f32 --set eps=1e-3",
        "sum --shape 10X37 --dtype half --axis 0 --dynamic m --target rocm:gfx942 --emulate",
    ],
)
def test_check_takes_every_kind_of_problem(cli: Command, problem: str) -> None:
    assert "1 checked, 0 failed" in cli.text(f"check {problem} --config unroll=1")


def test_a_large_output_whose_rows_are_columns_is_checked(cli: Command) -> None:
    assert cli.json("check softmax --shape 2100x1024 --axis 0 --sample 1")["failed"] == 0


def test_each_listed_operator_passes_its_example(cli: Command) -> None:
    operators = cli.json("ops")
    assert {"softmax", "log_softmax", "sum", "max", "argmax"} <= {op["name"] for op in operators}
    assert sum(line[0] != " " for line in cli.text("ops").splitlines()) == len(operators)
    for op in operators:
        assert cli.json(f"check {op['name']} {' '.join(op['example'])} --sample 1")["failed"] == 0


def test_the_default_target_is_the_gpu_else_the_cpu(cli: Command, fake_gpu: Command) -> None:
    assert cli.json("devices")[0]["api"] == "cpu"
    gpu = fake_gpu.json("devices")[0]
    assert (gpu["api"], gpu["arch"], gpu["target"]) == ("cuda", "sm_90", "nvptx:sm_90")
    assert gpu["cache_bytes"] > 0
    assert gpu["model"] in fake_gpu.text("devices")

    tuned = fake_gpu.json("tune sum --shape 10x37 --trials 3")
    assert (tuned["device"], tuned["measured"], tuned["failed"]) == (gpu["model"], 3, 0)
    assert all(cli.query("SELECT registers FROM trials"))
    assert cli.json("lookup sum --shape 10x37 --device H100")["config"] == tuned["config"]
    cli.run("lookup sum --shape 10x37 --device H200 --exact", status=1)


def test_wrong_kernels_exit_1_and_never_win(fake_gpu: Command) -> None:
    result = fake_gpu.json("check max --shape 10x37 --sample 2", status=1)
    assert (result["checked"], result["failed"]) == (2, 2)
    assert result["failures"][0]["message"].startswith("y[0] is ")
    out, err = fake_gpu.run("tune max --shape 10x37 --cache warm --trials 2", status=1)
    assert (out, "2 correctness, such as: y[0] is " in err) == ("", True)
    assert fake_gpu.json("lookup max --shape 10x37 --cache warm")["match"] == "default"


def test_a_space_with_no_valid_config_exits_1(cli: Command) -> None:
    (cli.folder / "l2.toml").write_text(L2_NORM + '[space]\nconstraints = ["vector > 999"]\n')
    assert "vector > 999" in cli.run("tune l2.toml --shape 16x100", status=1)[1]
    assert not (cli.folder / "warpfold.db").exists()
