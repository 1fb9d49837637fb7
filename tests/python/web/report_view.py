"""Writes the report of a synthetic run, opens it in a browser, and drives its filters."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode

from playwright.sync_api import Browser, Page

from tests.python.fixtures.synthetic_run import RunSpec, write

# The address is cleared first, as going to the same one again would redraw nothing.
FOLLOW = "query => { history.replaceState(null, '', '#'); location.hash = query }"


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
        page.evaluate(FOLLOW, f"cases?{urlencode(filters, quote_via=quote)}")
    words = page.inner_text("#count").replace(",", "").split()
    return (0, 0) if words[0] == "No" else (int(words[0]), int(words[4]))


def address_filter(page: Page) -> dict[str, str]:
    return dict(parse_qsl(page.evaluate("location.hash").partition("?")[2]))
