"""Places the temporaries of a run of kernels in one allocation."""

from collections import defaultdict
from collections.abc import Container, Sequence

from warpfold.torch._compile.arrays import Buffer
from warpfold.torch._compile.kernel import Kernel
from warpfold.torch._compile.sizes import Size, divide, is_static, normal, product
from warpfold.torch._problems import FULL_ALIGNMENT


def _bytes(buffer: Buffer) -> Size:
    """Rounded up to whole cache lines."""
    count = normal(product(buffer.shape) * buffer.dtype.itemsize)
    if divide(count, FULL_ALIGNMENT) is not None:
        return count
    return normal((count + FULL_ALIGNMENT - 1) // FULL_ALIGNMENT * FULL_ALIGNMENT)


def place_temporaries(
    kernels: Sequence[Kernel], temporaries: Container[Buffer]
) -> tuple[dict[Buffer, Size], Size]:
    """Each temporary's offset in bytes, and the total. The first cache line stays unused."""
    ends: dict[int, list[Buffer]] = defaultdict(list)
    last = {buffer: step for step, kernel in enumerate(kernels) for buffer in kernel.buffers()}
    for buffer, step in last.items():
        if buffer in temporaries:
            ends[step].append(buffer)

    slots: dict[Buffer, tuple[Size, Size]] = {}  # An offset and a size.
    free: list[tuple[Size, Size]] = []
    total: Size = FULL_ALIGNMENT
    for step, kernel in enumerate(kernels):
        for buffer in kernel.written():
            if buffer not in temporaries or buffer in slots:
                continue
            size = _bytes(buffer)
            # The slot that was freed last is the likeliest to be in the cache.
            fitting = [slot for slot in reversed(free) if slot[1] == size]
            if not fitting and is_static(size):
                larger = (slot for slot in free if is_static(slot[1]) and slot[1] > size)
                fitting = sorted(larger, key=lambda slot: slot[1])
            if fitting:
                free.remove(fitting[0])
                slots[buffer] = fitting[0]
            else:
                slots[buffer], total = (total, size), normal(total + size)
        free += (slots[buffer] for buffer in ends[step])
    return {buffer: offset for buffer, (offset, _) in slots.items()}, total
