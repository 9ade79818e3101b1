"""Runs the built command in a scratch folder."""

import json
import os
import shlex
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROGRAM = os.environ.get("WARPFOLD", str(Path(__file__).parents[2] / "build" / "warpfold"))

# With these, the tests see the same machine whether it has a GPU or not.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}

L2_NORM = """\
name = "l2_norm"
inputs = ["x[m, n]"]
outputs = ["y[m]"]
axis = "n"
compute = ["y[m] = sqrt(sum(n: x[m, n] * x[m, n]))"]
"""


@dataclass
class Command:
    folder: Path
    environment: dict[str, str] = field(default_factory=lambda: os.environ | NO_GPU)

    def start(self, line: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [PROGRAM, *shlex.split(line)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, line: str, status: int = 0) -> tuple[str, str]:
        """Gives stdout and stderr."""
        process = self.start(line)
        out, err = process.communicate()
        assert process.returncode == status, err
        assert "fake GPU:" not in err
        return out, err

    def text(self, line: str) -> str:
        return self.run(line)[0]

    def json(self, line: str, status: int = 0) -> Any:
        return json.loads(self.run(f"{line} --json", status)[0])

    def query(self, sql: str) -> list[Any]:
        """Gives the first column, from the default log."""
        with closing(sqlite3.connect(self.folder / "warpfold.db")) as log:
            return [row[0] for row in log.execute(sql)]

    def forget_noise(self) -> None:
        """Makes the default log that of a quiet machine, so that no `tune` times it again."""
        with closing(sqlite3.connect(self.folder / "warpfold.db")) as log:
            log.executescript("UPDATE runs SET noisy = FALSE; UPDATE covers SET noisy = FALSE")


def spell(config: dict[str, Any]) -> str:
    return ",".join(f"{knob}={value}" for knob, value in config.items())


def draw(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def run(cli: Command, line: str, **inputs: NDArray[Any]) -> Any:
    for name, values in inputs.items():
        np.save(cli.folder / f"{name}.npy", values)
    files = " ".join(f"--in {name}={name}.npy" for name in inputs)
    cli.run(f"run {line} {files} --out y=y.npy")
    return np.load(cli.folder / "y.npy")
