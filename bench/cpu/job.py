"""What passes between the driver and a peer. It imports no peer's library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from workloads import Workload

Array = NDArray[Any]
Arrays = Sequence[Array]
Sets = Sequence[tuple[Arrays, Arrays]]  # Copies of the inputs and outputs.
Record = dict[str, Any]

# One launch. It returns its results, or None if it wrote them to the given outputs.
Call = Callable[[], Any]
# Binds one way of computing a workload to inputs and outputs, outside the timing.
Variant = Callable[[Arrays, Arrays], Call]

EPS = 1e-5


class LacksError(Exception):
    """The peer has no way to compute this workload."""


@dataclass(frozen=True)
class Job:
    workload: Workload
    inputs: Arrays
    outputs: Sequence[tuple[tuple[int, ...], str]]  # Shapes and types.
    sets: int  # How many copies of the tensors overflow the cache.
    threads: int
    folder: Path  # For what is costly to prepare, and is kept between runs.
    tvm_trials: int
    bundle: Path | None = None
    # Otherwise a sample may end at any set, since one pass of a slow peer can take seconds.
    whole_passes: bool = True


@dataclass
class Prepared:
    variants: dict[str, Variant]
    notes: Record = field(default_factory=dict)
    # Variants whose one call goes through all the sets, and returns the last one's results.
    passes: dict[str, Callable[[Sets], Call]] = field(default_factory=dict)
    to_array: Callable[[Any], Array] = np.asarray
