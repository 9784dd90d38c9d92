"""Reading, trying and steering a tree of amounts, and one of rates."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_every_page import faults_on
from tests.browser.test_journey import open_tab, retype
from tests.browser.test_steer import expect_edits, open_steer, save
from tests.cli.homes import homes_csv

ASKED = {
    "prices": {"target": "price", "ignore": ["years", "claims"]},
    "claims": {"target": "claims", "exposure": "years", "ignore": ["price"]},
}


@pytest.fixture(scope="module", params=ASKED)
def version(request, embedded):
    dataset = embedded.client.upload(file=("homes.csv", homes_csv()))
    asked = ASKED[request.param] | {"holdout": {"fraction": 0.25}, "folds": 3}
    return embedded.client.train(f"shown-{request.param}", dataset, **asked)


def test_the_tree_is_shaded_explained_and_tried(page, embedded, version):
    page.goto(version)
    leaves = page.locator("#pruned .node.is-leaf")
    expect(leaves.first).to_be_visible()
    shades = leaves.evaluate_all("all => all.map(n => n.style.getPropertyValue('--colour'))")
    assert {"#0072b2", "#d55e00"} <= set(shades)
    expect(page.locator("#pruned .legend")).to_contain_text("the highest leaf")
    page.locator("#pruned .node").first.click()
    expect(page.locator("#pruned-node")).to_contain_text("Why this split")

    is_rate = "claims" in version
    row = {"size": 160, "town": "a"} | ({"years": 2} if is_rate else {})
    for name in page.locator("#try [data-key]").evaluate_all("all => all.map(f => f.dataset.key)"):
        retype(page.locator(f"#try [data-key={name}]"), str(row[name]))
    page.keyboard.press("Enter")
    model = version.partition("/versions")[0]
    [answer] = embedded.client.call("POST", f"{model}/predict", {"rows": [row]})["predictions"]
    shown = page.locator("#answer h3")
    expect(shown).to_contain_text("The answer is")
    value = float(shown.inner_text().split()[-1].replace(",", ""))
    assert value == pytest.approx(answer["value"], rel=1e-3)
    expect(page.locator("#answer")).to_contain_text("are expected" if is_rate else "80% lie from")
    assert not list(faults_on(page))


def test_the_other_tabs_and_the_lists_open(page, version):
    page.goto(version)
    open_tab(page, "Other sizes")
    expect(page.locator("#slider output")).to_contain_text("cross-validated")
    expect(page.locator("#preview .node").first).to_be_visible()
    for name in ("Pruning", "Importance", "Rules", "Use it"):
        open_tab(page, name)
    for path in ("/models", version.partition("/versions")[0]):
        assert page.goto(path).ok
        expect(page.locator("main")).to_contain_text("Held-out")


def test_a_leafs_value_is_set_by_hand(page, embedded, version):
    page.goto(version)
    open_steer(page)
    leaf = page.locator("#steered .node.is-leaf").first
    node = int(leaf.get_attribute("data-id"))
    leaf.click()
    expect(page.locator("#steered-node h3")).to_contain_text(f"Node {node}")
    retype(page.get_by_label("Value", exact=True), "0.125")
    page.keyboard.press("Enter")
    expect_edits(page, 1)
    expect(page.locator("#steered-node")).to_contain_text("0.125, set by hand")
    assert not list(faults_on(page))
    save(page, "As agreed")
    page.wait_for_url("**/versions/2*")
    tree = embedded.client.call("GET", version.removesuffix("1") + "2/tree")
    assert tree["nodes"][node]["value"] == 0.125
