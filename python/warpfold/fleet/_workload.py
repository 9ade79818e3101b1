"""A workload with its files, for nodes that cannot read the driver's."""

import os
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from warpfold._command import COMMAND


@dataclass(frozen=True)
class Workload:
    name: str  # A built-in one, or one of the files.
    files: dict[str, bytes]

    def unpack(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def _with_sources(operator: Path) -> bytes:
    """A kernel file names others, which the command packs into it. A node reports a bad file."""
    done = subprocess.run(
        [COMMAND, "__pack", operator.absolute()], capture_output=True, check=False
    )
    return done.stdout if done.returncode == 0 else operator.read_bytes()


def pack(name_or_path: str | os.PathLike[str]) -> Workload:
    """The command has checked it already."""
    path = Path(name_or_path)
    if not path.is_file():
        return Workload(str(name_or_path), {})
    names: dict[Path, str] = {}
    operators: set[str] = set()

    def rename(given: str) -> str:
        file = path.parent / given
        return names.setdefault(file, f"./{len(names)}-{file.name}")

    table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    for entry in table["workloads"]:
        if set(entry["op"]) & set("./"):
            entry["op"] = rename(entry["op"])
            operators.add(entry["op"])
        if "graph" in entry:
            entry["graph"] = rename(entry["graph"])
        if "in" in entry:
            entry["in"] = {tensor: rename(file) for tensor, file in entry["in"].items()}
    # An entry that no device takes may name a file that is not there.
    files = {
        name: _with_sources(file) if name in operators else file.read_bytes()
        for file, name in names.items()
        if file.is_file()
    }
    return Workload("workload.toml", files | {"workload.toml": tomli_w.dumps(table).encode()})
