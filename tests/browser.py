"""Headless Chromium, for the tests of pages."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def open_page(path, width=1200):
    """Yield a Playwright page on a local file. A script error or a network request fails the test."""
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    faults = []

    def note_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            faults.append(f"the page asked for {request.url}")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        try:
            page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("request", note_request)
            page.goto(Path(path).resolve().as_uri())
            yield page
        finally:
            browser.close()
    assert not faults, faults
