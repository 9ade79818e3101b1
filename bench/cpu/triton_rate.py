"""triton_rate.py OUTPUT: compiles distinct softmax kernels, from when its input closes.

It prints a line when it is ready, and at the end their count and the seconds that they took.
"""

import itertools
import json
import sys
import time
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.language import constexpr, tensor

WIDTH = 1024
MOST_PER_THREAD = 64


@triton.jit
def softmax(x: tensor, y: tensor, N: constexpr, ROWS: constexpr, CACHE: constexpr) -> None:
    """The plainest form, which is the quickest to compile."""
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * N + tl.arange(0, N)[None, :]
    values = tl.load(x + at, cache_modifier=CACHE)
    powers = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(y + at, powers * (1 / tl.sum(powers, 1, keep_dims=True)))


def compile_kernel(
    kernel: Any, constants: dict[str, object], warps: int, target: Any, element: str = "fp32"
) -> Any:
    """With no GPU. Every argument that is no constant is an aligned pointer."""
    signature = {
        name: "constexpr" if name in constants else f"*{element}" for name in kernel.arg_names
    }
    aligned = {
        (i,): [["tt.divisibility", 16]]
        for i, name in enumerate(kernel.arg_names)
        if name not in constants
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target, {"num_warps": warps})


def main() -> None:
    output = sys.argv[1]
    target = (
        GPUTarget("hip", "gfx942", 64) if output == "code_object" else GPUTarget("cuda", 90, 32)
    )
    if output == "ptx":
        CUDABackend.make_cubin = lambda *_: b""
    configs = [
        ({"N": WIDTH, "ROWS": rows, "CACHE": cache}, warps)
        for cache, rows, warps in itertools.product(("", ".cg"), (1, 2, 4, 8), (1, 2, 4, 8, 16))
        if rows * WIDTH <= MOST_PER_THREAD * warps * target.warp_size
    ]
    # The first compilation loads the compiler, and is not timed.
    compile_kernel(softmax, {"N": WIDTH // 2, "ROWS": 1, "CACHE": ""}, 1, target)
    print("ready", flush=True)
    sys.stdin.read()
    start = time.perf_counter()
    for constants, warps in configs:
        compile_kernel(softmax, constants, warps, target)
    print(json.dumps({"count": len(configs), "seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
