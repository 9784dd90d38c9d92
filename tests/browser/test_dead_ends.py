"""Refusals, ended sessions and wrong addresses all leave a way forward."""

import re

import pytest
from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from tests.browser.test_journey import open_tab, press


@pytest.fixture(scope="module")
def model(embedded):
    dataset = embedded.client.upload(file=("ends.csv", b"\n".join(demo_csv().splitlines()[:60])))
    embedded.client.train("ends", dataset, folds=2)
    return "/models/ends"


@pytest.fixture(autouse=True)
def refusals(console):
    """These tests provoke refusals. Any other error in the console still fails them."""
    yield
    console[:] = [line for line in console if not re.search(r"status of 4\d\d", line)]


def choose(page, name, content):
    page.goto("/datasets")
    file = {"name": name, "mimeType": "text/csv", "buffer": content.encode()}
    page.locator(".drop input").set_input_files(file)


def test_a_refusal_opens_its_field_and_offers_the_remedy(page):
    rows = "".join(f"{n % 12},0{n % 9 + 1}/03/2024,c{n % 2}\n" for n in range(30))
    choose(page, "remedies.csv", f"`types` <b>,day,y\n{rows}oops,01/02/2024,c0\n")
    press(page, "Upload")
    error = page.get_by_role("alert")
    remedies = {"Read them as missing": "Unreadable cells", "Read the day first": "Date order"}
    while remedies:
        offered = error.get_by_role("button").first.inner_text()
        label = remedies.pop(offered)
        expect(error).to_contain_text(f"“{label}”")
        expect(page.get_by_label(label)).to_be_focused()
        assert "`" not in error.inner_text().replace("'`types` <b>'", "")
        assert ("'`types` <b>'" in error.inner_text()) == (label == "Unreadable cells")
        press(page, offered)
    expect(page.locator("h1")).to_have_text("remedies.csv")


def test_a_stored_warning_offers_its_remedy(page, embedded):
    rows = "".join(f"{['Yes', 'yes', 'No'][n % 3]},c{n % 2}\n" for n in range(30))
    dataset = embedded.client.upload(file=("spelt.csv", f"agreed,y\n{rows}".encode()))
    assert "`keep_spellings`" in dataset["warnings"][0]
    page.goto(f"/datasets/{dataset['id']}")
    expect(page.get_by_label("Warnings")).to_contain_text("Set “Spellings” to keep")
    press(page, "Keep them apart")
    expect(page.get_by_label("Spellings")).to_have_value("true")
    expect(page.get_by_label("Spellings")).to_be_focused()


def test_a_refused_option_is_named_by_its_label(page, embedded, model):
    page.goto(f"/datasets/{embedded.client.call('GET', f'{model}/versions/1')['dataset']}")
    fold, field = page.get_by_text("Growing", exact=True), page.get_by_label("Min cases")
    fold.click()
    field.press_sequentially("-3")
    fold.click()
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("“Min cases” must be")
    expect(field).to_be_focused()


def test_a_double_click_uploads_once(page, embedded):
    choose(page, "once.csv", "x,y\n1,a\n2,b\n")
    page.get_by_role("button", name="Upload", exact=True).dblclick(delay=60)
    expect(page.locator("h1")).to_have_text("once.csv")
    names = [each["name"] for each in embedded.client.call("GET", "/datasets")["items"]]
    assert names.count("once.csv") == 1


def test_an_ended_session_comes_back_and_sign_out_always_works(page, embedded):
    def sign_in(tab):
        tab.get_by_label("Key").press_sequentially(embedded.key)
        with tab.expect_navigation():
            tab.keyboard.press("Enter")

    choose(page, "late.csv", "x,y\n1,a\n2,b\n")
    page.context.clear_cookies()
    press(page, "Upload")
    page.wait_for_url(re.compile("/sign-in"))
    sign_in(page)
    expect(page).to_have_url("/datasets")

    other = page.context.new_page()
    other.goto("/sign-in")
    sign_in(other)
    for tab in (page, other):  # The first has an old token, and the second then has no session.
        press(tab, "Sign out")
        tab.wait_for_url("/sign-in")
        assert tab.request.get("/api/v1/keys").status == 401


def test_what_is_not_there_is_a_page_for_browsers_alone(page, embedded, model):
    for path in ("/nowhere", "/api/v1/nowhere", "/api/v1/jobs/7/download", f"{model}/versions/9"):
        assert page.goto(path).status == 404
        expect(page.locator("h1")).to_have_text("Not Found")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.get_by_role("link", name="See the versions of ends").click()
    page.wait_for_url(model)
    answer = embedded.client.get("/jobs/7/download", headers={"Accept": "text/html"})
    assert answer.json()["status"] == 404


def test_a_refused_download_leaves_the_page(page, embedded, model):
    version = embedded.client.call("GET", f"{model}/versions/1")
    dataset = {"id": version["dataset"]}
    gone = embedded.client.train("ends", dataset, folds=2)
    page.goto(gone)
    open_tab(page, "Use it")
    download, address = page.get_by_role("button", name="Download SQL"), page.url
    expect(download).to_be_visible()
    embedded.client.delete(gone)
    download.click()
    expect(page.get_by_role("alert")).to_contain_text("version")
    assert page.url == address


def test_the_example_in_the_docs_works_for_whoever_is_signed_in(page, model):
    page.goto("/docs")
    expect(page.locator("#example")).to_contain_text("now asks")
    predict = page.locator("#operations-Predictions-predict")
    predict.locator(".opblock-summary-control").click()
    page.get_by_label("Model for the example").click()
    page.keyboard.press("Control+A")
    page.keyboard.type("ends\n")
    expect(predict.locator("textarea")).to_have_value(re.compile("credit_score"))
    expect(predict.get_by_placeholder("name", exact=True)).to_have_value("ends")
    with page.expect_response(f"/api/v1{model}/predict*") as answer:
        predict.get_by_role("button", name="Execute").click()
    assert answer.value.ok, answer.value.text()
