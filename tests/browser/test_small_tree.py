"""Asking for a small tree, and reading one."""

import re

from playwright.sync_api import expect

from tests.browser.test_journey import open_tab, press, retype, upload
from tests.support.gaps import telling_gaps_csv


def test_advice_leads_to_a_small_tree_whose_size_can_be_chosen(page, embedded):
    upload(page, "gaps.csv", telling_gaps_csv())
    retype(page.get_by_label("Folds"), "2")
    expect(page.get_by_label("Rank by risk")).to_be_hidden()
    press(page, "Train")
    page.wait_for_url("/models/gaps/versions/1")
    expect(page.get_by_label("Warnings")).to_contain_text("Missing values in 'debt'")
    press(page, "Train a small tree")
    page.wait_for_url("/models/gaps/versions/2")
    expect(page.locator(".heading")).to_contain_text("Compact tree to rank by risk, at most 12")
    expect(page.locator(".advice")).to_have_count(0)
    expect(page.locator("#pruned .branch", has_text="missing").first).to_be_visible()

    page.locator("#pruned .node").first.click()
    expect(page.locator("#pruned-node tr.won")).to_contain_text("with the higher values")
    expect(page.locator("#pruned-node")).not_to_contain_text("Gain ratio")
    page.locator("#try").get_by_label("age").press_sequentially("30")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("debt, so the case took the branch that")

    open_tab(page, "Other sizes")
    page.locator("#slider [type=range]").press("Home")
    page.keyboard.press("ArrowRight")
    figures = r"2 leaves, cross-validated error \d+\.\d% and AUC 0\.\d+"
    expect(page.locator("#slider output")).to_have_text(re.compile(figures))
    expect(page.locator("#preview .node")).to_have_count(3)
    press(page, "Save as a new version")
    page.wait_for_url("/models/gaps/versions/3")
    assert embedded.client.call("GET", "/models/gaps/versions/3")["size"]["pruned"]["leaves"] == 2


def test_the_form_sends_only_what_applies_to_what_is_wanted(page, embedded):
    upload(page, "wanted.csv", telling_gaps_csv())
    form = page.url
    retype(page.get_by_label("Folds"), "")
    page.get_by_text("Growing", exact=True).click()
    retype(page.get_by_label("Min cases"), "7")
    page.get_by_label("The classic tree").press("ArrowRight")
    page.get_by_label("Get classes right").click()
    page.get_by_label("Most leaves").press_sequentially("5")
    page.get_by_label("Fewest rows in a leaf").press_sequentially("25")
    page.get_by_label("Round thresholds").select_option("yes")
    page.get_by_text("Rates that may only rise").click()
    page.get_by_label("The rate of the class").select_option("1")
    page.get_by_label("As debt grows").select_option("only rises")
    page.get_by_label("As age grows").select_option("only falls")
    expect(page.get_by_label("As bad grows")).to_be_hidden()
    press(page, "Train")
    page.wait_for_url("/models/wanted/versions/1")
    expect(page.locator(".heading")).to_contain_text(
        "Compact tree to get classes right (at least 25 rows a leaf, round thresholds, "
        "the rate of “1” only rises with debt and only falls with age), at most 5 leaves"
    )
    open_tab(page, "Other sizes")
    expect(page.locator("#slider output")).to_contain_text("training error")

    page.goto(form)
    retype(page.get_by_label("Folds"), "2")
    page.get_by_label("Most leaves").press_sequentially("1")
    press(page, "Train")
    page.wait_for_url("/models/wanted/versions/2")
    open_tab(page, "Pruning")
    expect(page.locator("#pruning")).to_contain_text("Keeping to the budget of 1 took 1 cut.")
    expect(page.locator("#pruning table")).to_contain_text("to keep to the leaf budget")

    page.goto(form)
    retype(page.get_by_label("Folds"), "2")
    page.get_by_label("The best of many").click()
    page.get_by_label("Most leaves").press_sequentially("4")
    press(page, "Find the best tree")
    page.wait_for_url("/jobs/*")
    job = embedded.client.wait({"id": re.search(r"/jobs/(\w+)", page.url)[1]})
    assert (job["request"]["metric"], job["request"]["max_leaves"]) == ("auc", 4)
