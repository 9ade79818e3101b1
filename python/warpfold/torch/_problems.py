"""Operators and problems, as they are described to the compiler process."""

import functools
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warpfold._command import BAD_INPUT, COMMAND, PREFIX
from warpfold._errors import Error, InputError

FULL_ALIGNMENT = 64
TYPE_NAMES = {
    **{torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.float64: "f64"},
    **{torch.float8_e4m3fn: "f8e4m3", torch.float8_e5m2: "f8e5m2", torch.bool: "bool"},
    **{torch.int8: "i8", torch.uint8: "u8", torch.int32: "i32", torch.int64: "i64"},
}
TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}

# An element type, a shape, strides in elements, and an alignment in bytes.
Layout = tuple[str, tuple[int, ...], tuple[int, ...], int]


def ask_compiler(**request: object) -> Any:
    """src/api/kernel_builder.hpp lists the requests."""
    done = subprocess.run(
        [COMMAND, "__kernels"], input=json.dumps(request).encode(), capture_output=True
    )
    if done.returncode == 0:
        return json.loads(done.stdout)
    message = done.stderr.decode(errors="replace").removeprefix(PREFIX).strip()
    kind = InputError if done.returncode == BAD_INPUT else Error
    raise kind(message or f"the compiler ended with status {done.returncode}")


@dataclass(frozen=True)
class Device:
    dlpack: tuple[int, int]  # A device type and an ordinal.
    target: str
    model: str
    features: str  # What else decides which code suits it.

    @staticmethod
    @functools.cache
    def of(device: torch.device) -> "Device":
        if device.type == "cpu":
            level = torch.backends.cpu.get_cpu_capability()
            return Device((1, 0), "cpu", "", f"{level} {len(os.sched_getaffinity(0))}")
        gpu = torch.cuda.get_device_properties(device)
        kind, target = (10, "rocm") if torch.version.hip else (2, "nvptx")
        return Device((kind, device.index), target, gpu.name, str(gpu.multi_processor_count))


@dataclass(frozen=True)
class Problem:
    """An operator on tensors of known layouts."""

    device: Device
    name: str
    source: str
    dtype: str
    layouts: tuple[tuple[str, Layout | None], ...]  # Of each tensor; None if it is absent.
    dims: tuple[tuple[str, int], ...]
    axes: tuple[int, ...] | None
    dynamic: tuple[str, ...]
    # Equal for problems that differ only in their dynamic sizes, and so can share a kernel.
    family: str


@dataclass(frozen=True)
class Declaration:
    name: str
    axes: tuple[tuple[str, ...], ...]  # The indices of each subscript; several if it is split.
    is_output: bool
    is_optional: bool
    dtype: str | None
    for_integers: str | None
    role: str

    @property
    def indices(self) -> tuple[str, ...]:
        return tuple(index for axis in self.axes for index in axis)


@dataclass(frozen=True, eq=False)
class Definition:
    """An operator file, and its signature."""

    name: str
    source: str
    indices: tuple[str, ...]
    tensors: tuple[Declaration, ...]
    scalars: dict[str, float]
    axis: str | None
    rest: str | None
    sizes: dict[str, int]

    @property
    def inputs(self) -> list[Declaration]:
        return [tensor for tensor in self.tensors if not tensor.is_output]

    @property
    def outputs(self) -> list[Declaration]:
        return [tensor for tensor in self.tensors if tensor.is_output]

    @staticmethod
    def load(op: str | os.PathLike[str]) -> "Definition":
        """From a built-in name, a path, or the text of a file."""
        if isinstance(op, str) and "\n" in op:
            reply = ask_compiler(action="signature", source=op)
        else:  # A Path is a file even where a built-in operator has its name.
            name = op if isinstance(op, str) else os.path.join(".", op)  # noqa: PTH118
            reply = ask_compiler(action="signature", op=name)
        signature = reply["signature"]
        names = signature["indices"]

        def declare(tensor: Mapping[str, Any]) -> Declaration:
            axes: list[tuple[str, ...]] = []
            for index in tensor["indices"]:
                joined = axes.pop() if tensor["joined"] >> index & 1 else ()
                axes.append((*joined, names[index]))
            return Declaration(
                tensor["name"],
                tuple(axes),
                tensor["output"],
                tensor["fallback"] is not None,
                tensor["dtype"],
                tensor["for_integers"],
                tensor["role"],
            )

        axis, rest = (
            None if signature[k] is None else names[signature[k]] for k in ("axis", "rest")
        )
        return Definition(
            signature["name"],
            reply["source"],
            tuple(names),
            tuple(map(declare, signature["tensors"])),
            {scalar["name"]: float(scalar["value"]) for scalar in signature["scalars"]},
            axis,
            rest,
            {name: size for name, size in zip(names, signature["sizes"], strict=False) if size},
        )

    def problem_type(self, dtypes: Sequence[torch.dtype | None]) -> str:
        """That of the first input, or else of the untyped input with the most indices."""
        plain = [
            (tensor is self.tensors[0], len(tensor.indices), TYPE_NAMES[dtype])
            for tensor, dtype in zip(self.inputs, dtypes, strict=True)
            if dtype and not tensor.dtype
        ]
        return max(plain, key=lambda each: each[:2])[2] if plain else "f32"

    def output_types(self, dtypes: Sequence[torch.dtype | None]) -> list[torch.dtype]:
        own = self.problem_type(dtypes)
        is_float = TYPES[own].is_floating_point
        return [
            TYPES[tensor.dtype or (own if is_float else tensor.for_integers or own)]
            for tensor in self.outputs
        ]
