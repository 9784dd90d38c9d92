"""What a person does who never uses curl."""

import re

from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv

ATTACK = "<img src=x onerror=alert(1)>"


def ready(control):
    """The control, once its page has loaded. It is there before the scripts that make it work."""
    control.wait_for()
    control.page.wait_for_load_state()
    return control


def press(page, name):
    ready(page.get_by_role("button", name=name, exact=True)).click()


def retype(field, text):
    ready(field).press("Control+a")
    field.press("Delete")
    field.press_sequentially(text)


def open_tab(page, name):
    tab = page.get_by_label("Sections").get_by_role("link", name=name, exact=True)
    with page.expect_navigation():
        tab.click()
    expect(tab).to_have_attribute("aria-current", "page")


def upload(page, name, content):
    page.goto("/datasets")
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    page.locator(".drop input").set_input_files(file)
    with page.expect_navigation():
        press(page, "Upload")
    expect(page.locator("h1")).to_have_text(name)


def test_from_upload_to_rollback(page, embedded):
    def production():
        return embedded.client.call("GET", "/models/journey")["aliases"]["production"]

    names, *rows = demo_csv().splitlines(keepends=True)
    coded = b"".join(b"%d,%s" % (1000 + n % 9, row) for n, row in enumerate(rows))
    upload(page, "journey.csv", b"postcode," + names + coded)
    page.get_by_label("Type of postcode").select_option("ignored")
    first = page.url
    with page.expect_navigation():
        press(page, "Apply changes")
    expect(page).not_to_have_url(first)
    expect(page.get_by_label("Type of postcode")).to_have_value("ignored")
    press(page, "Train")
    page.wait_for_url("/models/journey/versions/1")
    expect(page.locator(".tiles")).to_contain_text("10-fold cross-validation")

    page.locator("#pruned .node").first.click()
    expect(page.locator("#pruned-node tr.won")).to_contain_text("credit_score")
    open_tab(page, "Pruning")
    expect(page.locator("#grown .node").first).to_be_attached()
    press(page, "Open all")
    expect(page.locator("#grown .node.cut").first).to_be_attached()
    expect(page.locator("#pruning table")).to_contain_text("Cut to a leaf")

    open_tab(page, "Prune again")
    page.locator("#slider [type=range]").press("End")
    expect(page.locator("#slider output")).to_have_text("0.001 gives 2 leaves")
    expect(page.locator("#preview .node")).to_have_count(3)
    press(page, "Save as a new version")
    page.wait_for_url("/models/journey/versions/2")
    page.get_by_text("Add a note").click()
    page.get_by_role("textbox", name="Note").press_sequentially("Small enough for the committee")
    press(page, "Save note")
    expect(page.locator("main > .note")).to_have_text("Small enough for the committee")

    page.get_by_role("link", name="what changed").click()
    expect(page.locator("main")).to_contain_text("Pruning: confidence")
    press(page, "Find them")
    expect(page.locator("#rows b").first).to_have_text(re.compile(r"[1-9]\d* of 600 rows"))

    page.goto("/models/journey")
    press(page, "Promote version 2")
    assert production() == 1
    press(page, "Confirm")
    expect(page.locator("#aliases a")).to_have_text("version 2")
    assert production() == 2

    page.goto("/models/journey/versions/1")
    page.locator("#try").get_by_label("credit_score").press_sequentially("700")
    page.locator("#try").get_by_label("employment").press_sequentially("astronaut")
    press(page, "Predict")
    expect(page.locator("#answer")).to_contain_text("“astronaut” was never seen in training")
    expect(page.locator("#pruned .node.lit")).to_have_count(2)

    file = {"name": "new.csv", "mimeType": "text/csv", "buffer": demo_csv(1)}
    open_tab(page, "Use it")
    page.get_by_label("A new file").set_input_files(file)
    press(page, "Score")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the scores").click()
    assert len(download.value.path().read_text().splitlines()) == 601

    rows = [{"credit_score": 700, "employment": "astronaut"}] * 50
    embedded.client.call("POST", "/models/journey/predict?version=1", {"rows": rows})
    page.goto("/models/journey/versions/1")
    open_tab(page, "Traffic")
    expect(page.locator("#traffic")).to_contain_text("1 request with 50 rows")
    expect(page.locator("#traffic tr", has_text="astronaut")).to_contain_text("never seen")
    expect(page.locator("#live .node").first).to_be_visible()
    open_tab(page, "Use it")
    with page.expect_download() as download:
        press(page, "Download SQL")
    assert 'FROM "data" AS t' in download.value.path().read_text()

    page.goto("/models/journey")
    press(page, "Roll back to version 1")
    press(page, "Confirm")
    expect(page.locator("#aliases a")).to_have_text("version 1")
    assert production() == 1
    page.goto("/history")
    expect(page.locator("tbody tr").first).to_contain_text("back from version 2 to version 1")


def test_a_refused_form_keeps_what_was_typed_and_a_comparison_is_ranked(page, console):
    upload(page, "ranked.csv", b"\n".join(demo_csv().splitlines()[:80]))
    retype(page.get_by_label("Model name"), "Bad Name")
    retype(page.get_by_label("Folds"), "2")
    page.get_by_label("The best of many").check()
    page.get_by_label("Get classes right").check()
    press(page, "Find the best tree")
    expect(page.locator("#train .error")).to_contain_text("lower-case")
    expect(page.get_by_label("Folds")).to_have_value("2")
    retype(page.get_by_label("Model name"), "ranked")
    press(page, "Find the best tree")
    expect(ready(page.locator("tr.won"))).to_contain_text("near best")
    expect(page.locator(".plot circle")).to_have_count(page.locator("tr:has(td.n)").count())


def test_markup_in_names_and_values_stays_text(page, embedded):
    rows = "".join(f"{ATTACK}{n % 2},{ATTACK}c{n % 2}\n" for n in range(20))
    upload(page, f"{ATTACK}.csv", f"{ATTACK},y{ATTACK}\n{rows}".encode())
    dataset = page.url
    retype(page.get_by_label("Model name"), "markup")
    press(page, "Train")
    page.wait_for_url("/models/markup/versions/1")
    page.locator("#pruned .node").first.click()
    page.locator("#try [data-key]").press_sequentially(ATTACK)
    press(page, "Predict")
    for place in ("#pruned .node title", "#pruned-node", "#answer"):
        expect(page.locator(place).first).to_contain_text(ATTACK)
    assert page.locator("main img").count() == 0
    for tab, place in (
        ("Rules", "#rules"),
        ("Accuracy", "#accuracy"),
        ("Prune again", "#preview svg"),
    ):
        open_tab(page, tab)
        expect(page.locator(place)).to_contain_text(ATTACK)
        assert page.locator("main img").count() == 0
    embedded.client.call("PUT", "/models/markup/versions/1/note", {"note": ATTACK})
    embedded.client.call("POST", "/keys", {"name": ATTACK, "role": "edit"})
    for path in (dataset, "/models/markup", "/models/markup/diff?from=1&to=1", "/keys", "/history"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(ATTACK)
        assert page.locator("main img").count() == 0
