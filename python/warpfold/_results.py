from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

Config = dict[str, int | str]
Match = Literal["exact", "nearest", "default"]
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The schedule that a log or a bundle has for a problem."""

    config: Config
    match: Match
    time_us: float | None  # Only if it was measured for this very problem and device.
    tuned_problem: str | None
    device: str | None
    batch_invariant: bool | None = None  # Only a bundle says.
    # It was chosen by disturbed timings. Only a log says, so it does not make two choices differ.
    noisy: bool | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """What `tune` found. A figure that does not apply, or was not measured, is None."""

    @dataclass(frozen=True, kw_only=True)
    class Kernel:
        config: Config
        compiled_for: str

    @dataclass(frozen=True, kw_only=True)
    class Point:
        problem: str
        kernel: int  # The one of `kernels` that serves it.
        time_us: float
        best_us: float  # Of the fastest kernel tried there, kept or not.
        default_time_us: float | None

    @dataclass(frozen=True, kw_only=True)
    class Region:
        """A part of a range, in which the kernels are timed against the untuned fallback."""

        sizes: str
        kernel: int | None  # The one of `kernels` that serves it, or None for the fallback.
        speedup: float | None  # Over the fallback.

    @dataclass(frozen=True, kw_only=True)
    class Total:
        """What one run of the model spends on some problems, by their counts."""

        problems: int  # Those that have both their times.
        default_time_us: float
        time_us: float
        gain: float
        op: str | None = None

    device: str | None = None  # None only for a dry run, or a shard with nothing to do.
    measured: int = 0  # New trials.
    reused: int = 0  # Trials found in the log.
    failed: int = 0  # Of both.
    noisy: bool = False  # Timings of this run, or those that it reused, were disturbed.

    # Of one problem with no range.
    config: Config | None = None
    time_us: float | None = None
    default_time_us: float | None = None
    bytes: int | None = None
    copy_gbps: float | None = None

    # Of a problem with ranges, or a batch-invariant one.
    kernels: tuple[Kernel, ...] = ()
    points: tuple[Point, ...] = ()
    regions: tuple[Region, ...] = ()
    measured_share: float | None = None  # Of the regions.
    tuned_share: float | None = None

    # Of a list or a workload. Each of its problems has the two names, and a count.
    problems: tuple["Tuned", ...] = ()
    op: str | None = None
    problem: str | None = None
    count: int | None = None
    total: Total | None = None
    operators: tuple[Total, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Exported:
    """What `export` put into a bundle, and what it could not."""

    @dataclass(frozen=True, kw_only=True)
    class Device:
        model: str
        target: str
        operators: int
        kernels: int
        tuned: int  # Entries for tuned problems,
        timed: int  # those of them that have a time,
        fallbacks: int  # and the other entries.
        driver: str | None = None  # For NVIDIA, the oldest that loads every kernel: "CUDA 12.1".

    @dataclass(frozen=True, kw_only=True)
    class Omission:
        what: str
        why: str

    devices: tuple[Device, ...]
    left_out: tuple[Omission, ...]


_PARTS: dict[tuple[type, str], type] = {
    (Tuned, "kernels"): Tuned.Kernel,
    (Tuned, "points"): Tuned.Point,
    (Tuned, "regions"): Tuned.Region,
    (Tuned, "problems"): Tuned,
    (Tuned, "total"): Tuned.Total,
    (Tuned, "operators"): Tuned.Total,
    (Exported, "devices"): Exported.Device,
    (Exported, "left_out"): Exported.Omission,
}


def from_json(kind: type[Result], json: dict[str, Any]) -> Result:
    def read(name: str) -> Any:
        part, value = _PARTS.get((kind, name)), json[name]
        if part is None or value is None:
            return value
        if isinstance(value, list):
            return tuple(from_json(part, each) for each in value)
        return from_json(part, value)

    names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: read(name) for name in names if name in json})


def from_plan(
    config: str, match: Match, time_us: float, label: str, device: str, batch_invariant: bool
) -> Choice:
    knobs = (knob.partition("=") for knob in config.split(",") if knob)
    return Choice(
        config={name: int(value) if value.isdigit() else value for name, _, value in knobs},
        match=match,
        time_us=time_us or None,
        tuned_problem=None if match == "default" else label,
        device=device or None,
        batch_invariant=batch_invariant,
    )
