"""Chromium on a real service. Any error in its console fails the test."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.machine import program

PATIENCE_MS = 120_000  # many steps wait for a job, on a busy machine
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    # The headless shell opens a page in a tenth of the time, since it draws no window around it.
    chromium = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def console():
    """A test that provokes a refusal removes it from here."""
    messages = []
    yield messages
    assert messages == []


@pytest.fixture
def sign_in(browser, console):
    """Opens a page on a deployment, signed in as its admin unless another key is given."""
    with ExitStack() as stack:

        def signed_in(deployment, key=None, lands_on="/"):
            size = {"width": 1024, "height": 768}
            context = browser.new_context(base_url=deployment.url, viewport=size)
            context.set_default_timeout(PATIENCE_MS)
            page = stack.enter_context(context).new_page()
            page.on("console", lambda message: console.append(message.text))
            page.on("pageerror", lambda error: console.append(str(error)))
            page.on("dialog", lambda dialog: (console.append("A script ran."), dialog.dismiss()))
            page.goto("/")
            page.get_by_label("Key").press_sequentially(key or deployment.key)
            page.keyboard.press("Enter")
            page.wait_for_url(lands_on)
            return page

        yield signed_in


@pytest.fixture
def page(sign_in, embedded):
    """Signed in as an admin."""
    return sign_in(embedded)
