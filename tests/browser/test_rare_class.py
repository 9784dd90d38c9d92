"""A rare class is found by the form's own choice, or one click after a tree that misses it."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.browser.test_journey import press, retype, upload


def frauds_csv(rows=4000):
    """2% are frauds. They are likelier at night and for large amounts, but nowhere the commoner."""
    random = np.random.default_rng(0)
    hour, amount = random.integers(0, 24, rows), random.integers(1, 10_000, rows)
    is_fraud = random.random(rows) < 0.003 + 0.07 * (hour < 4) + 0.05 * (amount > 9000)
    lines = (
        f"{'ab'[at % 2]},{hour[at]},{amount[at]},{'fraud' if is_fraud[at] else 'ok'}\n"
        for at in range(rows)
    )
    return ("shop,hour,amount,status\n" + "".join(lines)).encode()


def recall(page):
    return float(re.search(r"([\d.]+)%", page.locator("#finds dd").inner_text())[1])


def test_the_recommended_choice_finds_the_rare_class(page):
    upload(page, "frauds.csv", frauds_csv())
    expect(page.locator("#rare")).to_contain_text("of the rows are “fraud”. The tree will weigh")
    expect(page.get_by_label("A small tree")).to_be_checked()
    target = page.get_by_role("combobox", name="Target").first
    target.select_option("amount")  # a number, so it has no classes
    expect(page.locator("#rare")).to_be_hidden()
    target.select_option("shop")
    expect(page.locator("#rare")).to_be_hidden()
    expect(page.get_by_label("The classic tree")).to_be_checked()
    retype(page.get_by_label("Folds"), "2")
    target.select_option("status")
    press(page, "Train")
    page.wait_for_url("/models/frauds/versions/1")
    expect(page.locator("#finds")).to_contain_text("Finds fraud")
    assert recall(page) > 60
    expect(page.locator(".advice")).to_have_count(0)


def test_a_tree_that_misses_it_leads_to_one_that_finds_it(page, embedded):
    upload(page, "missed.csv", frauds_csv())
    form = page.url
    expect(page.get_by_label("A small tree")).to_be_checked()
    page.get_by_label("The classic tree").click()
    expect(page.locator("#rare")).to_contain_text("A tree may miss them all")
    retype(page.get_by_label("Folds"), "2")
    press(page, "Train")
    page.wait_for_url("/models/missed/versions/1")
    expect(page.get_by_label("Warnings")).to_contain_text("Its accuracy hides that")
    assert recall(page) == 0
    press(page, "Train a small tree")
    page.wait_for_url("/models/missed/versions/2")
    assert recall(page) > 60

    page.goto(form)
    expect(page.get_by_label("A small tree")).to_be_checked()
    retype(page.get_by_label("Folds"), "")
    page.get_by_text("Rare classes and testing").click()
    page.get_by_label("Class weights").select_option("none")
    press(page, "Train")
    page.wait_for_url("/models/missed/versions/3")
    options = embedded.client.call("GET", "/models/missed/versions/3")["options"]
    assert options["class_weights"] is None
    expect(page.get_by_role("button", name="Train it to find the rare class")).to_be_visible()
