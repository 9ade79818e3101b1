"""Recording a space, and replaying it."""

from command import Command

TUNE = "tune sum --shape 64x64 --trials 8"


def test_a_recorded_search_replays(cli: Command) -> None:
    cli.run(f"{TUNE} --record space.csv.gz")
    whole = cli.json("replay space.csv.gz --trials 100 --seeds 2")
    assert (whole["size"], whole["trials"], whole["fraction_of_optimum"]) == (8, 8, 1)
    assert "is the log itself" in cli.run(f"{TUNE} --record ./warpfold.db", 2)[1]


def test_priors_choose_the_first_trial(cli: Command) -> None:
    rows = "".join(f"{size},{abs(size - 8) + 1},correct\n" for size in range(1, 30))
    for name, knob in (("a", "size"), ("b", "size"), ("c", "other")):
        (cli.folder / f"{name}.csv").write_text(f"{knob},time_ms,status\n{rows}")
    line = "replay a.csv --trials 1 --seeds 5"
    assert cli.json(line)["fraction_of_optimum"] < 1
    assert cli.json(f"{line} --prior b.csv c.csv")["fraction_of_optimum"] == 1
    assert "c.csv is left out" in cli.run(f"{line} --prior b.csv --prior c.csv")[1]
    assert "cannot read d.csv" in cli.run(f"{line} --prior d.csv", 2)[1]
