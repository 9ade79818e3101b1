"""Each command's help has an example that runs, and a mistyped name gets a suggestion."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from command import L2_NORM, PROGRAM, Command

COMMANDS = [
    "tune",
    "lookup",
    "export",
    "run",
    "space",
    "emit",
    "check",
    "report",
    "replay",
    "merge",
    "t4",
    "ops",
    "devices",
]
IN_PYTHON = ["extract", "fleet"]
SPACE = "space layer_norm --shape 8x16"

TYPOS = [
    ("tnue softmax --shape 8x16", "tune"),
    ("look", "lookup"),
    ("tune softmax --shap 8x16", "--shape"),
    ("tune softmax -shape 8x16", "--shape"),
    ("tune softmax --shape 8x16 --trails=3", "--trials"),
    ("tune softmax --shape 8x16 --dry_run", "--dry-run"),
    ("export --ouptut k.bundle", "--output"),
    ("--verison", "--version"),
    ("space sofmax --shape 8x16", "softmax"),
    ("space LayerNorm --shape 8x16", "layer_norm"),
    ("export -o k.bundle --op rmsnorm", "rms_norm"),
    ("tune --workload lama", "llama"),
    ("emit softmax --shape 8x16 --config unrol=2", "unroll"),
    ("emit softmax --shape 8x16 --config reduce=wrap", "warp"),
    ("emit rms_norm_backward --shape 8x16 --config dwieght.vector=1", "dweight"),
    (f"{SPACE} --target cpy", "cpu"),
    (f"{SPACE} --target nvtpx:sm_90", "nvptx:sm_90"),
    (f"{SPACE} --target nvptx:sm90", "nvptx:sm_90"),
    (f"{SPACE} --device H10O", "H100"),
    ("tune sum --shape 8x16 --strategy randon", "random"),
    (f"{SPACE} --dtype flaot32", "float32"),
    (f"{SPACE} --dtype wieght=f32", "weight"),
    (f"{SPACE} --without bais", "bias"),
    (f"{SPACE} --in bais=b.npy", "bias"),
    (f"{SPACE} --set esp=1", "eps"),
    (f"{SPACE} --dynamic M", "m"),
    (f"{SPACE} --cache wram", "warm"),
    ("emit sum --shape 8x16 --form sorce", "source"),
    ("report --format htm", "html"),
]


def test_every_command_is_listed_here(cli: Command) -> None:
    listed = re.findall(r"^  (\w+)  ", cli.text("--help"), re.MULTILINE)
    assert sorted(listed) == sorted(COMMANDS + IN_PYTHON)


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_the_example_runs_in_an_empty_folder(cli: Command, name: str) -> None:
    text = cli.text(f"{name} --help")
    assert max(map(len, text.splitlines())) <= 120
    assert not re.search("Excludes|Needs|REQUIRED", text)
    example = text.split("\nExample:\n")[1]
    assert f"warpfold {name}" in example

    folders = [Path(PROGRAM).parent, Path(sys.executable).parent]
    path = {"PATH": ":".join([*map(str, folders), cli.environment["PATH"]])}
    subprocess.run(["sh", "-ec", example], cwd=cli.folder, env=cli.environment | path, check=True)


@pytest.mark.parametrize(("line", "meant"), TYPOS)
def test_a_typo_gets_a_suggestion(cli: Command, line: str, meant: str) -> None:
    assert cli.run(line, status=2)[1].endswith(f"; did you mean '{meant}'?\n")


@pytest.mark.parametrize(
    ("right", "wrong"), [("sqrt", "sqr"), ("sum", "smu"), ("outputs", "output"), ("x", "X")]
)
def test_a_typo_in_an_operator_file(cli: Command, right: str, wrong: str) -> None:
    before, _, after = L2_NORM.rpartition(right)
    (cli.folder / "op.toml").write_text(before + wrong + after)
    assert f"did you mean '{right}'?" in cli.run("space op.toml --shape 8x16", status=2)[1]


@pytest.mark.parametrize(
    "line",
    ["banana", f"{SPACE} --colour red", "space conv2d", f"{SPACE} --set k=1", "x" * 100000],
    ids=lambda line: line[:50],
)
def test_a_name_that_is_like_none_gets_no_suggestion(cli: Command, line: str) -> None:
    err = cli.run(line, status=2)[1]
    assert "unknown" in err and "did you mean" not in err
