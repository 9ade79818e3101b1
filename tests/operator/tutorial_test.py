"""Follows docs/tutorial.md as a reader would, with its own files and commands."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("WARPFOLD", ROOT / "build" / "warpfold"))


def blocks(page: str, language: str) -> list[str]:
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script: str, folder: Path) -> str:
    # The Python that runs this test has NumPy, and no GPU is used even where there is one.
    environment = os.environ | {
        "PATH": f"{PROGRAM.parent}:/usr/bin:{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "-1",
    }
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, script + done.stdout + done.stderr
    return done.stdout


def test_the_tutorials_commands_work(tmp_path: Path) -> None:
    (operator,) = blocks("tutorial.md", "toml")
    assert operator == (ROOT / "examples" / "gated_norm.toml").read_text()
    assert len(operator.splitlines()) == 5
    (tmp_path / "gated_norm.toml").write_text(operator)
    printed = "".join(shell(script, tmp_path) for script in blocks("tutorial.md", "sh"))
    assert "agrees with NumPy" in printed
    assert ".visible .entry" in (tmp_path / "gated_norm.ptx").read_text()
    shell("warpfold lookup gated_norm.toml --shape 256x1024 --exact", tmp_path)


def test_each_whole_file_of_the_reference_passes_its_check(tmp_path: Path) -> None:
    files = [text for text in blocks("language.md", "toml") if text.startswith("name =")]
    assert files
    examples = [path.read_text() for path in (ROOT / "examples").glob("*.toml")]
    # A kernel file needs its source, and is run with the tutorial of kernels.md.
    for text in [*files, *(text for text in examples if "[kernel]" not in text)]:
        (tmp_path / "op.toml").write_text(text)
        example = re.search(r'^example = "(.*)"', text, re.MULTILINE)
        problem = example[1] if example else "--shape 6x70"
        shell(f"warpfold check op.toml {problem} --sample 4", tmp_path)
