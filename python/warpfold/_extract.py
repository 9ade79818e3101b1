"""`warpfold extract`, as a function and as a subcommand."""

import argparse
import dataclasses
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from warpfold import _tuning
from warpfold._arguments import Parser
from warpfold._errors import Error, InputError
from warpfold._graph import Size, hull
from warpfold._workload import MOST_ELEMENTS, Workload, describe, table_of

_SIZE = re.compile(r"\s*([0-9]{1,18})\s*(?:\.\.\s*([0-9]{1,18})\s*)?")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{]*})")


def _sizes(name: str, text: str) -> list[Size]:
    text = text.strip()
    sizes = []
    for part in text[1:-1].split(",") if text.startswith("{") and text.endswith("}") else [text]:
        if not (match := _SIZE.fullmatch(part)):
            raise InputError(f"--dims {name}: '{text}' should be like 128, 1..64 or {{1,8,64}}")
        least, most = int(match[1]), int(match[2] or match[1])
        if least > most:
            raise InputError(
                f"--dims {name}: the range {least}..{most} is reversed; write {most}..{least}"
            )
        if most > MOST_ELEMENTS:
            raise InputError(f"--dims {name}: {most} is more than 2^40")
        sizes.append(hull([least, most]))
    return sizes


def _parse_dims(words: Iterable[str]) -> dict[str, list[Size]]:
    """A name in several words has a list, as after the shell has expanded one."""
    dims: dict[str, list[Size]] = {}
    for word in words:
        seen = set()
        for part in _COMMA_OUTSIDE_BRACES.split(word.strip().removesuffix(",")):
            name, _, text = map(str.strip, part.rpartition("="))
            if not name:
                raise InputError(f"--dims: '{part}' should be name=value, as in batch=1..64")
            if name in seen:
                raise InputError(f"--dims: {name} is given twice")
            seen.add(name)
            dims[name] = list(dict.fromkeys([*dims.get(name, []), *_sizes(name, text)]))
    return dims


def _read(model: str | os.PathLike[str], dims: Mapping[str, list[Size]]) -> Workload:
    if importlib.util.find_spec("onnx") is None:
        raise InputError("extract needs onnx; pip install 'warpfold[onnx]'")
    from warpfold._onnx.model import read_model

    return read_model(Path(model), dims)


def extract(
    model: str | os.PathLike[str], dims: Mapping[str, _tuning.Size] | None = None
) -> Workload:
    """The problems of an ONNX file. `dims` gives its symbolic sizes, by their names' beginnings."""
    spelled = {name: _tuning._size(size) for name, size in (dims or {}).items()}
    return _read(model, {name: _sizes(name, text) for name, text in spelled.items()})


def _arguments(argv: list[str]) -> argparse.Namespace:
    description = "Write the workload of an ONNX model"
    parser = Parser("extract", description, "model.onnx -o model.toml", allow_abbrev=True)
    parser.add_argument("model", metavar="MODEL", type=Path, help="An .onnx file")
    parser.add_argument(
        "--dims",
        metavar="NAME=N",
        action="append",
        default=[],
        help="Its symbolic sizes, by their names' beginnings: batch=1..64,sequence={128,512}",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="Write here, not to stdout"
    )
    parser.add_argument("--json", action="store_true", help="Print JSON")
    words: list[str] = []
    for word in argv:
        if words[-2:-1] == ["--dims"] and re.fullmatch(r"[^-].*=[0-9.,{} ]+", word):
            words.append("--dims")
        words.append(word)
    return parser.parse(words)


def main(argv: list[str]) -> int:
    arguments = _arguments(argv)
    model, output = arguments.model, arguments.output
    workload = _read(model, _parse_dims(arguments.dims))
    # A terminal that gets the file already shows these, in its comments.
    if output or arguments.json or not workload.entries or not sys.stdout.isatty():
        for line in describe(workload.left_out):
            print(line, file=sys.stderr)
    if not workload.entries:
        raise Error(f"no node of {model} is a problem for warpfold")

    if output:
        workload.save(output)
    if arguments.json:
        entries = [
            table_of(entry) | {"uses": list(map(dataclasses.asdict, entry.uses))}
            for entry in workload.entries
        ]
        left_out = list(map(dataclasses.asdict, workload.left_out))
        print(json.dumps({"workloads": entries, "left_out": left_out}, indent=2))
    elif not output:
        sys.stdout.buffer.write(str(workload).encode())
    uses = sum(entry.count for entry in workload.entries)
    print(f"Problems: {len(workload.entries)}, with a total count of {uses}", file=sys.stderr)
    return 0
