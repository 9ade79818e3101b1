"""Results fit 120 columns and show the knobs that vary. What they show works as --config."""

import re

import pytest
from command import L2_NORM, Command, spell
from terminal import on_terminal

STAGES = "layer_norm_backward --shape 16x100 --cache warm"
LONG = "layer_norm_backward --dtype bf16,dweight=f32,dbias=f32 --cache warm --shape"


def configs_in(text: str) -> list[str]:
    """As a user would copy them: with the line breaks and the indentation."""
    return re.findall(r"(?:[\w.]+=\w+,\s*)+[\w.]+=\w+", text)


def knobs_of(config: str) -> list[str]:
    return re.findall(r"([\w.]+)=", config)


def varying_knobs(cli: Command, problem: str) -> list[str]:
    domains = cli.json(f"space {problem}")["domains"]
    varying = [knob for knob, values in domains.items() if len(values) > 1]
    assert 1 < len(varying) < len(domains)
    return varying


def pasted(cli: Command, problem: str, config: str) -> object:
    return cli.json(f"emit {problem} --form ir --config '{config}'")["config"]


def assert_fits(text: str) -> None:
    assert max(map(len, text.splitlines())) <= 120


@pytest.mark.parametrize("target", ["cpu", "nvptx:sm_90", "rocm:gfx942", "opencl:adreno"])
@pytest.mark.parametrize("command", ["space", "lookup"])
def test_the_default_schedule(cli: Command, command: str, target: str) -> None:
    problem = f"{STAGES} --target {target}"
    text = cli.text(f"{command} {problem}")
    assert_fits(text)
    (config,) = configs_in(text)
    assert knobs_of(config) == varying_knobs(cli, problem)
    assert pasted(cli, problem, config) == cli.json(f"space {problem}")["default"]
    assert "prefetch" not in text or target == "cpu"


def test_tune_with_several_stages(cli: Command) -> None:
    text = cli.text(f"tune {STAGES} --trials 4")
    assert_fits(text)
    default, best = configs_in(text)
    assert knobs_of(default) == knobs_of(best) == varying_knobs(cli, STAGES)
    assert pasted(cli, STAGES, default) == cli.json(f"space {STAGES}")["default"]
    assert pasted(cli, STAGES, best) == cli.json(f"lookup {STAGES}")["config"]
    assert configs_in(cli.text("report")) == [default, best]


def test_another_problems_winner_keeps_the_knobs_that_differ(cli: Command) -> None:
    tuned = cli.json("tune sum --shape 512x16 --cache warm --trials 1")["config"]
    problem = "sum --shape 512x8 --cache warm"
    assert cli.json(f"lookup {problem}")["match"] == "nearest"
    assert tuned not in cli.json(f"space {problem} --list")["configs"]
    (config,) = configs_in(cli.text(f"lookup {problem}"))
    assert pasted(cli, problem, config) == tuned


def test_a_range_and_a_list_with_long_names(cli: Command) -> None:
    line = f"tune {LONG} '{{8..9,16}}x2x2x2x2x2x2x4' --without weight --dynamic n --trials 1"
    text = cli.text(line)
    assert_fits(text)
    assert_fits(cli.text(f"{line} --dry-run"))
    assert ",dweight." in text
    assert "combine=" not in text


def test_failures_of_check(fake_gpu: Command) -> None:
    problem = "max --shape 10x37"
    line = f"check {problem} --sample 3"
    out, err = fake_gpu.run(line, status=1)
    assert_fits(out + err)
    configs = configs_in(err)
    assert [knobs_of(config) for config in configs] == 3 * [varying_knobs(fake_gpu, problem)]
    failures = fake_gpu.json(line, status=1)["failures"]
    assert all(pasted(fake_gpu, problem, c) in [f["config"] for f in failures] for c in configs)


def test_the_list_is_wrapped_on_a_terminal_and_whole_in_a_pipe(cli: Command) -> None:
    line = f"space {STAGES} --list"
    whole = cli.json(line)["configs"]
    assert [row.split()[0] for row in cli.text(line).splitlines()] == list(map(spell, whole))
    text = on_terminal(cli, line)
    assert_fits(text)
    configs = configs_in(text)
    assert len(configs) == text.count("rank ") == len(whole)
    for i in range(0, len(whole), len(whole) // 5):
        assert pasted(cli, STAGES, configs[i]) == whole[i]


def test_a_space_with_one_config(cli: Command) -> None:
    default = cli.json("space l2_norm --shape 16x100")["default"]
    table = "".join(f"{knob} = [{value!r}]\n" for knob, value in default.items())
    (cli.folder / "one.toml").write_text(f"{L2_NORM}[space]\n{table}")
    problem = "one.toml --shape 16x100 --cache warm"
    for text in (cli.text(f"tune {problem}"), cli.text("report")):
        assert text.count("the only config") == 2
        assert "no gain, with 1 trial" in text
    (config,) = configs_in(cli.text(f"space {problem}"))
    assert knobs_of(config) == list(default)


def test_listings_lose_no_word(cli: Command) -> None:
    for command, field in (("ops", "description"), ("devices", "driver")):
        text = cli.text(command)
        assert_fits(text)
        assert all(item[field] in " ".join(text.split()) for item in cli.json(command))
