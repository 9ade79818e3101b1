"""Picks each peer's best variant, checks it, and times the peers in turns."""

import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from job import Arrays, Job, Record
from processes import PeerError, Worker

# Threads wake in the first span, and the caches fill with this peer's data. The second is timed.
ROUND_SECONDS = (0.01, 0.03)
# A longer start, since another variant's threads may still be spinning.
TRIAL_SECONDS = (0.04, 0.02)
TRIAL_ROUNDS = 3
CLEAR_LOSS = 1.5
MOST_TAKES = 8


@dataclass(frozen=True)
class Entrant:
    worker: Worker
    record: Record  # Has "variant", or else "lacks".


def stolen_ticks() -> int:
    """How long a hypervisor has kept this machine's processors waiting."""
    return int(Path("/proc/stat").read_text().split(maxsplit=9)[8])


def sample(worker: Worker, variant: str, seconds: tuple[float, float]) -> float:
    """The least disturbed take. Its time has no say in that, so no peer gains by luck."""
    takes: list[tuple[int, float]] = []
    for _ in range(MOST_TAKES):
        before = stolen_ticks()
        time_us: float = worker.call("time", variant, *seconds)
        stolen = stolen_ticks() - before
        if not stolen:
            return time_us
        takes.append((stolen, time_us))
    return min(takes, key=lambda take: take[0])[1]


def try_variants(worker: Worker, names: list[str], rejected: dict[str, str]) -> dict[str, float]:
    times: dict[str, float] = {}
    for _ in range(TRIAL_ROUNDS):
        if len(names) == 1:
            break
        for name in names:
            try:
                time_us = sample(worker, name, TRIAL_SECONDS)
                times[name] = min(time_us, times.get(name, time_us))
            except PeerError as error:
                rejected[name] = str(error)
                times.pop(name, None)
        names = [name for name in times if times[name] < CLEAR_LOSS * min(times.values())]
    return times


def enter(worker: Worker, job: Job, is_right: Callable[[Arrays], bool]) -> Entrant:
    try:
        record: Record = worker.call("load", job)
    except PeerError as error:
        return Entrant(worker, {"lacks": str(error)})
    names = record.pop("variants")
    rejected: dict[str, str] = {}
    trials = try_variants(worker, names, rejected)
    record |= {"trials_us": trials, "rejected": rejected}
    for name in sorted(set(names) - rejected.keys(), key=lambda name: trials.get(name, 0)):
        try:
            if is_right(worker.call("results", name)):
                return Entrant(worker, record | {"variant": name})
            rejected[name] = "a wrong result"
        except PeerError as error:
            rejected[name] = str(error)
    return Entrant(worker, record | {"lacks": next(iter(rejected.values()))})


def summarize(samples: list[float]) -> tuple[float, float]:
    """The median, and half the distance between the quartiles."""
    low, median, high = statistics.quantiles(samples, method="inclusive")
    return median, (high - low) / 2


def race(entrants: dict[str, Entrant], rounds: int) -> dict[str, Record]:
    records = {name: dict(entrant.record) for name, entrant in entrants.items()}
    samples: dict[str, list[float]] = {name: [] for name in records if "variant" in records[name]}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(samples), len(samples)):
            try:
                worker = entrants[name].worker
                samples[name].append(sample(worker, records[name]["variant"], ROUND_SECONDS))
            except PeerError as error:
                records[name]["lacks"] = str(error)
                del samples[name]
    for name, times in samples.items():
        time_us, spread_us = summarize(times)
        records[name] |= {"time_us": time_us, "spread_us": spread_us, "samples_us": times}
    return records
