"""Times the peers on the workloads, and prints a line of JSON for each result as it comes."""

import argparse
import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

import cub_peer
import operators
import timing
import torch
import workloads
from operators import Function, Tensors
from workloads import Workload

# The slowest to compile come last, so that running out of time costs the fewest results.
PEERS = ("copy", "eager", "cub", "triton", "compile")
TRIAL_SAMPLES = 5
FINAL_SAMPLES = 21


@dataclass(frozen=True)
class Peer:
    variants: dict[str, Function]
    make_inputs: Callable[[], Tensors]
    is_right: Callable[[Function], bool]


def has_triton(device: str) -> bool:
    return device == "cuda" and find_spec("triton") is not None


def takes_part(peer: str, workload: Workload, device: str) -> bool:
    if peer == "cub":
        return device == "cuda" and cub_peer.LIBRARY.exists() and cub_peer.serves(workload)
    return peer != "triton" or has_triton(device)


def copy_peer(workload: Workload, device: str) -> Peer:
    """Reads half of the workload's bytes, and writes the other half."""
    variants: dict[str, Function] = {"memcpy": lambda x: (x.clone(),)}
    if has_triton(device):
        import triton_peer

        variants |= triton_peer.copy_variants()
    # Whole vectors, so that a ragged end does not narrow every load.
    count = max(16, operators.least_bytes(workload) // 8 // 16 * 16)

    def make_inputs() -> Tensors:
        return (torch.randn(count, device=device),)

    def is_right(function: Function) -> bool:
        (x,) = make_inputs()
        return bool(torch.equal(function(x)[0], x))

    return Peer(variants, make_inputs, is_right)


def make_peer(name: str, workload: Workload, device: str) -> Peer:
    if name == "copy":
        return copy_peer(workload, device)
    if name == "triton":
        import triton_peer

        variants = triton_peer.variants(workload)
    elif name == "cub":
        variants = cub_peer.variants(workload)
    elif name == "compile":
        variants = {"max-autotune": operators.compiled(workload, device)}
    else:
        variants = operators.eager_variants(workload, device)
    return Peer(
        variants,
        lambda: operators.make_inputs(workload, device),
        lambda function: operators.is_right(workload, function, device),
    )


def warm(peer: Peer) -> dict[str, object]:
    inputs = peer.make_inputs()
    for function in peer.variants.values():
        function(*inputs)
    return {"compiled": len(peer.variants)}


def time_best(peer: Peer, copies_needed: int) -> dict[str, object]:
    """Times every variant briefly, then the fastest that is right afresh and at length."""
    copies = [peer.make_inputs() for _ in range(copies_needed)]
    trials: dict[str, float] = {}
    rejected: dict[str, str] = {}
    for name, function in peer.variants.items():
        try:
            trials[name] = timing.measure(function, copies, TRIAL_SAMPLES).time_us
        except Exception as error:  # One tile may need more than the device has.
            traceback.print_exc()
            rejected[name] = repr(error)[:300]
    for name in sorted(trials, key=trials.__getitem__):
        if peer.is_right(peer.variants[name]):
            final = timing.measure(peer.variants[name], copies, FINAL_SAMPLES, trials[name])
            return {**asdict(final), "variant": name, "trials": trials, "rejected": rejected}
        rejected[name] = "a wrong result"
    return {"error": next(iter(rejected.values()), "no variant fits"), "rejected": rejected}


def timed_already(path: Path | None) -> set[tuple[str, str]]:
    results = map(json.loads, path.read_text().splitlines()) if path else ()
    return {(each["workload"], each["peer"]) for each in results if "time_us" in each}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads (default: all)")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--cache-bytes", type=int, help="the last level (default: the GPU's)")
    parser.add_argument("--peer", choices=PEERS, action="append", help="(default: all)")
    parser.add_argument("--graphs", type=Path, help="the folder of the workloads' graph files")
    parser.add_argument("--warm", action="store_true", help="only fill the compile caches")
    parser.add_argument("--skip", type=Path, help="earlier output; what it timed is left out")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; pass --device cpu")
    if arguments.cache_bytes is None and arguments.device == "cpu":
        parser.error("--device cpu needs --cache-bytes, which 'warpfold devices --json' gives")
    kind = "cpu" if arguments.device == "cpu" else "gpu"
    known = {w.name: w for w in workloads.load(kind, graphs=arguments.graphs)}
    if unknown := set(arguments.names) - known.keys():
        parser.error(f"unknown workload '{min(unknown)}'; there are {', '.join(known)}")
    arguments.workloads = [known[name] for name in arguments.names or known]
    return arguments


def main() -> int:
    arguments = parse_arguments()
    device: str = arguments.device
    cache_bytes = arguments.cache_bytes
    if cache_bytes is None:
        # On AMD's GPUs, L2 is not the last level.
        cache_bytes = 0 if torch.version.hip else torch.cuda.get_device_properties(0).L2_cache_size
    if device == "cpu":
        timing.keep_freed_memory()
    print(f"torch {torch.__version__}, cache of {cache_bytes or 'unknown'} bytes", file=sys.stderr)
    failures = 0
    skipped = timed_already(arguments.skip)
    for name in arguments.peer or PEERS:
        for workload in arguments.workloads:
            if (workload.name, name) in skipped or not takes_part(name, workload, device):
                continue
            try:
                peer = make_peer(name, workload, device)
                if arguments.warm:
                    result = warm(peer)
                else:
                    moved = operators.least_bytes(workload)
                    result = time_best(peer, timing.copies_needed(moved, cache_bytes))
            except Exception as error:  # The other workloads' results are still wanted.
                traceback.print_exc()
                result = {"error": repr(error)[:300]}
            failures += "error" in result
            print(json.dumps({"workload": workload.name, "peer": name, **result}), flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
