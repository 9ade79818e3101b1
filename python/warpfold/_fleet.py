"""The subcommand `warpfold fleet`."""

import argparse
import contextlib
import json
import signal
import sys
from typing import Any, NoReturn

from warpfold._arguments import Parser
from warpfold._errors import Error
from warpfold._tuning import _flags
from warpfold.fleet._dispatch import Request, run

# These go to each `tune` as they were typed.
_PASSED = {
    "trials": ("N", "For each problem and device, counting those in the log"),
    "kernels": ("N", "The most to keep for a range"),
    "strategy": ("NAME", "As for tune"),
    "seed": ("K", "Of the choice of configs, and the data"),
    "timeout": ("S", "Seconds after which one candidate counts as hung"),
    "cache": ("MODE", "cold or warm; by default cold"),
}


def _parse(argv: list[str]) -> argparse.Namespace:
    description = "Tune a workload on every model of device in a Ray cluster"
    parser = Parser("fleet", description, "--workload bert --seconds 60", allow_abbrev=False)
    add = parser.add_argument
    add("--workload", metavar="FILE", required=True, help="A file of problems, or a built-in one")
    add("--address", metavar="HOST:PORT", help="Of the cluster, or auto; by default a local Ray")
    add("--db", metavar="FILE", default="warpfold.db", help="The log; by default warpfold.db")
    add("--target", metavar="T", action="append", default=[], help="Only these: nvptx, cpu")
    add("--device", metavar="MODEL", action="append", default=[], help="Only these: H100")
    add("--seconds", metavar="S", type=float, help="For each model of device, in all")
    for name, (value, description) in _PASSED.items():
        add(f"--{name}", metavar=value, help=description)
    add("--batch-invariant", action="store_true", help="For every problem")
    add("--json", action="store_true", help="Print JSON")
    return parser.parse(argv)


def _figures(task: dict[str, Any]) -> list[str]:
    tuned = task["tuned"] or {}
    default, best = tuned.get("default_time_us"), tuned.get("time_us")
    if default and best:
        return [f"{default:.2f} us", f"{best:.2f} us", f"{default / best:.2f}x"]
    if best:
        return ["", f"{best:.2f} us", ""]
    if kernels := len(tuned.get("kernels", ())):
        return ["", f"{kernels} kernel{'s' * (kernels > 1)}", ""]
    return ["", "no result" if task["error"] else "interrupted", ""]


def _print_table(tasks: list[dict[str, Any]]) -> None:
    names = ["device", "target", "op", "problem"]
    rows = [[*names, "default", "best", "gain"]]
    rows += [[task[name] for name in names] + _figures(task) for task in tasks]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, "<<<<>>>", widths, strict=True)
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in cells).rstrip())


def main(argv: list[str]) -> int:
    options = _parse(argv)
    flags = _flags(**{name: getattr(options, name) for name in [*_PASSED, "batch_invariant"]})
    request = Request(
        options.workload,
        options.db,
        options.address,
        options.target,
        options.device,
        options.seconds,
        flags,
    )
    stopped_by = signal.SIGINT

    def terminate(*_: object) -> NoReturn:
        nonlocal stopped_by
        stopped_by = signal.SIGTERM
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, terminate)
    try:
        # Ray prints its own news, such as a node's death, on stdout.
        with contextlib.redirect_stdout(sys.stderr):
            result = run(request, progress=True)
    except KeyboardInterrupt:
        return 128 + stopped_by

    print(f"{result['measured']} new trials in {options.db}", file=sys.stderr)
    if options.json:
        print(json.dumps(result))
    else:
        _print_table(result["tasks"])
    if result["interrupted"]:
        return 128 + stopped_by
    failures = [f"{each['what']}: {each['why']}" for each in result["left_out"]]
    failures += [
        f"{task['op']} {task['problem']} on {task['device']}: {task['error']}"
        for task in result["tasks"]
        if task["error"]
    ]
    if failures:
        raise Error("\n".join(failures))
    return 0
