"""The summary's verdicts, on made-up times."""

import json
import subprocess
from pathlib import Path

import pytest

SUMMARY = Path(__file__).resolve().parents[2] / "kit/summary.jq"
ALL = ("eager", "compile", "triton")


def summarize(ours: float, copy: float, peers: dict[str, float], **more: object) -> str:
    inputs = {
        "device": [{"api": "cuda", "model": "Fake", "target": "nvptx:sm_90"}],
        "workloads": [[{"name": "w", "sweep": True}]],
        "tuned": [{"workload": "w", "status": "finished", "time_us": t} for t in (999, ours)],
        "peers": [
            {"workload": "w", "peer": peer, "time_us": time_us}
            for peer, time_us in {"copy": copy, **peers}.items()
        ],
        **{name: [] for name in ("checks", "bundles", "spaces")},
        **more,
    }
    flags = [word for name, v in inputs.items() for word in ("--argjson", name, json.dumps(v))]
    return subprocess.check_output(["jq", "-nr", "-f", str(SUMMARY), *flags], text=True)


@pytest.mark.parametrize(
    ("copy", "peers", "ending"),
    [
        (50, dict.fromkeys(ALL, 131), "1.31 0.50 met"),
        (50, dict.fromkeys(ALL, 200) | {"triton": 129}, "1.29 0.50 missed"),
        (91, dict.fromkeys(ALL, 98), "0.98 0.91 met"),
        (90, dict.fromkeys(ALL, 98), "0.98 0.90 missed"),
        (95, dict.fromkeys(ALL, 200) | {"cub": 96}, "0.96 0.95 SLOWER"),
        (50, {"eager": 300}, "3.00 0.50 met?"),
        (95, {}, "- 0.95 met?"),
        (50, {}, "- 0.50 -"),
    ],
)
def test_a_workload_is_held_against_the_targets(
    copy: float, peers: dict[str, float], ending: str
) -> None:
    (row,) = (line for line in summarize(100, copy, peers).splitlines() if line.startswith("w "))
    assert row.split()[-3:] == ending.split()


@pytest.mark.parametrize(("copy", "count"), [(90, 1), (89, 0)])
def test_row_widths_are_held_against_the_copy(copy: int, count: int) -> None:
    line = f"Row widths: {count} of 1 reach 0.9 of the copy; the lowest is w, at 0.{copy}"
    assert line in summarize(100, copy, {})


def test_a_slower_copy_in_a_later_tuning_does_not_ease_the_target() -> None:
    tuning = {"workload": "w", "status": "finished", "time_us": 100, "bytes": 1e6}
    tuned = [tuning | {"copy_gbps": gbps} for gbps in (20, 10)]
    assert "the lowest is w, at 0.50" in summarize(100, 95, {}, tuned=tuned)


def test_a_flush_agrees_only_within_a_tenth_either_way() -> None:
    bundles = [
        {"workload": "w", "caller": "C", "logged_us": logged, "flushed_us": flushed}
        for logged, flushed in [(10, 8.9), (10, 9.1), (10, 10.9), (10, 11.1), (10, -1), (None, 10)]
    ]
    assert "2 of 5 agree within 10%" in summarize(1, 1, {}, bundles=bundles)
