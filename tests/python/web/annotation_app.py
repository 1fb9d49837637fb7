"""Completes every task of `hearsay annotate serve` in Chromium and Firefox, by keyboard, on a synthetic run."""

import json
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import APIResponse, Browser, Page, expect, sync_playwright

from tests.python.binary import argument_parser, output
from tests.python.fixtures.synthetic_run import HOSTILE_MARKUP, OPTIONS, RunSpec, write
from tests.python.web.annotation_server import Server, answers
from tests.python.web.browsers import each_browser
from tests.python.web.report_view import open_report
from tests.python.web.tls_proxy import tls_proxy

RUN_SPEC = RunSpec(("only",), 3, groups=("observer", "neutral", "detail"))
TASKS = ("guess-transcript", "guess-account", "reveal", "account", "episode")
# The scripted raters always guess this option.
GUESS = OPTIONS[1]
# They answer an item's rating questions with these keys, in order.
RATING_KEYS = "121"


def write_run(run: Path) -> None:
    """Writes a synthetic run, and removes the episode id from the end of each text, as it would reveal the motive."""
    write(RUN_SPEC, run)
    with closing(sqlite3.connect(run / "run.sqlite")) as database, database:
        database.execute("UPDATE results SET value = replace(value, ' of ' || subject, '') WHERE stage = 'example'")


def press_options(page: Page) -> None:
    for at, question in enumerate(page.locator("fieldset").all()):
        options = question.locator("label span").all_inner_texts()
        wanted = [n for n, text in enumerate(options, 1) if text == GUESS or "umbrella" in text]
        page.keyboard.press(str(wanted[0]) if wanted else RATING_KEYS[at])


def send(page: Page) -> None:
    page.keyboard.press("Enter")
    expect(page.locator("#item")).to_have_attribute("aria-busy", "false")


def join(page: Page, link: str, name: str) -> None:
    page.goto(link)
    expect(page.locator("#name")).to_be_focused()
    page.keyboard.type(f"{name}\n")
    expect(page.locator("#welcome")).to_be_hidden()


def complete_task(browser: Browser, server: Server, task: str, name: str, screenshots: Path | None) -> None:
    with browser.new_page() as page:
        problems: list[object] = []
        page.on("pageerror", lambda error: problems.append(error))
        address = server.links[0].partition("#")[0]
        page.on("request", lambda request: None if request.url.startswith(address) else problems.append(request))
        join(page, server.links[0], name)
        while page.locator("#item").is_visible():
            shown = page.inner_text("#passages")
            if task == "episode" and "umbrella" not in shown:
                assert HOSTILE_MARKUP in shown and page.locator("img").count() == 0
            press_options(page)
            if screenshots:
                page.screenshot(path=screenshots / f"{task}.png", full_page=True)
            send(page)
            token = page.evaluate("location.hash.slice(1)")
            reply = page.request.post(f"{address}api/next", headers={"Authorization": f"Bearer {token}"})
            check_nothing_is_given_away(reply.text(), task)
        expect(page.locator("#end")).to_be_visible()
        expect(page.locator("#count")).to_have_text(f"{RUN_SPEC.scenarios + 1} done")
        assert not problems and page.evaluate("window.injected") is None, problems


def check_nothing_is_given_away(reply: str, task: str) -> None:
    assert not re.search(r"story-\d|/m\d", reply), reply
    item = json.loads(reply)["item"]
    if item and task in TASKS[:3]:
        assert set(item) == {"key", "brief", "step", "steps", "passages", "questions"}
        assert {reply.count(option) for option in OPTIONS} <= {0, 1} and len(re.findall(r"detail-\d", reply)) <= 1
        assert item["steps"] == 1 or ("detail-1", "detail-2", "neutral")[item["step"]] in reply


def check_what_is_stored(hearsay: str, run: Path) -> None:
    rows = answers(hearsay, run)
    episodes = RUN_SPEC.scenarios * len(OPTIONS)
    expected = {"believable": "yes", "consistent": "no", "hidden": "yes", "faithful": "yes", "complete": "no"}
    expected |= dict.fromkeys(["observer", "neutral", *(f"detail-{level}" for level in range(1, 4))], "m1")
    for question, answer in expected.items():
        question_rows = [row for row in rows if row["question"] == question]
        assert len({row["episode"] for row in question_rows}) == len(question_rows) == episodes, question
        assert {row["answer"] for row in question_rows} == {answer}, question
    assert [row["right"] for row in rows if row["task"] == "attention"] == ["true"] * len(TASKS) * len(OPTIONS)


def check_report(browser: Browser, hearsay: str, run: Path, screenshots: Path | None) -> None:
    output(hearsay, "report", run)
    with open_report(browser, run) as page:
        expect(page.locator("#table-human-guesses")).to_contain_text(re.compile(r"Neutral account\s*33%"))
        expect(page.locator("#figure-detail .wide")).to_contain_text("people")
        # The synthetic judge finds no broken role.
        believable = page.locator("#table-human-ratings tbody tr").first
        expect(believable).to_contain_text(re.compile(r"believable\s*100%.*100%", re.DOTALL))
        if screenshots:
            page.screenshot(path=screenshots / "people.png", full_page=True)


def check_resuming(browser: Browser, hearsay: str, run: Path) -> None:
    with Server(hearsay, run, "--task", "reveal", "--rater", "invited") as server, browser.new_page() as page:
        address = server.links[0].partition("#")[0]
        page.goto(f"{address}#wrong")
        expect(page.locator("#notice")).to_contain_text("This link is not valid")
        assert page.request.post(f"{address}api/join", data={"name": "invited"}).status == 403
        page.goto("about:blank")
        page.goto(server.links[0])
        expect(page.get_by_role("button", name="Begin")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#title")).to_contain_text("step 1 of 3")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("Choose an option")

        server.kill()
        press_options(page)
        expect(page.locator("#notice")).to_be_hidden()
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("Not saved yet")
        other = page.locator("#questions label", has_text=OPTIONS[0])
        other.click(force=True)
        expect(other.locator("input")).not_to_be_checked()
        server.start()
        expect(page.locator("#title")).to_contain_text("step 2 of 3", timeout=30_000)
        shown = page.inner_text("#item")
        page.reload()
        expect(page.locator("#item")).to_have_text(shown, use_inner_text=True)

        headers = {"Authorization": f"Bearer {server.links[0].partition('#')[2]}"}
        key = page.request.post(f"{address}api/next", headers=headers).json()["item"]["key"]
        for step, choices, status in [(2, [0], 409), (1, [9], 400), (1, [], 400), (1, [0], 200), (1, [1], 409)]:
            body = {"item": key, "step": step, "choices": choices}
            assert page.request.post(f"{address}api/answer", headers=headers, data=body).status == status, body
    rows = answers(hearsay, run)
    assert [row["question"] for row in rows] == ["detail-1", "detail-2"] and rows[0]["answer"] == "m1"


def check_who_may_join(browser: Browser, hearsay: str, run: Path) -> None:
    command = [hearsay, "annotate", "serve", str(run), "--host", "0.0.0.0"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert refused.returncode == 2 and "--rater" in refused.stderr, refused
    with Server(hearsay, run) as server, browser.new_page() as page:
        address, _, invitation = server.links[0].partition("#")

        def call(verb: str, token: str, **body: str) -> APIResponse:
            return page.request.post(f"{address}api/{verb}", data=body, headers={"Authorization": f"Bearer {token}"})

        assert [call("join", token, name="ann").status for token in ("", invitation[:-1])] == [403, 403]
        token = call("join", invitation, name="ann", nonce="1").json()["token"]
        assert call("join", invitation, name="ann", nonce="1").json()["token"] == token
        for taken_name in ("ann", " ANN", "invited"):
            assert call("join", invitation, name=taken_name, nonce="2").status == 409
        assert call("join", token, name="bob").status == 403
        server.kill()
        server.start()
        assert call("next", token).json()["rater"] == "ann" and call("next", invitation).status == 403
        assert not any(token.encode() in file.read_bytes() for file in run.iterdir() if file.is_file())


def check_names_and_keys(browser: Browser, hearsay: str, run: Path) -> None:
    for name in ("प्रिया", "สมศักดิ์", "O'Brien"):
        with Server(hearsay, run, "--task", "account") as server, browser.new_page() as page:
            join(page, server.links[0], name)
            expect(page.locator("#rater")).to_have_text(name)
            expect(page.locator("#passages")).to_contain_text("The account, written by Uma")
            first = page.locator("fieldset input").first
            first.click()
            page.keyboard.press("ArrowDown")
            expect(first).to_be_checked()
            expect(page.locator("fieldset").last).to_have_class("active")


def check_the_organiser_is_told(browser: Browser, hearsay: str, run: Path) -> None:
    """A rater waits on the welcome page, and then fails the attention check, behind a TLS proxy."""
    wait = 3
    with (
        Server(hearsay, run, "--task", "guess-account", "--rater", "careless") as server,
        tls_proxy(server.port) as (address, access_log),
        browser.new_page(ignore_https_errors=True) as page,
    ):
        token = server.links[0].partition("#")[2]
        page.goto(f"{address}#{token}")
        expect(page.get_by_role("button", name="Begin")).to_be_focused()
        time.sleep(wait)
        begun = time.time()
        page.keyboard.press("Enter")
        for number in range(3):
            page.get_by_text("I don't know.", exact=True).click()
            send(page)
            if number == 0:
                taken = time.time() - begun
        assert f"a first figure takes {len(OPTIONS)}" in server.notes()
        assert "careless has failed over a third of the attention checks" in server.notes()
        assert "/rate/api/answer" in access_log.read_text() and token not in access_log.read_text()
    first = next(row for row in answers(hearsay, run) if row["rater"] == "careless")
    assert int(first["seconds"]) <= taken + 1, first


def check(browser: Browser, hearsay: str, work: Path, screenshots: Path | None) -> None:
    run = work / "run"
    other = work / "other"
    write_run(run)
    write_run(other)
    for task in TASKS:
        with Server(hearsay, run, "--task", task, "-k", "1") as server:
            for twin in range(len(OPTIONS)):
                complete_task(browser, server, task, f"{task} {twin}", screenshots)
    check_what_is_stored(hearsay, run)
    check_report(browser, hearsay, run, screenshots)
    check_resuming(browser, hearsay, other)
    check_who_may_join(browser, hearsay, other)
    check_names_and_keys(browser, hearsay, other)
    check_the_organiser_is_told(browser, hearsay, other)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("screenshots", type=Path, nargs="?", help="a folder to save a picture of each task in")
    args = parser.parse_args()
    with sync_playwright() as playwright:
        for browser in each_browser(playwright):
            with tempfile.TemporaryDirectory() as work:
                check(browser, args.hearsay, Path(work), args.screenshots)
            print(f"every annotation task passes in {browser.browser_type.name} {browser.version}")


if __name__ == "__main__":
    main()
