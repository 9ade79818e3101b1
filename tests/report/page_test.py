"""The HTML report, in Chromium."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from logs import HOSTILE, add_task, edited, make_pair, tune, warpfold
from selenium import webdriver  # type: ignore[import-not-found]
from selenium.webdriver.support.wait import WebDriverWait  # type: ignore[import-not-found]

# Each chart's label, and whether it has any pixel in a colour, which its axes do not.
CHARTS = """
return Object.fromEntries([...document.querySelectorAll("canvas")].map((canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const coloured = (red, i) => i % 4 === 0 && data[i + 3] > 250 && Math.abs(red - data[i + 2]) > 80;
  return [canvas.ariaLabel, data.some(coloured)];
}));
"""


class Page:
    def __init__(self, driver: Any, path: Path) -> None:
        self.driver, self.path = driver, path

    def open(self, log: Path, *flags: str | Path, status: int = 0) -> None:
        warpfold("report", "--db", log, "--format", "html", "-o", self.path, *flags, status=status)
        self.driver.get(self.path.as_uri())

    def find(self, selector: str) -> Any:
        return self.driver.find_element("css selector", selector)

    def texts(self, selector: str) -> Any:
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, selector)

    def requests(self) -> set[str]:
        events = (json.loads(e["message"])["message"] for e in self.driver.get_log("performance"))
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        return {event["params"]["request"]["url"] for event in sent}


@pytest.fixture(scope="module")
def driver() -> Iterator[Any]:
    options = webdriver.ChromeOptions()
    # The sandbox cannot start as root. No name resolves, so the browser calls no one either.
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1200,900")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(options=options, service=service) as chromium:
        yield chromium


@pytest.fixture
def page(driver: Any, tmp_path: Path) -> Iterator[Page]:
    """Each test also shows that the console stays empty, and that only the page is asked for."""
    opened = Page(driver, tmp_path / "page.html")
    opened.requests()
    yield opened
    assert driver.get_log("browser") == []
    assert {url for url in opened.requests() if not url.startswith(("data:", "chrome"))} == {
        opened.path.as_uri()
    }


def test_one_problem_with_its_words_and_its_code(page: Page, log: Path) -> None:
    page.open(log)
    (task,) = json.loads(warpfold("report", "--db", log, "--json").stdout)["tasks"]
    assert page.texts(".words") == [task["words"]]
    (config,) = page.texts("#detail code")
    emit = ["emit", "softmax", "--shape", "16x100", "--target", "cpu", "--config", config]
    assert page.texts("#detail pre") == [warpfold(*emit).stdout]
    assert "the code that was timed" in page.find("#detail").text
    assert "Permission is hereby granted" in page.texts("footer")[0]


def test_every_chart_is_drawn_and_leads_to_its_problem(
    page: Page, log: Path, tmp_path: Path
) -> None:
    with edited(log, tmp_path / "log.db") as copy:
        copy.execute(
            "WITH RECURSIVE k(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM k WHERE i < 20) "
            "INSERT INTO trials (task_id, run_id, config, is_default, status, message, time_us, "
            "spread_us, samples, code, compile_ms) SELECT 1, 1, "
            "format('reduce=grid,vector=%d,unroll=%d', 1 + i % 2, i), 0, 'correct', '', "
            "time_us / (2 + i % 2), 0, 1, '', 0 FROM k, trials WHERE id = 1"
        )
    tune(tmp_path / "log.db", "softmax", "16x200", 1)
    tune(tmp_path / "log.db", "sum", "8x16..32", 1)
    page.open(tmp_path / "log.db")
    names = [
        "Gain by operator",
        "The winning reduce",
        "The search's progress",
        "Which knobs matter",
    ]
    assert page.driver.execute_script(CHARTS) == dict.fromkeys(names, True)
    assert "8x16..32" in page.find("#ranges").text
    assert "One thread takes each row" in page.find("#ranges table").text

    page.find("#problems tbody tr:last-child").click()
    assert page.texts("#detail h2")[0].startswith("sum ")
    # The first of the two cells fills the left half of the canvas, but for its axis.
    click = webdriver.ActionChains(page.driver).move_to_element_with_offset
    click(page.find("#map canvas"), -100, -10).click().perform()
    wait = WebDriverWait(page.driver, 60)
    wait.until(lambda _: page.texts("#detail h2") == ["softmax 16x100 f32 axis 1"])


def test_hostile_names_stay_text(page: Page, log: Path, tmp_path: Path) -> None:
    path = tmp_path / "<b>PAGE_DATA.db"
    with edited(log, path) as copy:
        for name in HOSTILE:
            add_task(copy, 1, 5, op=name, device=name, label=name)
            add_task(copy, 2, None, op=name, device=name, label=name)
        copy.execute("UPDATE trials SET config = ? WHERE id > 1", (f"reduce={HOSTILE[-1]}",))
    page.open(path, "--against", path)
    for row in range(9):
        page.driver.execute_script(f"choose(problems.rows[{row}])")
        assert page.texts("img, b:not(.tile b), main script") == []
    for table in ("#problems td", "#operators td", "#changes td"):
        assert set(HOSTILE) <= set(page.texts(table))
    assert "<script>" in page.texts("#failures td")
    assert (page.texts("#log"), len(page.texts("script"))) == ([path.name], 3)
    assert page.driver.execute_script("return window.ran") is None


def test_the_policy_stops_scripts_and_fetches_that_are_not_the_pages(page: Page, log: Path) -> None:
    page.open(log)
    blocked = page.driver.execute_async_script("""
        document.body.append(element("script", {}, "window.ran = 1"));
        fetch("data:,").then(() => false, () => !window.ran).then(arguments[0]);
    """)
    assert blocked
    assert "Content Security Policy" in page.driver.get_log("browser")[0]["message"]


def test_changes_come_worst_first_and_old_results_are_marked(
    page: Page, log: Path, tmp_path: Path
) -> None:
    old, new = make_pair(log, tmp_path)
    page.open(new, "--against", old, status=1)
    assert page.texts("#changes .badge")[:3] == ["failing", "slower", "only in the old log"]
    assert "+20.0%" in page.texts("#changes tbody tr")[1]
    assert page.texts("#problems .badge") == ["outdated"]


def test_a_huge_log_gives_a_small_page_that_says_what_it_lacks(
    page: Page, log: Path, tmp_path: Path
) -> None:
    with edited(log, tmp_path / "log.db") as copy:
        add_task(copy, 0, 1e6, op="<" * 2_000_000)
        for n in range(1, 3000):
            add_task(copy, n, n, label=f"n={n} " + "x" * 4000)
    page.open(tmp_path / "log.db")
    assert page.path.stat().st_size < 10e6
    assert "of the 3,001 problems" in page.texts("#problems > .note")[0]

    page.find("#problems input").send_keys("n=299")
    page.find("#problems th.number button").click()
    page.find("#problems th.number button").click()
    labels = page.texts("#problems td:nth-child(2)")
    assert [label.split()[0] for label in labels] == [f"n={n}" for n in range(2990, 3000)]


def test_an_empty_log(page: Page, tmp_path: Path) -> None:
    (tmp_path / "empty.db").touch()
    page.open(tmp_path / "empty.db")
    assert "no tuned problems" in page.find("main").text
