"""Refusals, ended sessions and wrong addresses all leave a way forward."""

import re

import pytest
from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from tests.browser.test_journey import open_tab, press
from tests.browser.test_steer import expect_edits, save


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
    key = page.get_by_role("dialog").get_by_label("Key")
    expect(key).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not known")
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("session has ended")
    press(page, "Upload")
    sign_in(page)
    expect(page.locator("h1")).to_have_text("late.csv")  # the chosen file was kept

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


def test_the_example_in_the_docs_works_for_whoever_is_signed_in(page, embedded, model):
    embedded.client.train("0-first", embedded.client.upload(file=("first.csv", b"x,y\n1,a\n2,b\n")))
    page.goto("/docs")
    expect(page.locator("#example")).to_contain_text("now asks")
    predict = page.locator("#operations-Predictions-predict")
    predict.locator(".opblock-summary-control").click()
    expect(predict.locator("textarea")).to_have_value(re.compile('"rows"'))
    page.get_by_label("Model for the example").click()
    page.keyboard.press("Control+A")
    page.keyboard.type("ends\n")
    expect(predict.locator("textarea")).to_have_value(re.compile("credit_score"))
    expect(predict.get_by_placeholder("name", exact=True)).to_have_value("ends")
    with page.expect_response(f"/api/v1{model}/predict*") as answer:
        predict.get_by_role("button", name="Execute").click()
    assert answer.value.ok, answer.value.text()


@pytest.mark.parametrize("tail", ["/log?id=ann@example.com", "/versions/1/proof#validation"])
def test_a_deep_link_outlasts_signing_in(page, embedded, model, tail):
    page.context.clear_cookies()
    page.goto(model + tail)
    page.get_by_label("Key").press_sequentially(f"{embedded.key}\n")
    expect(page).to_have_url(model + tail)


def test_a_key_for_one_model_opens_on_it(sign_in, embedded, model):
    asked = {"name": "one", "role": "predict", "models": ["ends"]}
    page = sign_in(embedded, embedded.client.call("POST", "/keys", asked)["key"], lands_on="/try")
    expect(page.get_by_role("heading", level=2)).to_have_text("ends, as it is in production")
    assert "unknown" not in page.content()


def test_what_cannot_be_deleted_says_so_before_it_asks(page, model):
    for path, button in ((model, "Delete model"), (f"{model}/versions/1", "Delete this version")):
        page.goto(path)
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("production")
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_tree_can_be_changed_after_its_test_dataset_is_deleted(page, embedded):
    client = embedded.client
    rows, test = (client.upload(file=(f"{n}.csv", demo_csv(n))) for n in (3, 4))
    version = client.train("test-gone", rows, test_dataset=test["id"], folds=2)
    client.delete(f"/datasets/{test['id']}").raise_for_status()
    page.goto(f"{version}/proof")
    page.locator("#cutoff [type=radio]").first.check()
    press(page, "Save the cutoff as a new version")
    page.wait_for_url("/models/test-gone/versions/2")
    page.goto(f"{version}/steer")
    expect(page.locator("#steer")).to_contain_text("test dataset is gone")
    press(page, "Prune to a leaf")
    expect_edits(page, 1)
    save(page, "One leaf")
    page.wait_for_url("/models/test-gone/versions/3")


def test_a_secret_takes_the_place_of_its_form_and_a_mistyped_model_is_queried(
    page, embedded, model
):
    page.goto("/keys")
    page.get_by_label("Models").press_sequentially("ends, edns")
    page.locator("[name=name]").press_sequentially("only once\n")
    expect(page.get_by_role("dialog")).to_contain_text("No model is named “edns”")
    press(page, "Confirm")
    expect(page.locator("#secret")).to_contain_text("gw_")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Make key")).to_have_count(0)
    names = [each["name"] for each in embedded.client.call("GET", "/keys")["items"]]
    assert names.count("only once") == 1

    page.goto("/webhooks")
    page.get_by_label("Address").fill("https://hooks.example/a")
    page.get_by_label("Model").press_sequentially("edns\n")
    expect(page.get_by_role("dialog")).to_contain_text("No model is named “edns”")


def test_a_form_refuses_in_its_own_words_at_the_field(page, embedded, model):
    page.goto(f"/datasets/{embedded.client.call('GET', f'{model}/versions/1')['dataset']}")
    name, error = page.get_by_label("Model name"), page.get_by_role("alert")
    name.fill("churn/2024")
    press(page, "Train")
    expect(error).to_contain_text("“Model name” takes up to 64 lower-case letters")
    expect(name).to_be_focused()
    name.fill("churn")
    page.locator("[name='decision.cutoff']").evaluate("field => field.value = 0.3")
    press(page, "Train")
    expect(error).to_have_text("“Cutoff class” is needed too. Fill it in, or empty “Cutoff”.")
    expect(page.get_by_label("Cutoff class")).to_be_focused()

    page.goto("/webhooks")
    page.get_by_label("Address").fill("https://hooks.example/a")
    for box in page.get_by_role("checkbox").all():
        box.uncheck()
    press(page, "Make webhook")
    expect(error).to_have_text("Tick at least one thing to be told of.")


def test_a_reading_option_is_for_one_file(page):
    prices = "price;y\n1.193;a\n2.500;b\n3.250;a\n"
    choose(page, "german.csv", prices)
    page.get_by_text("Reading options").click()
    page.get_by_label("Decimal mark").select_option(",")
    press(page, "Upload")
    expect(page.locator(".cells")).to_contain_text("1193")
    page.go_back()
    expect(page.get_by_label("Decimal mark")).to_have_value("")

    page.get_by_text("Reading options").evaluate("each => each.parentElement.open = true")
    for name in ("first.csv", "second.csv"):
        page.get_by_label("Decimal mark").select_option(",")
        file = {"name": name, "mimeType": "text/csv", "buffer": prices.encode()}
        page.locator(".drop input").set_input_files(file)
        expect(page.get_by_label("Decimal mark")).to_have_value("," if name == "first.csv" else "")


def test_training_again_after_back_reads_the_file_once(page, embedded):
    client = embedded.client
    dataset = client.upload(file=("twice.csv", b"zip,y\n" + b"1,a\n2,b\n3,a\n" * 10))
    for number in (1, 2):
        page.goto(f"/datasets/{dataset['id']}")
        page.get_by_label("Type of zip").select_option("categorical")
        press(page, "Train")
        page.wait_for_url(f"/models/twice/versions/{number}")
    assert len({client.call("GET", f"/models/twice/versions/{n}")["dataset"] for n in (1, 2)}) == 1
