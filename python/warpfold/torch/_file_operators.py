"""Makes a PyTorch operator of any operator file."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from warpfold._errors import InputError
from warpfold.torch._compile.lowerings import LOWERINGS, Context
from warpfold.torch._compile.lowerings.calls import lower_call
from warpfold.torch._dispatch import Gradient, define, ops
from warpfold.torch._file_kernels import FileKernels
from warpfold.torch._kernel_cache import Sources
from warpfold.torch._problems import Definition
from warpfold.torch._shapes import Axes

Source = str | os.PathLike[str]
UNKNOWN = -1  # In an operator's list of dims.
# The names of the last two arguments. No name in an operator file has a space.
AXES, DIMS = "the axes", "the dims"

_defined: dict[str, Callable[..., Any]] = {}


def _split(definition: Definition, arguments: Sequence[Any]) -> tuple[Any, ...]:
    """From the dispatcher's arguments to the inputs, the scalars, the dims and the axes."""
    *values, axes, sizes = arguments
    count = len(definition.inputs)
    pairs = zip(definition.indices, sizes, strict=False)
    dims = {index: size for index, size in pairs if not isinstance(size, int) or size != UNKNOWN}
    return values[:count], values[count:], dims, None if axes is None else tuple(axes)


def _gradient(forward: Definition, backward: Definition, db: Path) -> Gradient:
    """The gradient's tensors and scalars are matched to the operator's by their names."""
    inputs, outputs = ([t.name for t in each] for each in (forward.inputs, forward.outputs))
    offered = [*inputs, *outputs, *(f"d{name}" for name in outputs)]
    for tensor in backward.inputs:
        if tensor.name not in offered and not tensor.is_optional:
            raise InputError(
                f"the gradient's input '{tensor.name}' must be one of {', '.join(offered)}"
            )
    for tensor in backward.outputs:
        if tensor.name not in (wanted := [f"d{name}" for name in inputs]):
            raise InputError(
                f"the gradient's output '{tensor.name}' must be one of {', '.join(wanted)}"
            )
    takes = [tensor.name for tensor in backward.inputs if tensor.name in offered]
    takes += (name for name in backward.scalars if name in forward.scalars)
    op = _define(backward, None, db)

    def run(*arguments: Any) -> Any:
        *values, axes, sizes = arguments
        given = dict(zip(takes, values, strict=True))
        dims = dict(zip(forward.indices, sizes, strict=False))
        return op(
            *(given.get(tensor.name) for tensor in backward.inputs),
            *(given.get(name, default) for name, default in backward.scalars.items()),
            axes if backward.axis else None,
            [dims.get(index, UNKNOWN) for index in backward.indices],
        )

    return Gradient(
        run,
        arguments=[*inputs, *forward.scalars, AXES, DIMS],
        results=outputs,
        takes=[*takes, AXES, DIMS],
        gives=[tensor.name for tensor in backward.outputs],
    )


def _define(definition: Definition, backward: Definition | None, db: Path) -> Callable[..., Any]:
    # Caches of traced graphs know an operator only by its name, so that changes with its text.
    identity = repr((definition.source, backward and backward.source, db)).encode()
    name = f"op_{re.sub('[^0-9A-Za-z]', '_', definition.name)}"
    name += f"_{hashlib.sha256(identity).hexdigest()[:12]}"
    if name in _defined:
        return _defined[name]
    kernels = FileKernels(definition, Sources(db))

    def fake(*arguments: Any) -> Any:
        inputs, _, dims, chosen = _split(definition, arguments)
        axes = Axes(definition, [None if x is None else x.shape for x in inputs], dims, chosen)
        dtypes = definition.output_types([None if x is None else x.dtype for x in inputs])
        pairs = zip(definition.outputs, dtypes, strict=True)
        outputs = tuple(inputs[0].new_empty(axes.shape(t), dtype=dtype) for t, dtype in pairs)
        return outputs if len(outputs) > 1 else outputs[0]

    def lower(context: Context, *arguments: Any) -> Any:
        return lower_call(context, definition, *_split(definition, arguments))

    parameters = [f"Tensor{'?' * t.is_optional} x{k}" for k, t in enumerate(definition.inputs)]
    parameters += (f"float s{k}" for k in range(len(definition.scalars)))
    results = ", ".join(["Tensor"] * len(definition.outputs))
    define(
        name,
        f"({', '.join(parameters)}, int[]? axes, SymInt[] dims) -> ({results})",
        kernel=lambda *arguments: kernels.run(*_split(definition, arguments)),
        fake=fake,
        gradient=_gradient(definition, backward, db) if backward else None,
    )
    op: Callable[..., Any] = getattr(ops, name).default
    LOWERINGS[op], _defined[name] = lower, op
    return op


def operator(
    op: Source, *, gradient: Source | None = None, db: Source = Sources.db
) -> Callable[..., Any]:
    """A PyTorch operator from a built-in name, a path, or the text of an operator file. It is
    called like a bundle's operator, and compiles its kernels with the schedules in the log `db`.

    `gradient` is a second operator. It may read the first's inputs and outputs by their names, and
    an output y's gradient as dy. It gives an input x's gradient as dx."""
    definition = Definition.load(op)
    registered = _define(
        definition, None if gradient is None else Definition.load(gradient), Path(db).absolute()
    )
    name, indices, defaults = definition.name, definition.indices, definition.scalars
    names = tuple(tensor.name for tensor in definition.inputs)
    required = tuple(tensor.name for tensor in definition.inputs if not tensor.is_optional)

    def call(*inputs: Tensor | None, **keywords: Any) -> Any:
        if len(inputs) > len(names) or any(key in keywords for key in names[: len(inputs)]):
            raise TypeError(f"{name} takes the inputs {', '.join(names)}, each once")
        tensors = [*inputs, *[keywords.pop(key, None) for key in names[len(inputs) :]]]
        scalars = [float(keywords.pop(key, default)) for key, default in defaults.items()]
        axis = keywords.pop("axis", None)
        dims: Mapping[str, int] = keywords.pop("dims", None) or {}
        for key, tensor in zip(names, tensors, strict=True):
            if tensor is None and key in required:
                raise TypeError(f"{name} needs the input {key}")
        for key in [*keywords, *[index for index in dims if index not in indices]]:
            raise TypeError(f"{name} has no input, scalar or index '{key}'")
        axes = [axis] if isinstance(axis, int) else [] if axis == "all" else axis
        return registered(*tensors, *scalars, axes, [dims.get(index, UNKNOWN) for index in indices])

    return call
