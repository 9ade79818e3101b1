"""Our default sm_90 schedules beside Triton's kernels for the same problems. It needs no GPU."""

import collections
import itertools
import json
import re
import subprocess
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import triton_kernels
import triton_peer
from job import EPS
from markdown_table import table
from triton.backends.compiler import GPUTarget
from triton_rate import compile_kernel
from workloads import ELEMENT_BYTES, Workload

WIDTHS = (32, 1024, 4096, 16384)
INPUT_BYTES = 256 << 20
TOOLS = Path(str(distribution("triton").locate_file("triton/backends/nvidia/bin")))
HEADER = ["Problem", "Kernel", "Global loads", "Global stores", "Shuffles", "Barriers"]
HEADER += ["PTX", "SASS", "Registers", "Spilled bytes"]


def figures(ptx: str) -> list[str]:
    """Counts are of instructions in the text, so a loop's count once."""
    opcodes = re.findall(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)[^;\n]*;", ptx, re.MULTILINE)

    def widths(prefix: str) -> str:
        sizes = collections.Counter(
            int(found[1] or 1) * int(found[2]) // 8
            for opcode in opcodes
            if opcode.startswith(prefix)
            and (found := re.search(r"(?:\.v(\d))?\.\D+(\d+)$", opcode))
        )
        return ", ".join(f"{count} of {size} B" for size, count in sorted(sizes.items()))

    with tempfile.TemporaryDirectory() as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx)
        assemble = [str(TOOLS / "ptxas"), "-v", "-arch=sm_90a", str(source), "-o", str(cubin)]
        log = subprocess.check_output(assemble, stderr=subprocess.STDOUT, text=True)
        sass = subprocess.check_output([TOOLS / "nvdisasm", "-c", cubin], text=True)
    counts = [
        sum(opcode.startswith("shfl") for opcode in opcodes),
        sum(opcode.startswith("bar") for opcode in opcodes),
        len(opcodes),
        len(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?!NOP)\S", sass)),
        max(map(int, re.findall(r"Used (\d+) registers", log))),
        max(map(int, re.findall(r"(\d+) bytes spill stores", log))),
    ]
    return [widths("ld.global"), widths("st.global"), *map(str, counts)]


def review(command: Path, workload: Workload, folder: Path) -> list[list[str]]:
    """Triton gets the tile that is nearest to ours in the elements to a thread."""
    emit = [str(command), "emit", *workload.arguments, "--target=nvptx:sm_90", "--json"]
    ours = json.loads(subprocess.check_output(emit))
    config, view = ours["config"], triton_peer.view_of(workload)
    each = view.columns * config["rows_per_thread"] // (config["group"] * config["splits"])
    tile = min(
        (t for t in triton_peer.tiles(workload.op, view) if t.block >= view.columns),
        key=lambda t: (abs(t.rows * t.block // (32 * t.warps) - each), abs(t.warps - 4)),
    )
    constants = triton_peer.constants(workload.op, view, tile, looped=False) | {"EPS": EPS}
    del constants["num_warps"]
    element = {"f32": "fp32"}.get(workload.dtype, workload.dtype)
    target = GPUTarget("cuda", 90, 32)
    theirs = compile_kernel(triton_kernels.resident_rows, constants, tile.warps, target, element)
    threads = config["group"] * config["rows"]
    their_each = tile.rows * tile.block // (32 * tile.warps)
    kernels = {
        "warpfold": (f"{threads} threads of {each}, keep={config['keep']}", ours["code"]),
        "triton": (f"{32 * tile.warps} threads of {their_each}", theirs.asm["ptx"]),
    }
    for side, (_, ptx) in kernels.items():
        (folder / f"{workload.name}-{side}.ptx").write_text(ptx)
    return [
        [workload.name, f"{side}, {how}", *figures(ptx)] for side, (how, ptx) in kernels.items()
    ]


def review_all(command: Path, folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    rows: list[list[str]] = []
    for op, dtype, width in itertools.product(("softmax", "rms_norm"), ("f32", "bf16"), WIDTHS):
        shape = (INPUT_BYTES // (width * ELEMENT_BYTES[dtype]), width)
        rows += review(command, Workload(op, shape, dtype), folder)
    text = "\n".join(table(HEADER, rows))
    (folder / "review.md").write_text(text)
    return text
