"""Runs warpfold and its peers side by side. docs/benchmarks.md gives the method."""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import layers.tables
import tables
import workloads
from job import Record
from processes import Worker, environment

ROOT = Path(__file__).resolve().parents[2]
STEPS = ("kernels", "compiling", "tuning")
PACKAGES = {
    "kernels": ("torch", "onnxruntime", "apache-tvm", "dgl"),
    "layers": ("torch", "onnxruntime"),
    "compiling": ("triton",),
    "tuning": ("apache-tvm",),
}
LAYER_MODULES = {"warpfold": "warpfold_peer", "default": "warpfold_peer", "floor": "floor_peer"}


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return int(text)

    return whole_number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "steps",
        nargs="*",
        metavar="STEP",
        help=f"{', '.join(STEPS)} (default: these three), layers, fallbacks, ptx or render",
    )
    add("--match", default="", metavar="RE", help="the workloads, by name")
    add("--peers", metavar="A,B", help="for kernels or layers (default: all)")
    add("--graphs", type=Path, metavar="FOLDER", help="holds pubmed.edges, for sddmm and spmm")
    add("--out", type=Path, default=ROOT / "build" / "bench-results", metavar="DIR")
    add("--trials", type=at_least(1), default=200, help="ours (default: 200)")
    add("--seconds", type=at_least(1), help="the most for each of our tunings")
    add("--tvm-trials", type=at_least(1), default=256, help="(default: 256)")
    add("--rounds", type=at_least(2), help="(default: 11; 7 for layers, 3 for compiling)")
    add("--retune", action="store_true", help="drop our kept logs of these workloads first")
    add("--workloads", type=Path, metavar="FOLDER")
    add("--venv", metavar="DIR", help="install the peers there, and not in build/bench-venv")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR", help="use it as it is")
    arguments = parser.parse_args()
    arguments.steps = arguments.steps or STEPS
    of_layers = "layers" in arguments.steps
    for step in {"layers", "fallbacks"} & set(arguments.steps):
        if len(set(arguments.steps)) > 1:
            parser.error(f"{step} has an environment of its own, so run it alone")
    titles = layers.tables.TITLES if of_layers else tables.TITLES
    arguments.peers = arguments.peers.split(",") if arguments.peers else list(titles)
    for kind, given, known in (
        ("step", arguments.steps, (*STEPS, "layers", "fallbacks", "ptx", "render")),
        ("peer", arguments.peers, titles),
    ):
        if unknown := set(given) - set(known):
            parser.error(f"unknown {kind} '{min(unknown)}'; there are {', '.join(known)}")
    folder = arguments.workloads or (ROOT / "bench/cpu/layers" if of_layers else workloads.FOLDER)
    known_workloads = [
        w for w in workloads.load("cpu", folder, arguments.graphs) if w.is_layer == of_layers
    ]
    try:
        arguments.chosen = [w for w in known_workloads if re.search(arguments.match, w.name)]
    except re.error as error:
        parser.error(f"--match: '{arguments.match}' is no regex: {error}")
    if not arguments.chosen and "fallbacks" not in arguments.steps:
        parser.error(
            f"--match: no name matches; there are {', '.join(w.name for w in known_workloads)}"
        )
    for workload in arguments.chosen:
        if workload.graph and not workload.graph.is_file():
            parser.error(f"--graphs: there is no {workload.graph}")
    return arguments


def describe(step: str, device: Record, arguments: argparse.Namespace) -> str:
    git = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
    commit = subprocess.run(git, capture_output=True, text=True).stdout.strip() or "unknown"
    versions = ", ".join(f"{package} {version(package)}" for package in PACKAGES[step])
    text = f"{device['model']}, {device['units']} threads. warpfold {commit}, {versions}."
    if step == "layers":
        source = (Path(sys.prefix) / "ggml" / "VERSION").read_text().strip()
        limit = f" or {arguments.seconds} s" if arguments.seconds else ""
        text += f" ggml from {source}. Tuned for {arguments.trials} trials{limit}."
    if step == "kernels":
        text += f" Trials: {arguments.trials} for warpfold, and {arguments.tvm_trials} for TVM."
    return text


def save(file: Path, name: str, row: Record) -> None:
    """Replaces one row, so a run of a few workloads, or one that is cut short, loses no others."""
    rows = json.loads(file.read_text()) if file.exists() else {}
    part = file.with_suffix(".part")
    part.write_text(json.dumps(rows | {name: row}, indent=1))
    part.replace(file)


def module_of(peer: str, step: str) -> str:
    return LAYER_MODULES.get(peer, f"layers.{peer}_peer") if step == "layers" else f"{peer}_peer"


def run(step: str, arguments: argparse.Namespace, folder: Path) -> bool:
    """Whether warpfold had a result each time."""
    import compiling
    import kernels  # PyTorch takes seconds to import, so the arguments are checked first.

    command = arguments.build / "warpfold"
    devices = json.loads(subprocess.check_output([command, "devices", "--json"]))
    device = next(each for each in devices if each["api"] == "cpu")
    peers = arguments.peers if step in ("kernels", "layers") else ("warpfold", "tvm")
    workers = {p: Worker(p, device["units"], folder, module_of(p, step)) for p in peers}
    bench = kernels.Bench(
        command,
        folder,
        device,
        workers,
        arguments.trials,
        arguments.tvm_trials,
        arguments.rounds or (7 if step == "layers" else 11),
        arguments.retune,
        None if step == "tuning" else arguments.seconds,
    )
    rows: dict[str, Callable[[], Record]]
    if step == "compiling":
        program = arguments.build / "bench" / "compile_rate"
        measure = partial(compiling.time_compiling, program, rounds=arguments.rounds or 3)
        rows = {output: partial(measure, output) for output in compiling.OUTPUTS}
    elif step == "layers":
        from layers.step import time_layer

        rows = {w.name: partial(time_layer, bench, w) for w in arguments.chosen}
    elif step == "kernels":
        rows = {w.name: partial(kernels.time_kernels, bench, w) for w in arguments.chosen}
    else:
        chosen = [w for w in arguments.chosen if w.op in kernels.TUNING_OPERATORS]
        rows = {w.name: partial(kernels.time_tuning, bench, w) for w in chosen}
    setting, sound = describe(step, device, arguments), True
    with contextlib.ExitStack() as stack:
        for worker in workers.values():
            stack.callback(worker.close)
        for name, take in rows.items():
            kernels.say(f"{step}: {name}")
            row = take()
            save(folder / f"{step}.json", name, row | {"setting": setting})
            sound &= "lacks" not in row.get("peers", {}).get("warpfold", row)
    return sound


def sweep_fallbacks(arguments: argparse.Namespace, folder: Path) -> bool:
    """In a process of its own, with the peers' heap."""
    command = [sys.executable, "-m", "fallbacks.sweep", arguments.build / "warpfold", folder]
    settings = environment("eager", len(os.sched_getaffinity(0)), folder)
    return subprocess.run([*command, arguments.match], env=settings).returncode == 0


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = arguments.out.resolve()
    for name in ("logs", "warpfold", "inductor"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if arguments.graphs is None and "kernels" in arguments.steps:
        print("bench: without --graphs, sddmm and spmm are left out", file=sys.stderr)
    if "ptx" in arguments.steps:
        import ptx_review

        print(ptx_review.review_all(arguments.build / "warpfold", folder / "ptx"))
    try:
        sound = [run(step, arguments, folder) for step in PACKAGES if step in arguments.steps]
        if "fallbacks" in arguments.steps:
            sound.append(sweep_fallbacks(arguments, folder))
        status = 0 if all(sound) else 1
    except KeyboardInterrupt:
        status = 130
    print(tables.render(folder))
    print(f"bench: the results are in {folder}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
