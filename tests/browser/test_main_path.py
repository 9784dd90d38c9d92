"""What a first-time user needs is in view, from the train form to the request that serves."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_journey import open_tab, press, ready, retype
from tests.browser.test_rare_class import frauds_csv

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
RANKING = {"growth": {"algorithm": "compact"}, "max_leaves": 4, "class_weights": "balanced"}


@pytest.fixture(scope="module")
def dataset(embedded):
    return embedded.client.upload(file=("newcomer.csv", frauds_csv()))


@pytest.fixture(scope="module")
def version(embedded, dataset):
    return embedded.client.train("newcomer", dataset, folds=2, **RANKING)


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
def test_the_target_and_train_are_on_the_first_screen(page, dataset, size):
    page.set_viewport_size(size)
    page.goto(f"/datasets/{dataset['id']}")
    expect(page.locator("#rare")).to_be_visible()
    expect(page.locator("[name=target]")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Train", exact=True)).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Round thresholds")).to_be_hidden()


def test_rare_numbers_may_be_counts(page, embedded):
    rows = "".join(f"{n % 50},{(n % 20 == 0) + (n % 100 == 0)}\n" for n in range(1000))
    claims = embedded.client.upload(file=("counted.csv", f"age,claims\n{rows}".encode()))
    page.goto(f"/datasets/{claims['id']}")
    expect(page.locator("#rare")).to_contain_text("choose “A count over time”")
    page.get_by_label("A count over time").click()
    expect(page.locator("#rare")).to_be_hidden()


def test_a_chosen_tab_comes_into_view_on_a_phone(page, version):
    page.set_viewport_size(PHONE)
    page.goto(version)
    main = page.locator("#version-tabs a:first-of-type")
    expect(main).to_have_text(["Tree", "Steer", "Proof", "Use it"])
    open_tab(page, "Proof")
    expect(page.locator("#proof .tiles")).to_be_in_viewport()


def test_a_tree_for_a_rare_class_is_not_judged_by_accuracy_alone(page, embedded, version):
    page.goto(f"{version}/accuracy")
    expect(page.locator(".tiles")).to_contain_text("AUC")
    found = page.locator("#finds dd").inner_text().split()[0]
    sentence = f"no case of the rare class “fraud”, and the tree finds {found} of them."
    expect(page.locator("#accuracy")).to_contain_text(sentence)
    page.goto(f"{version}/print")
    expect(page.locator("body")).to_contain_text(sentence)


def test_the_request_that_is_shown_reaches_its_version(page, embedded, dataset, version):
    unmeasured = embedded.client.train("newcomer", dataset, folds=None, **RANKING)
    for shown in (version, unmeasured):
        page.goto(f"{shown}/use")
        first, *_, body = page.locator("#call").inner_text().splitlines()
        answer = embedded.client.call("POST", first.removeprefix("POST /api/v1"), json.loads(body))
        assert shown.endswith(f"/{answer['version']}")
        assert ("?version=" in first) == (shown == unmeasured)
    open_tab(page, "Other sizes")
    expect(page.locator("#slider output")).to_contain_text("class-weighted training error")


def test_the_ranking_says_once_what_all_candidates_share(page, embedded, dataset):
    candidates = [{"growth": {"algorithm": name}} for name in ("c45", "cart")]
    shared = {"dataset": dataset["id"], "folds": 2, "max_leaves": 4, "class_weights": "balanced"}
    asked = {**shared, "candidates": candidates}
    job = embedded.client.wait(embedded.client.call("POST", "/models/newcomers/compare", asked))
    page.goto(f"/jobs/{job['id']}")
    expect(page.get_by_label("Ranking")).to_contain_text("over 4 leaves. All use class weights.")
    expect(page.locator(".ranking")).not_to_contain_text("at most")
    expect(page.locator(".ranking")).not_to_contain_text("weights")


def test_a_failed_score_begins_with_why(page, version):
    page.set_viewport_size(PHONE)
    page.goto(f"{version}/use")
    content = b"shop,hour,amount\na,1,10\na,soon,pending\n"
    file = {"name": "worded.csv", "mimeType": "text/csv", "buffer": content}
    ready(page.get_by_label("A new file", exact=True)).set_input_files(file)
    press(page, "Score")
    expect(page.get_by_role("button", name="Read them as missing")).to_be_in_viewport(ratio=1)


def test_a_refusal_stands_by_its_field(page, dataset, console):
    page.set_viewport_size(PHONE)
    page.goto(f"/datasets/{dataset['id']}")
    error, name = page.locator("#train .error"), page.get_by_label("Model name")
    retype(name, "My Model")
    press(page, "Train")
    expect(name).to_be_focused()
    expect(error).to_be_in_viewport(ratio=0.9)

    retype(name, "newcomer")
    page.get_by_label("Set rows aside").select_option("from-value")
    page.get_by_label("By the column").select_option("hour")
    retype(page.get_by_label("Starting at"), "99")
    press(page, "Train")
    expect(error).to_contain_text("“Starting at” leaves none")
    expect(page.get_by_label("Starting at")).to_be_focused()
    expect(error).to_be_in_viewport(ratio=0.9)
    console.clear()
