"""The forms around a model in use: what they start on, what they keep, and how they refuse."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_journey import press, ready

MODEL = "/models/moped"


def policies(start):
    rows = (f"{20 + n % 40},0.{n + 1},{int(n % 40 < 9)}\n" for n in range(start, start + 80))
    return f"age,years,mishaps\n{''.join(rows)}".encode()


def csv(content):
    return {"name": "sent.csv", "mimeType": "text/csv", "buffer": content}


@pytest.fixture(scope="module")
def datasets(embedded):
    """Their ids. The newest is a file of outcomes, which has the target but no feature."""
    client = embedded.client
    files = {"old": policies(0), "new": policies(80), "told": b"id,mishaps,years\nA,1,1\n"}
    made = {name: client.upload(file=(f"moped-{name}.csv", rows)) for name, rows in files.items()}
    for _ in range(2):
        client.train("moped", made["old"], target="mishaps", exposure="years", folds=2)
    client.call("PUT", f"{MODEL}/log", {"id_column": "id"})
    client.predict("moped", [{"id": "A", "age": 30, "years": 1}])
    return {name: each["id"] for name, each in made.items()}


@pytest.fixture
def page(page, datasets, console):
    yield page
    console[:] = [line for line in console if not re.search(r"status of 4\d\d", line)]


@pytest.mark.parametrize(
    ("path", "label", "typed", "words"),
    [
        (MODEL, "Point the alias", "My alias", "“Alias” takes up to 64 lower-case letters"),
        (f"{MODEL}/log", "Look up", "x" * 201, "An id may have at most 200 characters"),
        (f"{MODEL}/log?id=A", "Exposure", "0", "“Exposure” must be more than 0."),
        (f"{MODEL}/challenger", "Only answers since", "2099-01-01", "has no entry in the time"),
        ("/try?model=moped", "age", "old", "For 'age', 'old' is not a number."),
        ("/keys", "Who or what", " ", "“Name” is needed."),
    ],
    ids=["alias", "id", "exposure", "replay", "try", "key"],
)
def test_a_refusal_comes_unasked_and_at_its_field(page, path, label, typed, words):
    page.goto(path)
    for outcome in page.get_by_label("Real outcome").all():
        outcome.fill("1")
    field = page.locator("label", has_text=label).locator("input")
    field.fill(typed)
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(words)
    expect(field).to_have_attribute("aria-invalid", "true")


def test_a_table_is_no_bundle(page):
    page.goto(MODEL)
    page.get_by_text("Import a version").click()
    page.get_by_label("Bundle or tree").set_input_files(csv(policies(0)))
    press(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("That file is not a bundle or a tree.")
    expect(page.get_by_label("Bundle or tree")).to_be_focused()


def test_measuring_both_names_the_field(page, embedded):
    other = embedded.client.upload(file=("moped-other.csv", b"a,b\n1,2\n"))
    page.goto(f"{MODEL}/diff")
    page.get_by_label("Test rows").select_option(other["id"])
    press(page, "Measure both")
    expect(page.get_by_role("alert")).to_contain_text("“Test rows”: the dataset has no column")


def test_a_dataset_that_is_chosen_last_replaces_a_refused_file(page, datasets):
    page.goto(f"{MODEL}/performance")
    page.get_by_label("A new file").set_input_files(csv(b"id,mishaps,years\nA,one,1\n"))
    press(page, "Send outcomes")
    expect(page.get_by_role("alert")).to_contain_text("or list them in “Missing values”.")
    page.get_by_label("Or a dataset").select_option(datasets["told"])
    press(page, "Send outcomes")
    expect(page.locator("#received")).to_contain_text("1 of 1 outcome matched")


def test_retraining_starts_on_rows_that_suit_and_a_failure_leads_back(page, embedded, datasets):
    page.goto(f"{MODEL}/challenger")
    expect(page.get_by_label("Learn from")).to_have_value(datasets["new"])
    page.get_by_label("Learn from").select_option(datasets["told"])
    press(page, "Retrain")
    expect(page.get_by_role("alert")).to_contain_text("lacks 'age'")
    expect(page.get_by_label("Learn from")).to_be_focused()
    page.get_by_label("Learn from").select_option(datasets["old"])
    page.get_by_label("Test on").select_option(f'"{datasets["old"]}"')
    press(page, "Retrain")
    back = page.get_by_role("link", name="Retrain on other rows")
    expect(back).to_be_visible()

    job = page.url.rpartition("/")[2]
    embedded.client.wait(embedded.client.call("POST", f"/jobs/{job}/retry"))
    press(page, "Retry")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    back.click()
    page.get_by_label("Test on").select_option(f'"{datasets["new"]}"')
    page.get_by_label("Learn from").select_option(datasets["old"])
    press(page, "Retrain")
    expect(page.get_by_text("tested on")).to_contain_text("moped-new.csv")


def test_typing_goes_on_while_a_job_refreshes_the_page(page, embedded):
    client = embedded.client
    job = client.wait(client.call("POST", f"{MODEL}/replay", {"version": 2}))
    held, bar = [], f'<progress data-job="{job["id"]}" data-state="running"></progress></main>'

    def as_if_running(route):
        response = route.fetch()
        route.fulfill(response=response, body=response.text().replace("</main>", bar))

    page.route("**/challenger", as_if_running, times=1)
    page.route("**/api/v1/jobs/*", lambda route: held.append(route))
    page.goto(f"{MODEL}/challenger")
    while not held:
        page.wait_for_timeout(20)
    ready(page.get_by_label("Tolerance")).press_sequentially("1")
    held[0].continue_()
    expect(page.locator("progress")).to_have_count(0)
    page.keyboard.type("2")
    expect(page.get_by_label("Tolerance")).to_have_value("12")


def test_the_list_of_jobs_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto("/jobs")
    assert page.locator("#jobs").evaluate("table => table.scrollWidth <= table.clientWidth")
