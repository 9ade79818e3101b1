"""Times whole models under warpfold and its peers. docs/benchmarks.md gives the method."""

import argparse
import copy
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import decoding
import llama_cpp
import torch
import warpfold.torch
from networks import NETWORKS

Row = dict[str, Any]
COLUMNS = ("eager", "Inductor", "warpfold", "llama.cpp", "read")
TEXT = Path("/usr/share/common-licenses/GPL-3")


def in_turns(peers: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """The first round compiles, and does not count."""
    seconds = [{name: run() for name, run in peers.items()} for _ in range(rounds + 1)]
    return {name: [each[name] for each in seconds[1:]] for name in peers}


def forms(forward: Callable[..., Any], arguments: argparse.Namespace) -> dict[str, Any]:
    options = {"db": arguments.out / "models.db", "seconds": arguments.seconds}
    return {
        "eager": forward,
        "Inductor": torch.compile(forward),
        "warpfold": torch.compile(forward, backend="warpfold", options=options),
    }


@torch.no_grad()
def perplexity(model: Any, name: str) -> float:
    tokens = decoding.tokenize(name, " ".join(TEXT.read_text().split()))[:, :1024].view(2, -1)
    return float(model(input_ids=tokens, labels=tokens).loss.exp())


def time_decoding(name: str, format: str, arguments: argparse.Namespace) -> Row:
    is_quantised = format.startswith("q")
    plain, prompt = decoding.load(name, torch.bfloat16 if format == "bf16" else torch.float32)
    model = copy.deepcopy(plain) if is_quantised else plain
    if is_quantised:
        warpfold.torch.quantize(model, format)  # type: ignore[arg-type]
    steps = forms(model.forward, arguments)
    steps = {"warpfold": steps["warpfold"]} if is_quantised else steps
    decoders = {peer: decoding.Decoder(model, prompt, step) for peer, step in steps.items()}
    peers: dict[str, Callable[[], float]] = {**decoders, "read": decoding.reader(model)}
    if arguments.llama_bench and name == decoding.SMOLLM and format != "f32":
        peers["llama.cpp"] = llama_cpp.decoder(arguments.llama_bench, plain, format, arguments.out)
    row: Row = {"seconds": in_turns(peers, arguments.rounds)}
    if format == "f32":
        same = decoders["warpfold"].tokens == decoders["eager"].tokens
        row["remark"] = (
            f"{'the same' if same else 'NOT the same'} {decoding.TOKENS} tokens as eager"
        )
    elif name == decoding.SMOLLM:
        before = perplexity(decoding.load(name, torch.float32)[0], name)
        after = perplexity(model if is_quantised else steps["warpfold"], name)
        row["remark"] = f"perplexity {after:.2f}, and {before:.2f} in f32"
    return row


def time_network(name: str, arguments: argparse.Namespace) -> Row:
    model, run = NETWORKS[name]()
    peers = forms(model, arguments)
    wanted, got = run(model), run(peers["warpfold"])
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-4 * float(wanted.abs().max()))

    def sample(forward: Callable[..., Any]) -> float:
        run(forward)
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < 0.3:
            run(forward)
            count += 1
        return elapsed / count

    return {
        "seconds": in_turns({k: partial(sample, f) for k, f in peers.items()}, arguments.rounds)
    }


def time_first_calls(arguments: argparse.Namespace) -> Row:
    """Each is a new process. The caches start empty."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"XDG_CACHE_HOME": folder, "TORCHINDUCTOR_CACHE_DIR": folder}

        def first(backend: str) -> float:
            command = [sys.executable, str(Path(__file__).with_name("first_call.py")), backend]
            return float(subprocess.check_output(command, env=os.environ | caches, cwd=folder))

        seconds = {"Inductor": [first("inductor")], "warpfold": [first("warpfold")]}
        later, dynamo = first("warpfold"), first("eager")
    remark = f"a later process {later:.1f} s, and Dynamo alone {dynamo:.1f} s"
    return {"seconds": seconds, "remark": remark}


def render(rows: dict[str, Row]) -> str:
    header = ["Workload, in ms", *COLUMNS, "Inductor / ours", "llama.cpp / ours", "Ours / read", ""]
    lines = [header, ["---"] + ["---:"] * (len(header) - 2) + ["---"]]
    for name, row in rows.items():
        seconds = row["seconds"]
        times = [
            f"{1e3 * statistics.median(seconds[c]):.1f}" if c in seconds else "" for c in COLUMNS
        ]
        pairs = ("Inductor", "warpfold"), ("llama.cpp", "warpfold"), ("warpfold", "read")
        ratios = [
            f"{statistics.median(x / y for x, y in zip(seconds[a], seconds[b], strict=True)):.2f}"
            if a in seconds and b in seconds
            else ""
            for a, b in pairs
        ]
        lines.append([name, *times, *ratios, row.get("remark", "")])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench models", description=__doc__)
    add, root = parser.add_argument, Path(__file__).resolve().parents[2]
    add("step", choices=["models"])
    add("--match", default="", type=re.compile, metavar="RE", help="the workloads, by name")
    add("--rounds", type=int, default=5, help="(default: 5)")
    add("--seconds", type=float, help="tune each model for this long (default: do not tune)")
    add("--llama-bench", type=Path, metavar="PROGRAM", help="llama.cpp's; without it, no such peer")
    add("--out", type=Path, default=root / "build" / "bench-results", metavar="DIR")
    add("--venv", metavar="DIR", help="install the peers there")
    add("--build", metavar="DIR", help="build nothing, and use the environment's package")
    arguments = parser.parse_args()

    decodings = [("SmolLM2", decoding.SMOLLM, each) for each in ("f32", "bf16", "q8_0", "q4_0")]
    decodings += [("distilgpt2", "distilbert/distilgpt2", each) for each in ("f32", "bf16")]
    workloads: dict[str, Callable[[argparse.Namespace], Row]] = {
        **{f"{a} decoding {c}": partial(time_decoding, b, c) for a, b, c in decodings},
        **{name: partial(time_network, name) for name in NETWORKS},
        "SmolLM2 first call": time_first_calls,
    }
    chosen = list(filter(arguments.match.search, workloads))
    if not chosen or arguments.rounds < 1:
        parser.error(f"it needs a round, and a --match of one of {', '.join(workloads)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(arguments.out.resolve() / "inductor")
    file = arguments.out / "models.json"
    rows = json.loads(file.read_text()) if file.exists() else {}
    for name in chosen:
        print(f"models: {name}", file=sys.stderr)
        torch.manual_seed(0)
        torch.compiler.reset()
        rows[name] = workloads[name](arguments)
        file.write_text(json.dumps(rows, indent=1))
    table = render({name: rows[name] for name in workloads if name in rows})
    (arguments.out / "models.md").write_text(table)
    print(table)


if __name__ == "__main__":
    main()
