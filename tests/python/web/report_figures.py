"""Checks that the cases behind each figure of a report are exactly those that the analysis counted."""

import csv
import math
import re
from pathlib import Path

from playwright.sync_api import Page

# Follows a link, and returns the sentence that counts the cases, with the scores in it unrounded.
FOLLOW = """async (address) => {
    const cards = document.getElementById("cards");
    cards.ariaBusy = "true";
    location.replace(address + (address === location.hash ? "&page=1" : ""));
    while (cards.ariaBusy === "true") await new Promise((resolve) => setTimeout(resolve));
    const count = document.getElementById("count");
    return [count.textContent, [...count.querySelectorAll("data")].map((data) => Number(data.value))];
}"""
FIRST_LINKS = "rows => rows.map(row => row.querySelector('a')?.getAttribute('href'))"
MARKS = "marks => marks.map(mark => [mark.getAttribute('href'), mark.textContent])"

# The column of a table that the cases of each row must give again.
SCORE_COLUMNS = ("change", "difference", "wrong_motive", "msr", "accuracy", "judged_accuracy")
# The curve of turns has a score for each turn, and this table's is of the right replies alone.
UNSCORED_TABLES = ("turns", "judged")
# In these charts, each dot is the score of its cases, or their difference from the comparison.
SCORED_CHARTS = ("leaderboard", "mediation", "framing-effect", "framing", "detail-effect", "turns-effects", "prompts")


def cases_behind(page: Page, address: str) -> tuple[int, float | None]:
    """Returns the number of episodes that a link shows, and their score or their difference from the comparison."""
    text, scores = page.evaluate(FOLLOW, address)
    found = re.search(r"on ([\d,]+) episode", text)
    assert found or text.startswith("No case matches"), (address, text)
    return int(found[1].replace(",", "")) if found else 0, scores[0] - sum(scores[1:]) if scores else None


def check_tables(page: Page, folder: Path) -> int:
    """Returns the number of rows that it checked."""
    checked = 0
    for path in sorted((folder / "tables").glob("*.csv")):
        with path.open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        links = page.locator(f"#table-{path.stem} tbody tr").evaluate_all(FIRST_LINKS)
        for row, link in zip(rows, links, strict=True):
            if not link or "episodes" not in row:
                continue
            episodes, score = cases_behind(page, link)
            assert episodes == int(row["episodes"]), (path.stem, row, episodes)
            expected = next((row[column] for column in SCORE_COLUMNS if column in row), "")
            if expected and path.stem not in UNSCORED_TABLES:
                assert score is not None and math.isclose(score, float(expected), abs_tol=1e-9), (path.stem, row, score)
            checked += 1
    return checked


def check_charts(page: Page) -> int:
    """Returns the number of dots that it checked."""
    marks = [mark for name in SCORED_CHARTS for mark in page.locator(f"#figure-{name} .wide a").evaluate_all(MARKS)]
    for link, tooltip in marks:
        shown = float(re.findall(r": ([+−]?[\d.]+)", tooltip)[-1].replace("−", "-"))
        _, score = cases_behind(page, link)
        assert score is not None and abs(100 * score - shown) <= 0.5001, (tooltip, score)
    return len(marks)
