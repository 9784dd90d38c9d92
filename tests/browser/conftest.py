"""Chromium on a real service. Any error in its console fails the test."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.machine import program

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def console():
    """A test that provokes a refusal removes it from here."""
    messages = []
    yield messages
    assert messages == []


@pytest.fixture
def page(browser, embedded, console):
    """Signed in as an admin."""
    context = browser.new_context(base_url=embedded.url, viewport={"width": 1024, "height": 768})
    page = context.new_page()
    page.on("console", lambda message: console.append(message.text))
    page.on("pageerror", lambda error: console.append(str(error)))
    page.on("dialog", lambda dialog: (console.append("A script ran."), dialog.dismiss()))
    page.goto("/")
    page.get_by_label("Key").fill(embedded.key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/")
    yield page
    context.close()
