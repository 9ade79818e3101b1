"""Reads configs/workloads/. As a program, prints the workloads as JSON for the kit's driver."""

import json
import math
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "configs" / "workloads"
FEATURES = {"sddmm": ("h", "k"), "spmm": ("k",)}
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "i8": 1, "u8": 1}
KEYS = {"op", "shape", "axis", "mebibytes", "widths", "record", "graph", "dims", "dtype"}

# The inputs after x: how many have its shape, and how many are one row.
OTHER_INPUTS = {"layer_norm": (0, 2), "rms_norm": (0, 1), "add_rms_norm": (1, 1)}

BLOCK = 32  # How many quantised weights share a scale.
# For each format of quantised weights: the type of its integers, and the sizes within a block.
WEIGHTS = {
    "q8_0": ("i8", {"j": BLOCK}),
    "q4_0": ("u8", {"h": 2, "j": BLOCK // 2}),
    "nbits": ("u8", {"h": 2, "j": BLOCK // 2}),
}
# The operators that have no axis, with the optional inputs that the peers are not given either.
LAYERS = {
    "linear": "bias",
    "linear_q8_0": "bias",
    "linear_q8_0_int8": "bias",
    "linear_q4_0": "bias",
    "linear_q4_0_int8": "bias",
    "linear_nbits": "zero,bias",
    "decode_attention": "mask",
    "transpose": "",
    "distances": "",
}
OPERATOR_FILES = {"distances": str(ROOT / "examples" / "distances.toml")}


@dataclass(frozen=True)
class Workload:
    op: str
    shape: tuple[int, ...]  # With a graph, that of one node's features.
    dtype: str
    axis: int | Literal["all"] = -1
    record: bool = False
    graph: Path | None = None
    sweep: bool = False  # One of several row widths with the same bytes.
    dims: tuple[tuple[str, int], ...] = ()  # A layer's sizes that its shape leaves open.

    @property
    def is_layer(self) -> bool:
        return self.op in LAYERS

    @property
    def weights(self) -> str:
        """The format of its quantised weights, if it has any."""
        name = self.op.removeprefix("linear_").removesuffix("_int8")
        return name if name in WEIGHTS else ""

    @property
    def rounds_activations(self) -> bool:
        return self.op.endswith("_int8")

    @property
    def multiply_adds(self) -> int:
        """Those of a layer's sums."""
        sizes = dict(self.dims)
        return math.prod(self.shape) * (sizes.get("n", 0) + 2 * sizes.get("t", 0))

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def name(self) -> str:
        axis = "" if self.axis == -1 else f"-axis-{self.axis}"
        graph = f"-{self.graph.stem}" if self.graph else ""
        dims = "".join(f"-{index}{size}" for index, size in self.dims)
        return f"{self.op}{graph}-{self.shape_text}{dims}{axis}-{self.dtype}"

    @property
    def flags(self) -> dict[str, str]:
        """The problem, by the names that the command's flags and a workload file's keys share."""
        if self.graph:
            dims = ",".join(f"{i}={n}" for i, n in zip(FEATURES[self.op], self.shape, strict=True))
            return {"graph": str(self.graph), "dims": dims, "dtype": self.dtype}
        if self.is_layer:
            sizes = dict(self.dims) | (WEIGHTS[self.weights][1] if self.weights else {})
            dims = ",".join(f"{index}={size}" for index, size in sizes.items())
            flags = {"shape": self.shape_text, "dims": dims, "without": LAYERS[self.op]}
            return {flag: value for flag, value in flags.items() if value} | {"dtype": self.dtype}
        return {"shape": self.shape_text, "dtype": self.dtype, "axis": str(self.axis)}

    @property
    def arguments(self) -> list[str]:
        op = OPERATOR_FILES.get(self.op, self.op)
        return [op, *(f"--{flag}={value}" for flag, value in self.flags.items())]

    @property
    def dense_inputs(self) -> list[tuple[str, tuple[int, ...]]]:
        """Each one's type and shape, in the operator's order. Integers are positions in a row."""
        if self.is_layer:
            return [(self.dtype, self.shape), *self.layer_operands]
        if self.op == "cross_entropy":
            return [(self.dtype, self.shape), ("i64", self.shape[:-1])]
        whole, rows = OTHER_INPUTS.get(self.op, (0, 0))
        return [(self.dtype, self.shape)] * (1 + whole) + [(self.dtype, self.shape[-1:])] * rows

    @property
    def layer_operands(self) -> list[tuple[str, tuple[int, ...]]]:
        """The inputs after the first."""
        sizes, width = dict(self.dims), self.shape[-1]
        if self.op == "transpose":
            return []
        if self.op == "decode_attention":
            return [(self.dtype, (self.shape[0], sizes["h"], sizes["t"], width))] * 2
        if not self.weights:
            return [(self.dtype, (sizes["n"], width))]
        (integer, block), blocks = WEIGHTS[self.weights], (sizes["n"], width // BLOCK)
        scale = self.dtype if self.weights == "nbits" else "f16"
        return [(integer, (*blocks, block["j"])), (scale, blocks)]


def expand(entry: dict[str, Any], dtypes: list[str], graphs: Path | None) -> Iterator[Workload]:
    if unknown := entry.keys() - KEYS:
        raise ValueError(f"unknown key '{min(unknown)}'; there are {', '.join(sorted(KEYS))}")
    if dtypes and "dtype" in entry:
        dtypes = [entry["dtype"]]
    if "graph" in entry:
        shape = tuple(entry["dims"][index] for index in FEATURES[entry["op"]])
        if graphs is not None:
            yield from (
                Workload(entry["op"], shape, t, graph=graphs / entry["graph"]) for t in dtypes
            )
        return
    for width in entry.get("widths", [None]):
        for dtype in dtypes:
            if width is None:
                shape = tuple(entry["shape"])
            else:
                shape = ((entry["mebibytes"] << 20) // (width * ELEMENT_BYTES[dtype]), width)
            record = entry.get("record", False) and dtype == dtypes[0]
            axis = entry.get("axis", -1)
            dims = tuple(entry.get("dims", {}).items())
            yield Workload(entry["op"], shape, dtype, axis, record, None, width is not None, dims)


def load(device_kind: str, folder: Path = FOLDER, graphs: Path | None = None) -> list[Workload]:
    """The workloads for "cpu" or "gpu", in the order of the files' names and their lines.

    Those on a graph are left out, unless `graphs` gives the folder of their files.
    """
    found: list[Workload] = []
    for path in sorted(folder.rglob("*.toml")):
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            for entry in table["workloads"] if table.get("kit", True) else []:
                found += expand(entry, table["dtypes"].get(device_kind, []), graphs)
        except KeyError as error:
            raise SystemExit(
                f"{path}: a key or element type is unknown or missing: {error}"
            ) from None
        except ValueError as error:
            raise SystemExit(f"{path}: {error}") from None
    return found


def describe(workload: Workload) -> dict[str, object]:
    """What the kit's driver reads."""
    facts = {"name": workload.name, "op": workload.op, "flags": workload.flags}
    marks = {"record": workload.record, "sweep": workload.sweep, "layer": workload.is_layer}
    if workload.graph:
        return {**facts, **marks}
    if workload.is_layer:
        sizes = (math.prod(shape) * ELEMENT_BYTES[t] for t, shape in workload.dense_inputs)
        return {**facts, **marks, "bytes": sum(sizes)}
    return {
        **facts,
        **marks,
        "bytes": math.prod(workload.shape) * ELEMENT_BYTES[workload.dtype],
        "inputs": [f"{t}:{'x'.join(map(str, shape))}" for t, shape in workload.dense_inputs],
    }


if __name__ == "__main__":
    listing = {kind: [describe(w) for w in load(kind, graphs=Path())] for kind in ("cpu", "gpu")}
    print(json.dumps(listing, indent=2))
