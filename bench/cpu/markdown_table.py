"""The cells and tables that the steps' results share."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from job import Record


def table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return ["| " + " | ".join(row) + " |" for row in (header, rule, *rows)] + [""]


def times(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known else None


def with_spread(value: float, spread: float) -> str:
    digits = 0 if value >= 100 else 1
    return f"{value:.{digits}f} ± {spread:.{digits}f}"


def time_of(row: Record, peer: str) -> float | None:
    time_us: float | None = row["peers"].get(peer, {}).get("time_us")
    return time_us


@dataclass
class Cells:
    """Peers' times, each with the number of a footnote if the peer lacks one or has a remark."""

    titles: dict[str, str]
    notes: list[str] = field(default_factory=list)

    def time(self, row: Record, peer: str) -> str:
        record = row["peers"].get(peer)
        if record is None:
            return "-"
        text = (
            with_spread(record["time_us"], record["spread_us"]) if "time_us" in record else "none"
        )
        if said := record.get("lacks") or record.get("remark"):
            if (note := f"{self.titles[peer]}: {said}") not in self.notes:
                self.notes.append(note)
            text += f" ({self.notes.index(note) + 1})"
        return text

    def footnotes(self) -> list[str]:
        return [f"{i}. {note}" for i, note in enumerate(self.notes, 1)] + [""] * bool(self.notes)
