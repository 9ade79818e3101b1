"""A terminal gets a progress bar with the time left, and a pipe gets plain lines."""

import re

import pytest
from command import Command
from terminal import ERASE, on_terminal, screen

BAR = re.compile(r"\[(#*)\.*\] +(\d+)%(, [\d.]+ (?:s|min|h) left)?  ")
TUNE = "tune sum --cache warm"


@pytest.mark.parametrize(
    "line",
    [
        f"{TUNE} --shape 16x100 --trials 4",
        f"{TUNE} --shape 16x100 --trials 4 --seconds 600",
        f"{TUNE} --shape {{8,16}}x100 --trials 2",
        f"{TUNE} --shape 8..16x100 --trials 2",
        "check sum --shape 16x100 --sample 4",
        "export -o kernels.bundle --op sum --target cpu",
    ],
)
def test_the_bar_fills_and_is_then_erased(cli: Command, line: str) -> None:
    written = on_terminal(cli, line)
    bars = BAR.findall(written)
    percents = [int(percent) for _, percent, _ in bars]
    assert percents == sorted(percents)
    assert percents[0] < 50 < 80 <= percents[-1] <= 100
    assert all(len(hashes) == int(percent) // 5 for hashes, percent, _ in bars)
    assert any(left for _, _, left in bars)
    assert not BAR.search("\n".join(screen(written)))
    assert max(map(len, screen(written))) <= 120


def test_a_time_budget_gives_the_time_left_from_the_first_trial(cli: Command) -> None:
    first = BAR.search(on_terminal(cli, f"{TUNE} --shape 16x100 --trials 1000 --seconds 0.5"))
    assert first and re.fullmatch(", [01] s left", first[3])


def test_the_status_fits_a_narrow_terminal(cli: Command) -> None:
    written = on_terminal(cli, f"{TUNE} --shape 16x100 --trials 3", columns=40)
    statuses = [part for part in written.split(ERASE) if BAR.match(part)]
    assert max(map(len, statuses)) == 39


def test_a_pipe_gets_no_bar(cli: Command) -> None:
    err = cli.run(f"{TUNE} --shape 16x100 --trials 3")[1]
    assert "[1/3]" in err
    assert "\x1b" not in err and not BAR.search(err)
