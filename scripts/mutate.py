#!/usr/bin/env python3
"""Breaks the lowering in one way at a time, and sees that its tests notice.

Run scripts/test first. The sources stay as they are: each broken file is compiled aside, and
linked ahead of the real one. Arguments choose the mutations whose names hold one of them.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
TESTS = "tests/lowering/lowering_test"
# By the end of their paths, since each family has a loop_nest.
SOURCES = {
    name: path
    for top in ("ir", "lowering")
    for path in sorted((ROOT / "src" / top).rglob("*.cpp"))
    for name in (path.stem, f"{path.parent.name}/{path.stem}")
}
FILTER = "--gtest_filter=*nvptx*:*cpu:Huge.*:Traffic.*:Guard.*:Families.*"


class Mutation(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str


MUTATIONS = [
    Mutation("rows share their packed scales", "row_vectors", "= row * (", "= row * 0 * ("),
    Mutation("a run of chunks is never the first", "tiled/loop_nest", "done < run)", "done < 0)"),
    Mutation("a staged row's end is lost", "transpose/loop_nest", "(whole < width,", "(whole < 0,"),
    Mutation("a ragged step rereads a staged lane", "tiled/staging", "(piece.lane)", "(false)"),
    Mutation("a ragged tile loses columns", "transpose/loop_nest", "(n + width,", "(n + 1,"),
    Mutation("an exponent loses its rate", "rescaled_sums", "(!form_.rate)", "(true)"),
    Mutation("a ragged tile taken as whole", "tile_loops", "(inner, false)", "(inner, true)"),
    Mutation("a range ends an outer row early", "tile_loops", "/ across + 1,", "/ across,"),
    Mutation("an offset's products kept", "byte_term", "(factors.offset != 0)", "(false)"),
    Mutation("no barrier after a scan", "cross_thread_scan", "(rounds == 1)", "(rounds < 0)"),
    Mutation("a thread scans in itself", "cross_thread_scan", "= from_below(1)", "= item.total"),
    Mutation("a scan's lanes overlap", "scan_operation", "+ half - 1", "+ half"),
    Mutation(
        "a vector's last lane unchecked",
        "addressing",
        "& is_in_range(c, index, at_lanes(subscript, lane))",
        "",
    ),
    Mutation("a shuffled load past the end", "addressing", "+ 1 - lanes;", "+ 2 - lanes;"),
    Mutation("no barrier between warps", "cross_thread_reduction", "0)); c_.b.barrier();", "0));"),
    Mutation("no barrier in the tree", "cross_thread_reduction", "}); b.barrier();", "});"),
    Mutation(
        "no barrier between rounds",
        "cross_thread_reduction",
        "else if (used_shared_)",
        "else if (false)",
    ),
    Mutation(
        "no wait for the cluster to start",
        "cross_thread_reduction",
        "await_cluster(); b.when",
        "b.when",
    ),
    Mutation(
        "no wait at the mbarrier",
        "cross_thread_reduction",
        "b.mbarrier(Mbarrier::Kind::wait, mbarrier, parity_);",
        "",
    ),
    Mutation(
        "too few bytes expected",
        "cross_thread_reduction",
        "like(shared.bytes())",
        "like(shared.bytes() - 4)",
    ),
    Mutation(
        "one parity in every round",
        "cross_thread_reduction",
        "cast(number & 1,",
        "cast(number & 0,",
    ),
    Mutation(
        "a constant row's mean rounded",
        "accumulator",
        "is_constant, value, mean",
        "is_constant, mean, mean",
    ),
    Mutation(
        "a shuffle too narrow",
        "cross_thread_reduction",
        "distance = threads / 2",
        "distance = threads / 4",
    ),
    Mutation(
        "a shuffle too wide",
        "cross_thread_reduction",
        "(partials), in_warp)",
        "(partials), c_.target.warp)",
    ),
    Mutation("no guard on the tail", "row_partition", "if (guarded) valid", "if (false) valid"),
    Mutation(
        "an edge taken by every split", "row_partition", "equal(split, 0)", "c_.b.truth(true)"
    ),
    Mutation(
        "a head that does not align", "row_partition", "-(offset + begin_)", "(offset + begin_)"
    ),
    Mutation(
        "no guard on the last rows",
        "rowwise/loop_nest",
        ": tile < tiles_;",
        ": b_.truth(true);",
    ),
    Mutation("a wrong identity", "accumulator", "kInfinity : -kInfinity", "kInfinity : 0.0"),
    Mutation("the last position wins a tie", "accumulator", "y[1] < x[1]", "x[1] < y[1]"),
    Mutation("no online rescaling", "accumulator", "x[1] * weight(x[0], peak)", "x[1]"),
    Mutation("offsets always 32-bit", "interface", "(problem) <= kNarrowLimit", "(problem) >= 0"),
    Mutation(
        "no bound on a gather",
        "addressing",
        "& (value < c.b.cast(extent(c, only(index)), wide))",
        "",
    ),
    Mutation("bf16 truncated", "expand_casts", "+ 0x7fff})", "+ 0})"),
    Mutation(
        "no barrier after staging",
        "tiled/loop_nest",
        "b_.barrier(); const Partials state",
        "const Partials state",
    ),
    Mutation(
        "no barrier before restaging",
        "tiled/loop_nest",
        "b_.barrier(); return state;",
        "return state;",
    ),
    Mutation(
        "earlier chunks forgotten",
        "tiled/loop_nest",
        "equal(done, 0)",
        "b_.truth(true)",
    ),
    Mutation(
        "no mask on a tile's ragged step", "tile", "lane_mask(c_, step);", "c_.b.truth(true);"
    ),
    Mutation("a tile past the edge", "grid", "min(at, (size - 1) / lanes * lanes)", "at"),
    Mutation("-128 negated as a byte", "byte_term", "other.least > least_of(DType::i8)", "true"),
    Mutation("no barrier in a transpose", "transpose/loop_nest", "b.barrier();", ""),
    Mutation(
        "GPU sums not rescaled", "rescaled_sums", "sum * exponential(old_peak, state[0])", "sum"
    ),
    Mutation(
        "CPU sums not rescaled",
        "cpu_sweep",
        "fma(earlier, decay, own)",
        "earlier + own",
    ),
    Mutation(
        "transposed keys lose their earlier rows",
        "cpu_sweep",
        "array.load(row, place, vector_) + (next++)->state[0]",
        "(next++)->state[0]",
    ),
    Mutation(
        "transposed values take positions past the end",
        "cpu_sweep",
        "vector_, lane_mask(c_, positions));",
        "vector_, b_.truth(true));",
    ),
    Mutation(
        "splits merged unscaled", "rescaled_sums", "y[k] * exponential(y[0], merged[0])", "y[k]"
    ),
    Mutation("one thread's splits alone", "split_results", "sharers.all_reduce(part, {})", "part"),
    Mutation(
        "positions past the end", "gpu_sweep", "Tuple(1), position.valid", "Tuple(1), b.truth(true)"
    ),
]


def mutated_source(mutation: Mutation, source: Path) -> str:
    pattern = r"\s+".join(map(re.escape, mutation.right.split()))
    text, count = re.subn(pattern, mutation.wrong, source.read_text())
    if count != 1:
        sys.exit(f"{mutation.name}: '{mutation.right}' stands {count} times in {source}")
    return text


def failing_test(mutation: Mutation, folder: Path) -> str | None:
    source = SOURCES[mutation.file]
    broken, program = folder / "broken.cpp", folder / "test"
    broken.write_text(mutated_source(mutation, source))

    # In a unity build, the unit that includes the source must be replaced as a whole.
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    units = {Path(c["file"]): c["command"].split(" -o ")[0] for c in commands}
    unit = next(u for u in units if u == source or f'"{source}"' in u.read_text())
    if unit != source:
        text = unit.read_text().replace(f'"{source}"', f'"{broken}"')
        (broken := folder / "unit.cpp").write_text(text)
    compiler = units[unit]
    compile_it = [*shlex.split(compiler), "-w", "-O0", "-c", str(broken), "-o", f"{broken}.o"]
    subprocess.run(compile_it, cwd=BUILD, check=True)
    steps = subprocess.check_output(["ninja", "-t", "commands", "-s", TESTS], cwd=BUILD, text=True)
    link = steps.replace(f"-o {TESTS}", f"{broken}.o -o {program}").split("&&")[1]
    subprocess.run(shlex.split(link), cwd=BUILD, check=True)

    run = subprocess.run([program, FILTER, "--gtest_fail_fast"], capture_output=True, text=True)
    started = re.findall(r"\[ RUN +\] (\S+)", run.stdout)
    failed = re.findall(r"\[  FAILED  \] ([^\s,]+)", run.stdout)
    return (failed or started[-1:])[0] if run.returncode != 0 else None


def main() -> int:
    words = sys.argv[1:] or [""]
    chosen = [each for each in MUTATIONS if any(word in each.name for word in words)]
    caught = 0
    for mutation in chosen:
        with tempfile.TemporaryDirectory() as folder:
            test = failing_test(mutation, Path(folder))
        print(f"{mutation.name}: {f'caught by {test}' if test else 'NOT CAUGHT'}", flush=True)
        caught += test is not None
    print(f"{caught} of {len(chosen)} caught")
    return 0 if 0 < caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
