"""Starts the system's Chromium and Firefox."""

import shutil
from collections.abc import Iterator
from contextlib import closing

from playwright.sync_api import Browser, Playwright

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def each_browser(playwright: Playwright) -> Iterator[Browser]:
    with closing(playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)) as browser:
        yield browser
    # This channel drives an unpatched Firefox, over WebDriver BiDi.
    firefox = shutil.which("firefox-esr") or shutil.which("firefox")
    with closing(playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)) as browser:
        yield browser


def is_chromium(browser: Browser) -> bool:
    """Only Chromium can be made to show a page in dark colours, as on paper, or without its scripts."""
    return str(browser.browser_type.name) == "chromium"
