"""Decides which arrays are stored, and which are computed inside the kernel that uses them."""

import heapq
from collections import defaultdict
from collections.abc import Hashable

from torch import fx

from warpfold.torch._compile.arrays import Array, ArrayGraph, Call, Fallback
from warpfold.torch._compile.expressions import Evaluator, Group, MustStore, TooLarge
from warpfold.torch._compile.formulas import write_kernel
from warpfold.torch._compile.indexing import MustSplit, NotAffine
from warpfold.torch._compile.kernel import Kernel, kernel_of_call
from warpfold.torch._compile.sizes import Size

MOST_ARRAYS = 128  # In one kernel, beyond which it takes no further ATen operator.


class Unfusable(Exception):
    """These nodes must stay with PyTorch, for the reason given with each."""

    def __init__(self, reasons: dict[fx.Node, str]) -> None:
        self.reasons = reasons


def fuse(graph: ArrayGraph) -> list[Kernel | Fallback]:
    """The graph's steps, in order."""
    users = _find_users(graph)
    steps: list[Kernel | Fallback] = [
        kernel_of_call(step) if isinstance(step, Call) else step for step in graph.steps
    ]
    written: set[Array] = set()
    # Last first, since each kernel decides which of the earlier arrays must be stored.
    for array in reversed(graph.arrays):
        is_stored = array.destination or (array.buffer and array.op != "buffer")
        if is_stored and array not in written:
            kernel, group = _build_kernel(array, users)
            written.update(group.shared)
            steps.append(kernel)
    return sorted(steps, key=lambda step: step.number)


def _find_users(graph: ArrayGraph) -> dict[Array, set[Array]]:
    """Arrays whose values are never needed count as no users."""
    users: dict[Array, set[Array]] = defaultdict(set)
    for array in reversed(graph.arrays):
        if array in users or array.buffer or array.destination:
            for view in array.args:
                users[view.array].add(array)
    return users


def _choose_group(root: Array, users: dict[Array, set[Array]], most: int) -> Group:
    group = Group(root)
    queue, seen = [(-root.number, root)], {root}
    while queue:
        _, array = heapq.heappop(queue)
        if array is not root and not _admit(array, group, users[array], most):
            array.store()
            continue
        group.members.add(array)
        for earlier in (view.array for view in array.args):
            if earlier not in seen:
                seen.add(earlier)
                heapq.heappush(queue, (-earlier.number, earlier))
    return group


def _admit(array: Array, group: Group, users: set[Array], most: int) -> bool:
    root = group.root
    if array.op == "buffer" or array.alone:
        return False
    if array.is_virtual:
        return True
    if array.is_result and len(group.members) >= most:
        return False
    if array.is_generated:
        return True
    if array.epoch != root.epoch:
        return False
    others = users - group.members
    if not others and array.buffer is None:
        return True
    # The first kernel that reads an array can also store it for the rest.
    first_use = min([each.number for each in others] + [array.needed_at or root.number + 1])
    if first_use < root.number:
        return False
    array.store()
    group.shared.append(array)
    return True


def _before_widening(array: Array, group: Group) -> Array:
    """Loading widens at no cost, so the narrower array is the one to store."""
    source = array.args[0].array if array.op == "cast" else array
    is_narrower = source.dtype.itemsize < array.dtype.itemsize
    return source if is_narrower and source in group.members else array


def _build_kernel(root: Array, users: dict[Array, set[Array]]) -> tuple[Kernel, Group]:
    most = MOST_ARRAYS
    while True:
        group = _choose_group(root, users, most)
        try:
            return _evaluate(group, users), group
        except MustStore as failure:
            if failure.array is root or failure.array.alone:
                break
            _before_widening(failure.array, group).alone = True
        except TooLarge:
            if most == 0:
                break
            most //= 2
        except NotAffine:
            break
    assert root.origin is not None
    raise Unfusable({root.origin: "its subscripts do not fit one operator"})


def _evaluate(group: Group, users: dict[Array, set[Array]]) -> Kernel:
    splits: dict[Hashable, Size] = {}
    while True:
        try:
            return write_kernel(group, Evaluator(group, users, splits).stores())
        except MustSplit as split:
            splits[split.index.key] = split.inner
