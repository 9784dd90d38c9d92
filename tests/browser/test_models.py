"""A model's page and the comparison of two versions."""

import pytest
from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from tests.browser.test_journey import ready

MODEL = "/models/rivals"


def press(page, name):
    ready(page.get_by_role("button", name=name, exact=True).first).press("Enter")


def choose(page, label, start):
    ready(page.get_by_label(label)).focus()
    page.keyboard.type(start)


@pytest.fixture(scope="module")
def rivals(embedded):
    """Version 1 is unpruned, 2 is pruned, and 3 has another target."""
    client = embedded.client
    rows = client.upload(file=("rivals-old.csv", demo_csv()))
    client.upload(file=("rivals-new.csv", demo_csv(1)))
    client.train("rivals", rows, pruning={"method": "none"})
    client.train("rivals", rows)
    client.train("rivals", rows, target="employment", growth={"max_depth": 1})
    client.call("PUT", f"{MODEL}/versions/2/note", {"note": "https://example.org/" + "x" * 300})
    return rows


def test_two_versions_are_measured_on_the_same_rows(page, rivals):
    page.goto(MODEL)
    choose(page, "against", "2")
    press(page, "Compare")
    expect(page.locator("h1")).to_have_text("rivals: version 1 against version 2")
    choose(page, "Test rows", "rivals-old")
    press(page, "Test on these rows")
    expect(page.locator("#verdict")).to_contain_text("These are training rows of version 1")
    choose(page, "Test rows", "rivals-new")
    press(page, "Measure both")
    expect(page.locator("#figures a")).to_have_text(["rivals-new.csv"] * 2)
    expect(page.locator("#verdict")).to_contain_text("Neither version learned from any")
    expect(page.locator("#side-1 .node").first).to_be_attached()
    page.goto(MODEL)
    expect(page.locator("#versions tbody tr").last).to_contain_text("rivals-new.csv")


def test_risky_moves_warn_and_a_stale_one_is_refused(page, embedded, rivals, console):
    page.goto(MODEL)
    for button, warning in [
        ("Promote version 3", "predicts “employment”"),
        ("Remove", "will fail"),
    ]:
        press(page, button)
        expect(page.locator("#question")).to_contain_text(warning)
        page.keyboard.press("Escape")

    embedded.client.call("PUT", f"{MODEL}/aliases/production", {"version": 2})
    page.get_by_label("Point the alias").press("ControlOrMeta+a")
    page.keyboard.type("production\n")
    expect(page.locator("#question")).to_contain_text("predicts “employment”")
    press(page, "Confirm")
    expect(page.locator("#set-alias .error")).to_contain_text("someone has moved it")
    assert "409" in console.pop()
    press(page, "Remove")
    press(page, "Confirm")
    expect(page.locator("#aliases .error")).to_contain_text("someone has moved it")
    assert "409" in console.pop()
    assert embedded.client.call("GET", MODEL)["aliases"]["production"] == 2
    embedded.client.call("POST", f"{MODEL}/aliases/production/rollback")


@pytest.mark.parametrize("width", [390, 1280])
def test_no_page_scrolls_sideways(page, rivals, width):
    page.set_viewport_size({"width": width, "height": 800})
    diff = f"{MODEL}/diff?to=2&dataset={rivals['id']}"
    for path in ("/models", "/history", "/keys", MODEL, diff):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        if path.startswith(MODEL):
            expect(page.get_by_role("button", name="Promote").first).to_be_in_viewport(ratio=1)
