"""Erasing a person in the dashboard, and forms that store no file when they are refused."""

from playwright.sync_api import expect

from tests.browser.test_every_page import faults_on
from tests.browser.test_journey import open_tab
from tests.browser.test_live import act, confirm, enter, look_up

ANN = "<b>C-004217</b>"
TRAINING = "job,repaid\n" + "cook,yes\npoet,no\n" * 10


def choose(page, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("A new file").set_input_files(file)


def test_files_are_kept_only_if_taken_and_an_erasure_has_a_receipt(page, embedded, console):
    client, model = embedded.client, "/models/forgetful"
    version = client.train("forgetful", client.upload(file=("jobs.csv", TRAINING.encode())))
    client.call("PUT", f"{model}/log", {"id_column": "customer"})

    def stored():
        files = {path for path in embedded.folder.glob("home/*/??/*") if path.is_file()}
        assert files
        return files | {str(client.call("GET", path)) for path in ("/datasets", "/history")}

    page.goto(version)
    open_tab(page, "Use it")
    before = stored()
    choose(page, "wrong.csv", f"customer,age\n{ANN},31\nC-2,40\n")
    enter(page, "button", "Score")
    expect(page.locator("#score .error")).to_contain_text("job")
    assert stored() <= before  # the cleaner may take other tests' files meanwhile
    choose(page, "may.csv", f"customer,job\n{ANN},lighthouse keeper\nC-2,cook\n")
    act(page, "Score")
    expect(page.get_by_role("link", name="Download the scores")).to_be_visible()

    page.goto(f"{model}/performance")
    before = stored()
    choose(page, "wrong.csv", f"customer,repaid\n{ANN},perhaps\nC-2,yes\n")
    enter(page, "button", "Send outcomes")
    expect(page.locator("#outcomes .error")).to_contain_text("perhaps")
    assert stored() <= before
    choose(page, "repaid.csv", f"customer,repaid\n{ANN},no\nC-2,yes\n")
    act(page, "Send outcomes")
    expect(page.locator("#received")).to_contain_text("2 of 2 outcomes matched")

    page.goto(f"{model}/log")
    receipt = page.locator("#receipt")
    look_up(page, "C-004218")
    confirm(page, "Erase this id")
    expect(receipt.locator("h2")).to_have_text("Nothing was erased")
    look_up(page, ANN)
    confirm(page, "Erase this id")
    expect(receipt.locator("h2")).to_have_text(f"“{ANN}” is erased")
    expect(receipt).to_be_focused()
    for words in ("1 answer", "dataset may.csv", "scores of may.csv", "repaid.csv", "traffic"):
        expect(receipt).to_contain_text(words)
    assert list(faults_on(page)) == []
    assert ["422" in message for message in console] == [True, True]
    console.clear()
