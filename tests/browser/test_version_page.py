"""A version's tabs, and the figures and forms on them."""

import itertools

import pytest
from playwright.sync_api import expect

from tests.browser.test_journey import open_tab, press, retype
from tests.support.machine import wait_until

# 40% of the rows with x = 0 are "yes", and all the others are.
RISKS = "x,y\n" + "0,yes\n" * 20 + "0,no\n" * 30 + "1,yes\n2,yes\n" * 25
SIDEWAYS = "document.documentElement.scrollWidth - innerWidth"


def table(embedded, name, text):
    return embedded.client.upload(file=(f"{name}.csv", text.encode()))


def train(embedded, name, text=RISKS, **options):
    return embedded.client.train(name, table(embedded, name, text), **options)


def predict(page, x):
    retype(page.locator("#try").get_by_label("x"), x)
    page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def many(embedded):
    """19 classes, of which the last is mostly taken for the first."""
    rows = [f"sign {n},a-long-name-of-disease-{n:02}\n" for n in range(19) for _ in range(10)]
    rows[-7:] = ["sign 0,a-long-name-of-disease-18\n"] * 7
    test = table(embedded, "signs", "sign,y\n" + "".join(reversed(rows)))
    path = train(embedded, "many-classes", "sign,y\n" + "".join(rows), test_dataset=test["id"])
    note = {"note": "https://example.org/" + "a" * 300}
    embedded.client.call("PUT", f"{path}/note", note)
    train(embedded, "many-classes", promote="production")
    return path


@pytest.mark.parametrize("width", [390, 1280])
def test_tabs_fit_and_keep_what_matters_in_view(page, many, width):
    page.set_viewport_size({"width": width, "height": 720})
    page.goto(many)
    expect(page.get_by_role("button", name="Promote")).to_be_in_viewport(ratio=1)
    page.locator("#pruned .node").first.click()
    expect(page.locator("#pruned-node h3").first).to_be_in_viewport(ratio=1)
    for name in page.get_by_label("Sections").get_by_role("link").all_inner_texts():
        open_tab(page, name)
        assert page.locator(".viewer").count() <= 1
        assert page.evaluate(SIDEWAYS) <= 0, name

    page.goto(f"{many}/accuracy")
    expect(page.locator(".confused li").first).to_contain_text(
        "disease-18 was taken for a-long-name-of-disease-00 in 7 of its cases (70.0%)"
    )
    page.locator(".matrix tbody td").last.click()
    expect(page.locator(".matrix tfoot th").last).to_be_in_viewport()
    page.locator(".matrix").evaluate("frame => frame.scrollIntoView()")
    expect(page.locator(".matrix thead th").last).to_be_in_viewport(ratio=0.9)
    expect(page.locator(".matrix tbody th").last).to_be_in_viewport()


def test_a_rule_leads_to_its_node_and_the_report_has_what_prints(page, many):
    page.goto(f"{many}/rules")
    page.get_by_role("link", name="Node 3", exact=True).press("Enter")
    expect(page.locator("#pruned-node h3").first).to_contain_text("Node 3:")
    page.get_by_role("link", name="Printable report").click()
    for section in ("purpose", "data", "options", "tree", "leaves", "proof", "history"):
        expect(page.locator(f"section#{section}")).to_be_visible()


def test_an_answer_gives_its_reason_follows_production_and_goes_stale(page, embedded, console):
    path = train(embedded, "cut-off", decision={"class": "yes", "cutoff": 0.3})
    page.goto(path)
    predict(page, "0")
    answer = page.locator("#answer")
    expect(answer).to_contain_text("“yes”, at 40%, reaches this version's cutoff of 30%")
    expect(page.locator("#pruned .node.lit")).to_have_count(2)
    predict(page, "lots")
    expect(page.locator("#answer.stale")).to_be_visible()
    expect(page.locator("#pruned .node.lit")).to_have_count(0)
    assert "422" in console.pop()

    page.goto("/try?model=cut-off")
    predict(page, "0")
    expect(answer).to_contain_text("Version 1 answered.")
    train(embedded, "cut-off", decision={"costs": {"yes": 2}}, promote="production")
    predict(page, "0")
    expect(answer).to_contain_text("Version 2 answered: it has replaced version 1")
    expect(answer).to_contain_text("“yes” is expected to cost 0.600, against 0.800 for “no”")


def test_the_tile_shows_a_later_evaluation(page, embedded):
    path = train(embedded, "measured")
    later = table(embedded, "later", "x,y\n" + "0,no\n1,yes\n2,yes\n2,no\n" * 5)
    page.goto(path)
    expect(page.locator(".tiles")).to_contain_text("not measured")
    page.get_by_role("link", name="Measure it").click()
    page.get_by_label("Measure it on").select_option(later["id"])
    press(page, "Evaluate")
    page.get_by_role("link", name="Open version 1").click()
    page.wait_for_url(f"{path}/accuracy")
    expect(page.locator(".tiles dd").first).to_contain_text("75.0%on later.csv")


def test_the_slider_owns_up_to_a_failure_and_outlives_the_test_dataset(page, embedded, console):
    test = table(embedded, "gone", "x,y\n0,no\n1,yes\n")
    path = train(embedded, "slid", test_dataset=test["id"])
    assert embedded.client.delete(f"/datasets/{test['id']}?force=true").is_success
    page.goto(f"{path}/explore")
    expect(page.locator("#preview .node").first).to_be_visible()
    page.context.set_offline(True)
    page.locator("#slider [type=range]").press("Home")
    expect(page.locator("#preview.stale")).to_be_visible()
    expect(page.get_by_role("button", name="Save as a new version")).to_be_disabled()
    assert "ERR_INTERNET_DISCONNECTED" in console.pop()
    page.context.set_offline(False)
    press(page, "Try again")
    expect(page.locator("#preview.stale")).to_have_count(0)
    press(page, "Save as a new version")
    page.wait_for_url("/models/slid/versions/2")


def test_a_note_is_not_replaced_unseen(page, embedded, console):
    path = train(embedded, "noted-twice")
    page.goto(path)
    embedded.client.call("PUT", f"{path}/note", {"note": "Theirs"})
    page.get_by_text("Add a note").click()
    box = page.get_by_role("textbox", name="Note")
    box.press_sequentially("Mine")
    press(page, "Save note")
    expect(page.locator("#note .note")).to_have_text("Theirs")
    assert "409" in console.pop()
    expect(box).to_have_value("Mine")
    assert embedded.client.call("GET", path)["note"] == "Theirs"
    box.press_sequentially(" too")
    press(page, "Save note")
    expect(page.locator("main > .note")).to_have_text("Mine too")


def test_traffic_counts_fallbacks_and_tells_their_nodes_apart(page, embedded):
    cases = itertools.product("ab", "pq")
    rows = "".join(f"{side},{kind},{side}{kind}\n" * 30 for side, kind in cases)
    path = train(embedded, "fallen", f"side,kind,y\n{rows}")
    live = [("a", "p")] * 34 + [("a", "q")] * 16 + [("a", "new")] * 50 + [("b", "new")] * 100
    embedded.client.predict("fallen", [{"side": side, "kind": kind} for side, kind in live])
    wait_until(lambda: embedded.client.call("GET", f"{path}/traffic")["rows"], "the counts")
    page.goto(f"{path}/traffic")
    expect(page.locator("#departures tr", has_text="side = a, kind = q")).to_contain_text("16.0%")
    for side, fallen in (("a", 50), ("b", 100)):
        row = page.locator("#fallbacks tr", has_text=f"side = {side}")
        expect(row).to_contain_text(f"“new” ({fallen})")
