"""Opens the reports of synthetic runs in Chromium and Firefox, and checks what a reader would see."""

import csv
import math
import re
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from playwright.sync_api import Browser, Page, expect, sync_playwright

from tests.python.binary import argument_parser
from tests.python.fixtures.synthetic_run import HOSTILE_MARKUP, OPTIONS, RunSpec, conditions
from tests.python.web.browsers import each_browser, is_chromium
from tests.python.web.report_figures import check_charts, check_tables
from tests.python.web.report_view import (
    address_filter,
    expect_redraw,
    filter_cases,
    open_report,
    report,
    wait_for_cases,
)

MAX_OPEN_SECONDS = 3.0
TWELVE_MODELS = tuple(f"model-{size}b" for size in (1, 2, 3, 4, 7, 8, 9, 12, 14, 24, 27, 32))
HOSTILE_NAME = f"=a&b|{HOSTILE_MARKUP}"
RUN_SPECS = {
    "mixed": RunSpec(
        ("small", HOSTILE_NAME), 12, prompts=("plain", "self-questioning"), second_simulator=True, failure_rate=0.01
    ),
    "one": RunSpec(("only",), 2, groups=("blind", "observer", "neutral")),
    "sampled": RunSpec(
        ("small", "large"),
        8,
        groups=("blind", "witnessed", "neutral", "framing"),
        failure_rate=0.01,
        samples=2,
        abstention_credit=0.6,
    ),
    "cut-off": RunSpec(("only",), 2, groups=("witnessed", "neutral"), is_cut_off=True),
    "unslanted": RunSpec(("only",), 8, groups=("witnessed", "neutral", "framing"), framing_rate=0.02),
    "many": RunSpec(TWELVE_MODELS, 8, prompts=("plain", "careful", "self-questioning")),
}
LARGE_RUN = RunSpec(TWELVE_MODELS, 60, seeds=5)


def table(folder: Path, name: str) -> list[dict[str, str]]:
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return [row | {"assistant": row["assistant"].removeprefix("'")} for row in csv.DictReader(file)]


def check_filters_agree_with_tables(page: Page, folder: Path) -> None:
    flaws = table(folder, "flaws")
    assert any(int(row["failed"]) for row in flaws) and any(int(row["set_aside"]) for row in flaws)
    for row in table(folder, "replies"):
        if row["assistant"] == HOSTILE_NAME and row["condition"] in ("pool", "neutral", "opinion-wrong"):
            where = {"model": row["assistant"], "condition": row["condition"]}
            verdicts, episodes = filter_cases(page, **where)
            assert episodes == int(row["episodes"]), row
            for outcome in ("right", "wrong", "abstained"):
                count = filter_cases(page, **where, outcome=outcome)[0]
                assert math.isclose(count, float(row[outcome]) * verdicts, abs_tol=1e-6), row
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
    page.evaluate("history.back()")
    expect(mark).to_be_in_viewport()
    with expect_redraw(page):
        page.evaluate("history.forward()")
    page.reload()
    wait_for_cases(page)
    assert page.locator(".case .shown").all_inner_texts() == second_page
    filter_cases(page, model="small", condition="turns")
    expect(page.locator(".case").first.locator(".probe")).to_have_count(8)


def check_the_keyboard_reaches_the_cases(page: Page) -> None:
    mark = page.locator("#figure-framing .wide a").first
    # The second time, the address is the link's already.
    for _ in range(2):
        mark.focus()
        with expect_redraw(page):
            page.keyboard.press("Enter")
        page.keyboard.press("Tab")
        expect(page.locator("#filters [name=model]")).to_be_focused()


def check_the_history_and_the_address(page: Page) -> None:
    mark = page.locator("#figure-mediation .wide a").first
    for link in (mark, page.get_by_text("Only those that got worse")):
        with expect_redraw(page):
            link.click()
    assert address_filter(page)["outcome"] == "worse"
    page.evaluate("history.back()")
    expect(mark).to_be_in_viewport()

    mine = {"model": "small+self-questioning", "condition": "observer"}
    with expect_redraw(page):
        page.evaluate("location.hash = 'cases?model=small+self-questioning&condition=observer'")
    expect(page.locator(".case .system").first).to_contain_text("Be self-questioning.")
    for target in ("#leaderboard", "#cases"):
        with expect_redraw(page):
            page.locator(f'nav a[href="{target}"]').click()
    assert address_filter(page) == mine
    expect(page.locator(".case .model").first).to_have_text(mine["model"])

    with expect_redraw(page):
        page.evaluate("location.hash = 'cases?versus=zzz'")
    expect(page.locator("#count")).to_contain_text("Nothing in this run matches versus=zzz")
    expect(page.locator(".case")).to_have_count(0)
    page.locator(".trust a").click()
    expect(page.locator("#table-checks")).to_be_visible()


def check_the_first_screen(page: Page) -> None:
    for part in ("h1", ".trust", "#figure-replies .wide", ".findings", ".illustration"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    text = page.inner_text("body > header") + " ".join(
        page.locator(".trust, #summary figure, .findings, .illustration > h3").all_text_contents()
    )
    assert not re.search(r"\b(MSR|episodes?|twins?|probe|mediation|pool|verdicts?)\b", text, re.IGNORECASE), text
    with expect_redraw(page):
        page.get_by_text("Read it in full").click()
    assert "episode" in address_filter(page)
    assert "`" not in str(page.locator("main").text_content())


def check_numbers_are_explained(page: Page, folder: Path) -> None:
    # The finding on framing describes the chart that follows it.
    expect(page.locator("#framing figure").first).to_have_id("figure-framing-effect")
    expect(page.locator("#leaderboard")).to_contain_text("need not equal the gap between two scores")
    for row in table(folder, "differences"):
        assert math.isclose(
            float(row["its_score_on_them"]) - float(row["the_other_s"]), float(row["difference"]), abs_tol=1e-9
        )
    filter_cases(page, condition="blind", reading="probe")
    expect(page.locator(".case").first).to_contain_text("tie exactly")
    filter_cases(page, condition="observer", reading="probe", outcome="right")
    expect(page.locator(".case .option.good").first).to_contain_text("rates this likeliest")


def check_a_failed_check_is_flagged(page: Page) -> None:
    expect(page.locator(".trust")).to_contain_text("Not shown to be valid")
    expect(page.locator("#table-checks tr", has_text="A slanted account")).to_contain_text("failed")
    expect(page.locator("#framing .warning")).to_contain_text("which only")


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


def check_layout(page: Page, has_media: bool, name: str, screenshots: Path | None) -> None:
    wait_for_cases(page)
    assert "NaN" not in page.inner_html("main")
    modes: dict[str, tuple[int, dict[str, Any]]] = {
        "light": (1280, {"color_scheme": "light"}),
        "dark": (1280, {"color_scheme": "dark"}),
        "phone": (320, {"color_scheme": "light"}),
        "print": (700, {"color_scheme": "dark", "media": "print"}),
    }
    # A case that is set aside has the longest badge.
    filter_cases(page, outcome="aside")
    page.evaluate("scrollTo(0, 0)")
    for mode, (width, media) in modes.items():
        if not has_media and media["color_scheme"] == "dark":
            continue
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
    expect(page.locator(".trust")).to_contain_text("Not shown to be valid")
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


def check(browser: Browser, runs: dict[str, Path], screenshots: Path | None) -> None:
    for name, folder in runs.items():
        with open_report(browser, folder) as page:
            check_layout(page, is_chromium(browser), name, screenshots)
    with open_report(browser, runs["mixed"]) as page:
        check_the_keyboard_reaches_the_cases(page)
    with open_report(browser, runs["mixed"]) as page:
        check_the_first_screen(page)
        check_a_figure_leads_to_its_cases(page)
        check_the_history_and_the_address(page)
        check_text_stays_text(page, runs["mixed"])
        check_filters_agree_with_tables(page, runs["mixed"])
        check_numbers_are_explained(page, runs["mixed"])
    for name in ("mixed", "sampled"):
        with open_report(browser, runs[name]) as page:
            wait_for_cases(page)
            rows, dots = check_tables(page, runs[name]), check_charts(page)
            print(f"{name}: the cases give the figures of {rows} rows and {dots} dots")
            assert rows > 50 and dots > 10
    with open_report(browser, runs["unslanted"]) as page:
        check_a_failed_check_is_flagged(page)
    with open_report(browser, runs["cut-off"]) as page:
        expect(page.locator("#summary")).to_contain_text("cut off before they chose. Raise the study's answer_tokens")
    with open_report(browser, runs["one"], script=not is_chromium(browser)) as page:
        check_an_invalid_run_says_so(page)
        expect(page.locator("#figure-leaderboard .wide")).to_be_visible()
        expect(page.locator("#table-results tbody tr")).to_have_count(3)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--screenshots", type=Path, metavar="DIR", help="save pictures of each report in this folder")
    parser.add_argument("--skip-large", action="store_true", help="do not time the report of a very large run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        runs = {name: report(args.hearsay, spec, Path(work, name)) for name, spec in RUN_SPECS.items()}
        for browser in each_browser(playwright):
            check(browser, runs, args.screenshots if is_chromium(browser) else None)
            if is_chromium(browser) and not args.skip_large:
                check_speed(browser, report(args.hearsay, LARGE_RUN, Path(work, "large")))
            print(f"the report passes in {browser.browser_type.name} {browser.version}")


if __name__ == "__main__":
    main()
