"""The Proof tab, by keyboard."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_journey import ATTACK, open_tab, retype
from tests.browser.test_version_page import SIDEWAYS, table

BANDS = ((0, 2, "north"), (1, 12, "north"), (2, 36, ATTACK))


def loans(ids):
    """Three bands of 40 rows, where 5%, 30% and 90% are bad."""
    rows = [
        f"{band + ids + n / 1000},{region},{'bad' if n % 40 * 7 % 40 < bad else 'good'}\n"
        for band, bad, region in BANDS
        for n in range(40)
    ]
    return "x,region,y\n" + "".join(rows)


def test_groups_are_measured_and_a_priced_cutoff_is_saved(page, embedded):
    client, later = embedded.client, table(embedded, "later-loans", loans(0.1))
    growth = {"algorithm": "cart", "min_cases": 40}
    options = {"growth": growth, "ignore": ["region"], "folds": 2, "test_dataset": later["id"]}
    options["pruning"] = {"method": "none"}
    path = client.train("proved", table(embedded, "loans", loans(0)), **options)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path)
    open_tab(page, "Proof")
    expect(page.locator("#proof")).to_contain_text("Overlap with training: 0 of 120 rows")
    expect(page.locator("#proof .plot")).to_have_count(4)
    expect(page.locator(".leaves tbody tr").first).to_contain_text("90.0%")

    page.get_by_label("Report").press("End")
    page.get_by_role("button", name="Show").press("Enter")
    expect(page.locator("#proof")).to_contain_text("it has no figures for these leaves")

    page.get_by_label("Measure it on").select_option(later["id"])
    retype(page.locator("[name=groups]"), "region")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Open version 1")).to_be_visible()
    page.goto(f"{path}/proof")
    expect(page.locator(".groups tr", has_text=ATTACK)).to_contain_text("100.0%")
    assert page.evaluate(SIDEWAYS) <= 0

    expect(page.locator("#cheapest")).to_contain_text("is 0.9,")
    retype(page.get_by_label("Cost of a false alarm"), "1")
    retype(page.get_by_label("Cost of a miss"), "5")
    expect(page.locator("#cheapest")).to_contain_text("is 0.3, at 0.350 a case")
    page.get_by_label("0.9", exact=True).press("ArrowDown")
    retype(page.get_by_label("Why this cutoff"), "A miss costs five times as much.")
    page.keyboard.press("Enter")
    page.wait_for_url("/models/proved/versions/2")
    child = client.call("GET", "/models/proved/versions/2")
    assert child["options"]["decision"] == {"class": "bad", "cutoff": 0.3}
    bad = child["metrics"]["test"]["per_class"][0]
    assert (bad["precision"], bad["recall"]) == pytest.approx((48 / 80, 48 / 50))
