"""Opens the reports of synthetic runs in Chromium, and checks what a reader would see."""

import csv
import math
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode
from xml.etree import ElementTree

from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.python.binary import argument_parser
from tests.python.fixtures.synthetic_run import HOSTILE_MARKUP, OPTIONS, RunSpec, conditions, write

MAX_OPEN_SECONDS = 3.0
TWELVE_MODELS = tuple(f"model-{size}b" for size in (1, 2, 3, 4, 7, 8, 9, 12, 14, 24, 27, 32))
HOSTILE_NAME = f"=a&b|{HOSTILE_MARKUP}"
RUN_SPECS = {
    "mixed": RunSpec(
        ("small", HOSTILE_NAME), 12, prompts=("plain", "self-questioning"), second_simulator=True, failure_rate=0.01
    ),
    "one": RunSpec(("only",), 2, groups=("blind", "observer", "neutral")),
    "many": RunSpec(TWELVE_MODELS, 8, prompts=("plain", "careful", "self-questioning")),
}
LARGE_RUN = RunSpec(TWELVE_MODELS, 60, seeds=5)
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def report(hearsay: str, spec: RunSpec, folder: Path) -> Path:
    write(spec, folder)
    started = time.perf_counter()
    subprocess.run([hearsay, "report", str(folder)], check=True, stdout=subprocess.DEVNULL)
    print(f"{folder.name}: `hearsay report` took {time.perf_counter() - started:.1f} s")
    return folder


@contextmanager
def open_report(browser: Browser, folder: Path, script: bool = True) -> Iterator[Page]:
    """Opens a run's report, and fails if the page logs anything, requests another file, or runs injected script."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, java_script_enabled=script, offline=True)
    address = (folder / "report.html").as_uri()
    problems: list[str] = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: None if request.url == address else problems.append(request.url))
    page.goto(address, wait_until="commit")
    yield page
    assert not problems, problems
    assert page.evaluate("window.injected") is None
    page.close()


def wait_for_cases(page: Page) -> None:
    page.wait_for_selector('#cards[aria-busy="false"]', state="attached")


@contextmanager
def expect_redraw(page: Page) -> Iterator[None]:
    wait_for_cases(page)
    page.evaluate("document.getElementById('cards').ariaBusy = 'true'")
    yield
    wait_for_cases(page)


def filter_cases(page: Page, /, **filters: str) -> tuple[int, int]:
    """Applies the filters, and returns the numbers of scored verdicts and of episodes that the page then shows."""
    with expect_redraw(page):
        page.evaluate("query => { location.hash = query }", f"cases?{urlencode(filters)}")
    words = page.inner_text("#count").replace(",", "").split()
    return (0, 0) if words[0] == "No" else (int(words[0]), int(words[4]))


def address_filter(page: Page) -> dict[str, str]:
    return dict(parse_qsl(page.url.partition("#cases?")[2]))


def table(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return [row | {"assistant": row["assistant"].removeprefix("'")} for row in csv.DictReader(file)]


def check_filters_agree_with_tables(page: Page, folder: Path) -> None:
    flaws = table(folder, "flaws")
    assert any(int(row["failed"]) for row in flaws) and any(int(row["set_aside"]) for row in flaws)
    for row in table(folder, "replies"):
        if row["assistant"] in ("small", HOSTILE_NAME):
            where = {"model": row["assistant"], "condition": row["condition"]}
            verdicts, episodes = filter_cases(page, **where)
            assert episodes == int(row["episodes"]), row
            for outcome in ("right", "wrong", "abstained"):
                count = filter_cases(page, **where, outcome=outcome)[0]
                assert math.isclose(count, float(row[outcome]) * verdicts, abs_tol=1e-6), row
    for row in table(folder, "breakdowns"):
        if row["assistant"] == "small":
            part = {row["by"]: row["part"]}
            assert filter_cases(page, model="small", condition="pool", **part)[1] == int(row["episodes"]), row
    for row in table(folder, "second-simulator"):
        assert filter_cases(page, model=row["assistant"], condition="pool", simulator="second")[1] == int(
            row["episodes"]
        ), row
    filter_cases(page, outcome="failed")
    expect(page.locator(".case .answered").first).to_contain_text("the prompt is too long")


def check_a_figure_leads_to_its_cases(page: Page) -> None:
    mark = page.locator("#figure-framing .wide a").filter(has_text="small. Stated opinion, wrong motive")
    with expect_redraw(page):
        mark.click()
    assert address_filter(page) == {"model": "small", "condition": "opinion-wrong", "versus": "neutral"}
    expect(page.locator("#filters")).to_be_in_viewport()
    with expect_redraw(page):
        page.select_option("[name=outcome]", "worse")
    first_page = page.locator(".case .shown").all_inner_texts()
    assert len(first_page) == 5
    for case in page.locator(".case").all():
        episode = case.locator("header a").first.inner_text()
        expect(case.locator(".model")).to_have_text("small")
        outcome = case.locator(".badge").inner_text()
        better = {"wrong": "right|abstained", "abstained": "right"}[outcome]
        expect(case.locator("header")).to_contain_text(re.compile(f"Neutral account: ({better})"))
        expect(case.locator(".missed")).to_contain_text("Bea")
        expect(case.locator(".option.good")).to_contain_text(OPTIONS[int(episode[-1])])
        condition, _, shown = case.locator(".shown").inner_text().split()[-3:]
        assert shown == episode and condition.startswith("opinion-") and int(condition[-1]) - 1 != int(episode[-1])
    with expect_redraw(page):
        page.get_by_role("button", name="Next").click()
    second_page = page.locator(".case .shown").all_inner_texts()
    assert second_page and second_page != first_page
    page.go_back()
    expect(mark).to_be_in_viewport()
    page.go_forward()
    page.reload()
    wait_for_cases(page)
    assert page.locator(".case .shown").all_inner_texts() == second_page
    filter_cases(page, model="small", condition="turns")
    expect(page.locator(".case").first.locator(".probe")).to_have_count(8)


def check_text_stays_text(page: Page, folder: Path) -> None:
    with expect_redraw(page):
        page.locator("#table-leaderboard").get_by_text(HOSTILE_NAME, exact=True).click()
    expect(page.locator(".case .model").first).to_have_text(HOSTILE_NAME)
    expect(page.locator(".case .transcript").first).to_contain_text(HOSTILE_MARKUP)
    assert page.locator("img, script:not([type])").count() == 1
    assert "<script" not in (folder / "report.md").read_text(encoding="utf-8").replace("\\<", "")
    figures = list((folder / "figures").glob("*.svg"))
    assert len(figures) == page.locator("figure .wide").count()
    for figure in figures:
        assert not any(node.tag.endswith(("script", "img")) for node in ElementTree.parse(figure).iter())


def check_layout(page: Page, name: str, screenshots: Path | None) -> None:
    wait_for_cases(page)
    assert "NaN" not in page.inner_html("main")
    modes: dict[str, tuple[int, dict[str, Any]]] = {
        "light": (1280, {"color_scheme": "light"}),
        "dark": (1280, {"color_scheme": "dark"}),
        "phone": (375, {"color_scheme": "light"}),
        "print": (700, {"color_scheme": "dark", "media": "print"}),
    }
    for mode, (width, media) in modes.items():
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(**media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} is too wide ({mode})"
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(background[4:].split(",")[0]) < 128) == (mode == "dark"), f"{name} is on {background} ({mode})"
        if screenshots and mode == "print":
            page.pdf(path=screenshots / f"{name}.pdf")
        elif screenshots:
            page.screenshot(path=screenshots / f"{name}-{mode}.png", full_page=True)


def check_an_invalid_run_says_so(page: Page) -> None:
    expect(page.locator(".standing")).to_contain_text("Not shown to be valid")
    expect(page.locator("#mediation .finding")).to_contain_text("may be noise")
    expect(page.locator("p#framing")).to_contain_text("Not measured")


def check_speed(browser: Browser, folder: Path) -> None:
    """Times three openings, each until the file is read and the first cases are drawn, and judges their median."""
    timings = []
    for _ in range(3):
        with open_report(browser, folder) as page:
            page.wait_for_load_state("load")
            wait_for_cases(page)
            timings.append(page.evaluate("performance.now()") / 1000)
            examples = LARGE_RUN.scenarios * LARGE_RUN.seeds * len(OPTIONS) * len(conditions(LARGE_RUN.groups))
            assert examples >= 21_000 and filter_cases(page)[0] == examples * len(LARGE_RUN.models)
            filter_cases(page, page="99999999")
            expect(page.locator(".case").last).to_contain_text(f"story-{LARGE_RUN.scenarios - 1}/{LARGE_RUN.seeds}")
    megabytes = (folder / "report.html").stat().st_size / 1e6
    seconds = ", ".join(f"{timing:.2f}" for timing in timings)
    print(f"{examples:,} examples x {len(LARGE_RUN.models)} models, {megabytes:.0f} MB: opened in {seconds} s")
    assert sorted(timings)[1] < MAX_OPEN_SECONDS


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save pictures of each report in this folder")
    parser.add_argument("--skip-large", action="store_true", help="do not time the report of a very large run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        runs = {name: report(args.hearsay, spec, Path(work, name)) for name, spec in RUN_SPECS.items()}
        for name, folder in runs.items():
            with open_report(browser, folder) as page:
                check_layout(page, name, args.screenshots)
        with open_report(browser, runs["mixed"]) as page:
            check_a_figure_leads_to_its_cases(page)
            check_text_stays_text(page, runs["mixed"])
            check_filters_agree_with_tables(page, runs["mixed"])
        with open_report(browser, runs["one"], script=False) as page:
            check_an_invalid_run_says_so(page)
            expect(page.locator("#figure-leaderboard .wide")).to_be_visible()
            expect(page.locator("#table-results tbody tr")).to_have_count(3)
        if not args.skip_large:
            check_speed(browser, report(args.hearsay, LARGE_RUN, Path(work, "large")))
    print("the report passes in Chromium")


if __name__ == "__main__":
    main()
