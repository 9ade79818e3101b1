"""Several GPUs in one machine, by the record that the drivers' doubles keep."""

import itertools
import os
import signal
import time
from collections import defaultdict

import pytest
from command import Command

SUM = "tune sum --shape 10x37 --cache warm"
WORKLOAD = """\
workloads = [
  { op = "sum", shape = "10x37" },
  { op = "sum", shape = "10x37", alignment = 4 },
  { op = "sum", shape = "1..64x37", count = 2 },
]
"""


@pytest.fixture
def host(fake_gpu: Command) -> Command:
    (fake_gpu.folder / "w.toml").write_text(WORKLOAD)
    fake_gpu.environment |= {"FAKE_GPU_RECORD": "record", "FAKE_GPU_CARDS": "0,1,2"}
    return fake_gpu


def use_hip(host: Command) -> None:
    host.environment["LD_LIBRARY_PATH"] = os.environ["FAKE_HIP"]
    host.environment["LD_PRELOAD"] = os.environ["FAKE_HIP_SUM"]


def seeing(host: Command, cards: str, **more: str) -> Command:
    return Command(host.folder, host.environment | {"FAKE_GPU_CARDS": cards} | more)


def timings(host: Command) -> dict[int, list[str]]:
    """The process of each timing in turn, by card. Nothing on one card may have overlapped."""
    spans = defaultdict(list)
    for line in (host.folder / "record").read_text().splitlines():
        card, process, begin, end, kind = line.split()
        spans[int(card)].append((int(begin), int(end), process, kind))
    for own in spans.values():
        own.sort()
        assert all(one[1] <= other[0] for one, other in itertools.pairwise(own))
    return {card: [p for *_, p, kind in own if kind == "timing"] for card, own in spans.items()}


@pytest.mark.parametrize(("vendor", "budget"), [("cuda", ""), ("hip", "--seconds 600")])
def test_a_workload_is_spread_over_all_cards(host: Command, vendor: str, budget: str) -> None:
    if vendor == "hip":
        use_hip(host)
    result = host.json(f"tune --workload w.toml --cache warm --trials 3 {budget}")
    assert (result["measured"], result["failed"], result["total"]["problems"]) == (12, 0, 3)
    assert ("MI300X" if vendor == "hip" else "H100") in result["device"]
    assert host.query("SELECT trials FROM finals") == [3] * 4
    used = timings(host)
    assert sorted(used) == [0, 1, 2]
    for processes in used.values():
        # One process serves all the problems of a card.
        assert len(set(processes)) == 1


def test_one_problem_uses_all_cards_and_holds_its_final_on_one(host: Command) -> None:
    assert host.json(f"{SUM} --trials 12")["measured"] == 12
    assert host.query("SELECT count(*) FROM trials") == [12]
    assert {card: len(set(own)) for card, own in timings(host).items()} == {0: 1, 1: 1, 2: 1}
    (finalists,) = host.query("SELECT count(*) FROM finalists")
    assert finalists > 7
    # A final has five turns at least.
    lines = (host.folder / "record").read_text().splitlines()
    assert len({line.split()[0] for line in lines[-5 * finalists :]}) == 1


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_processes_take_turns_on_a_card_whatever_they_call_it(host: Command, vendor: str) -> None:
    if vendor == "hip":
        use_hip(host)
    processes = [
        seeing(host, "5").start(f"{SUM} --trials 6 --db a.db"),
        seeing(host, "4,5").start(f"{SUM} --trials 6 --db b.db --gpus 1"),
    ]
    for process in processes:
        err = process.communicate()[1]
        assert process.returncode == 0, err
    used = timings(host)
    assert (list(used), len(set(used[5]))) == ([5], 2)


def test_a_killed_process_leaves_no_lock_and_a_wait_is_no_hang(host: Command) -> None:
    marker = host.folder / "hung"
    holder = seeing(host, "0", FAKE_SUM_HANGS=str(marker)).start(f"{SUM} --timeout 600 --db a.db")
    try:
        while not marker.exists():
            assert holder.poll() is None
            time.sleep(0.01)
        seeing(host, "1").run(f"{SUM} --trials 1 --db other_card.db")
        waiter, quitter = (seeing(host, "0").start(f"{SUM} --trials 1 --timeout 3") for _ in "12")
        for process in (waiter, quitter):
            assert process.stderr is not None
            assert any("note: waiting for GPU 0" in line for line in process.stderr)
        quitter.send_signal(signal.SIGINT)
        quitter.communicate()
        assert (quitter.returncode, waiter.poll()) == (130, None)
    finally:
        holder.kill()
        holder.communicate()
    waiter.communicate()
    assert (waiter.returncode, host.query("SELECT status FROM trials")) == (0, ["correct"])


@pytest.mark.parametrize(
    ("flags", "cards", "model"),
    [("", [0, 1, 2], "HBM3"), ("--gpus 3,1", [0, 2], "HBM3"), ("--gpus 0", [8], "PCIe")],
)
def test_cards_are_of_one_model_and_can_be_chosen(
    host: Command, flags: str, cards: list[int], model: str
) -> None:
    result = seeing(host, "8,0,1,2").json(f"{SUM} --trials 5 {flags}")
    assert (sorted(timings(host)), result["device"].split()[-1]) == (cards, model)


@pytest.mark.parametrize("work", [SUM, "tune --workload w.toml --cache warm"])
def test_a_card_that_is_taken_is_left_out(host: Command, work: str) -> None:
    err = seeing(host, "9,0").run(f"{work} --trials 2")[1]
    assert "note: going on without GPU 0: " in err
    assert host.query("SELECT count(*) FROM trials GROUP BY task_id") == [2] * (
        1 if work == SUM else 4
    )
    assert "the device is busy" in seeing(host, "9").run(f"{work} --trials 3", status=2)[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--gpus 3", "there is no GPU 3; this process sees 0 (NVIDIA H100 PCIe), 1 ("),
        ("--gpus -1", "there is no GPU -1"),
        ("--gpus 0,1", "0 and 1 are not of one model"),
        ("--gpus 1,1", "1 is given twice"),
        ("--gpus all", "'all' is not a whole number"),
        ("--gpus 0 --target cpu", "--gpus does not apply"),
    ],
)
def test_bad_cards(host: Command, flags: str, cause: str) -> None:
    assert cause in seeing(host, "8,0,1").run(f"{SUM} {flags}", status=2)[1]
    assert not (host.folder / "warpfold.db").exists()
