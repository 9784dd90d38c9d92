"""Giving a version's features their reason codes."""

from playwright.sync_api import expect

from tests.browser.test_journey import ATTACK, open_tab, press
from tests.web.conftest import PARCELS


def test_the_tab_shows_what_has_no_code_and_saves_a_version(page, embedded):
    client = embedded.client
    first = client.train("letters", client.upload(file=("parcels.csv", PARCELS.encode())))
    page.goto(first)
    open_tab(page, "Reason codes")
    expect(page.locator("#uncoded")).to_contain_text("2 tested features with no code yet")
    page.get_by_label("Code for weight", exact=True).press_sequentially("K1")
    page.get_by_label("Wording for weight", exact=True).press_sequentially(ATTACK)
    page.get_by_text("Another for a missing value").last.click()
    page.get_by_label("Code for weight, if it is missing").press_sequentially("K2")
    page.get_by_label("Wording for weight, if it is missing").press_sequentially("Not weighed")
    press(page, "Save as a new version")
    page.wait_for_url("/models/letters/versions/2*")

    missing = {"code": "K2", "text": "Not weighed"}
    tree = client.call("GET", "/models/letters/versions/2/tree")
    assert tree["reason_codes"] == {"weight": {"code": "K1", "text": ATTACK, "missing": missing}}
    open_tab(page, "Reason codes")
    expect(page.locator("#uncoded")).to_have_text("1 tested feature with no code yet: weather.")
    expect(page.get_by_label("Wording for weight", exact=True)).to_have_value(ATTACK)
