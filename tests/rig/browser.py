"""The chromium on PATH, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def chromium() -> Iterator[Browser]:
    """No other event loop can run in this thread meanwhile, so no simulation can."""
    program = shutil.which("chromium")
    assert program, "install chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[f"--disable-{each}" for each in _QUIET])
        yield browser
        browser.close()
