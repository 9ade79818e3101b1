"""Input past a limit of docs/limits.md is refused with a second of CPU time and 1 GB."""

import gzip
import json
import resource
import shlex
import subprocess
from pathlib import Path

import pytest
from command import L2_NORM, NO_GPU, PROGRAM, Command

BODY = "sqrt(sum(n: x[m, n] * x[m, n]))"
SPACE = "space f --shape 8x16"
WORKLOAD = "tune --workload f"


def values(count: int) -> str:
    return str(list(range(1, count + 1)))


def with_space(**knobs: int) -> str:
    return L2_NORM + "[space]\n" + "".join(f"{k} = {values(n)}\n" for k, n in knobs.items())


def entries(entry: str, count: int = 1) -> str:
    return f'[[workloads]]\nop = "sum"\n{entry}\n' * count


def numbered(form: str, count: int, separator: str = ",") -> str:
    return separator.join(form.format(i) for i in range(count))


VAST = with_space(rows=4096, splits=4096, unroll=64, rows_per_thread=16, prefetch=64)

# A number stands for a sparse file of so many bytes.
CASES: dict[str, tuple[str, str | int, str]] = {
    "operator's bytes": (SPACE, 1 << 36, "the limit is 1048576"),
    "workload's bytes": (WORKLOAD, 1 << 36, "the limit is 1048576"),
    "tensor's bytes": ("run sum --in x=f --out y=y.npy", 1 << 29, "f is too large"),
    "graph's bytes": ("tune spmm --graph f --dims k=2", 1 << 29, "f is too large"),
    "recording's bytes": ("replay f --trials 1", 1 << 36, "the limit is"),
    "brackets": (SPACE, L2_NORM.replace(BODY, "(" * 400_000 + "1" + ")" * 400_000), "200 levels"),
    "signs": (SPACE, L2_NORM.replace(BODY, "-" * 900_000 + "1"), "200 levels"),
    "terms": (SPACE, L2_NORM.replace(BODY, "1+" * 400_000 + "1"), "200 levels"),
    "operations": (
        SPACE,
        L2_NORM.replace(
            "compute = [", "compute = [" + numbered('"a{0}[m]=sum(n:x[m,n]+{0})",', 20_000, "")
        ),
        "2000",
    ),
    "tensors": (
        SPACE,
        L2_NORM.replace('"x[m, n]"]', '"x[m, n]",' + numbered('"t{}[m]"', 50_000) + "]"),
        "64",
    ),
    "indices": (SPACE, L2_NORM.replace("x[m, n]", f"x[{numbered('i{}', 50_000)}]", 1), "16"),
    "scalars": (SPACE, L2_NORM + "[scalars]\n" + numbered("s{}=1", 90_000, "\n"), "the limit is"),
    "nested lists": (SPACE, "a = " + "[" * 500_000 + "]" * 500_000, "256"),
    "dotted keys": (SPACE, "a." * 500_000 + "a = 1", "the limit is"),
    "dotted tables": (WORKLOAD, "[" + "'a'." * 200_000 + "a]", "the limit is"),
    "rank": (f"space sum --shape {'1x' * 50_000}1", "", "the limit is 32"),
    "rank in a file": (WORKLOAD, entries(f'shape = "{"1x" * 400_000}1"'), "the limit is 32"),
    "dims": (WORKLOAD, entries(f'dims = "{numbered("i{}=1", 90_000)}"'), "the limit is 16"),
    "elements": ("space sum --shape 1048577x1048576", "", "2^40"),
    "memory": ("tune softmax --shape 16384x16384", "", "memory on the host"),
    "loops": ("tune sum --shape 1000000x1000000 --strides 0,0", "", "2^37"),
    "lists": (f"tune sum --shape {{{numbered('1{}', 20)}}}x{{{numbered('1{}', 20)}}}", "", "256"),
    "problems": (WORKLOAD, entries(f"shape = [{values(16)}, {values(16)}]", 6000), "50000"),
    "values": (SPACE, with_space(rows=100_000), "the limit is 4096"),
    "combinations": (
        SPACE,
        with_space(rows=4096, splits=4096, unroll=4096, group=4096, waves=4096),
        "the limit is 1e+18",
    ),
    "constraints": (
        SPACE,
        L2_NORM + f"[space]\nconstraints = [{numbered(repr('rows > {}'), 50_000)}]",
        "4096 characters",
    ),
    "listing": (f"{SPACE} --list", VAST, "too large to list"),
    "covering": ("check f --shape 8x16", VAST, "pass --sample"),
}


def run_capped(folder: Path, line: str, seconds: int) -> subprocess.CompletedProcess[str]:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [PROGRAM, *shlex.split(line)]
    return subprocess.run(
        command, cwd=folder, env=NO_GPU, preexec_fn=cap, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit(tmp_path: Path, name: str) -> None:
    line, content, cause = CASES[name]
    with (tmp_path / "f").open("w") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    done = run_capped(tmp_path, line, 1)
    assert done.returncode == 2, done.stderr[:300]
    assert cause in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["f"]


def test_a_small_file_that_unpacks_past_the_limit(tmp_path: Path) -> None:
    (tmp_path / "f.gz").write_bytes(gzip.compress(b"0" * (1 << 24)) * 100)
    done = run_capped(tmp_path, "replay f.gz --trials 1", 10)
    assert done.returncode == 2
    assert "256 MiB, unpacked" in done.stderr


def test_a_small_graph_that_unpacks_past_the_limit(tmp_path: Path) -> None:
    (tmp_path / "f.gz").write_bytes(gzip.compress(b"0 0\n" * (1 << 22)) * 100)
    done = run_capped(tmp_path, "space spmm --graph f.gz --dims k=1", 20)
    assert done.returncode == 2
    assert "the limit is 15625000 edges" in done.stderr


def test_a_space_of_a_trillion_is_searched(cli: Command) -> None:
    (cli.folder / "f").write_text(VAST)
    problem = "f --shape 4096x256 --cache warm"
    space = json.loads(run_capped(cli.folder, f"space {problem} --json", 5).stdout)
    assert space["estimated"]
    assert space["size"] > 10**6
    assert space["size"] + sum(space["rejections"].values()) > 10**12
    tuned = cli.json(f"tune {problem} --trials 20")
    assert (tuned["measured"], tuned["failed"]) == (20, 0)
    assert cli.json(f"lookup {problem}")["config"] == tuned["config"]
    assert cli.json(f"check {problem} --sample 5")["failed"] == 0


def test_a_vast_space_with_nothing_valid_counts_its_rejections(tmp_path: Path) -> None:
    (tmp_path / "f").write_text(VAST + 'constraints = ["prefetch > 64"]')
    done = run_capped(tmp_path, SPACE, 10)
    assert done.returncode == 1
    assert "the operator's constraint 'prefetch > 64' fails" in done.stderr
