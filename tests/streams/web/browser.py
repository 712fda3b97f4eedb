"""Headless Chromium, for the tests of the web view."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH: apt-get install chromium")
    assert chromium, "CI must have Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def open_page(browser, worker, **options):
    """Yield a page, then assert that no script failed and no other host was requested."""
    errors, request_urls = [], []
    with browser.new_context(base_url=worker.url, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request_urls.append(request.url))
        page.on(
            "console",
            lambda message: "Failed to load" in message.text or errors.append(message.text),
        )
        yield page
        assert page.evaluate("window.ran") is None
    assert errors == []
    assert [url for url in request_urls if not url.startswith(worker.url)] == []
