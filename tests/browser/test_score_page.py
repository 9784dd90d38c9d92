"""What a person is told about a file that they score."""

from io import BytesIO

from click.testing import CliRunner
from playwright.sync_api import expect
from xlsxwriter import Workbook

from graftwood.cli import main
from tests.browser.test_every_page import faults_on
from tests.browser.test_journey import press

TRAINING = "amount;result\n" + "".join(
    f"{n}.{n}00,50;{'yes' if n > 4 else 'no'}\n" for n in range(1, 10)
)
TO_SCORE = "Applications in March\n\nname,amount\nAnn,1.200\nBob,7.5\nCy,8.25\nDi,2.5\n"


def test_warnings_and_repairs_stand_beside_download(page, embedded, tmp_path):
    client, file = embedded.client, tmp_path / "march.csv"
    client.train("doubtful", client.upload(file=("amounts.csv", TRAINING.encode())), folds=2)
    file.write_text(TO_SCORE)
    page.goto("/models/doubtful/versions/1/use")
    page.locator("#score input[type=file]").set_input_files(file)
    page.locator("#score button").last.press("Enter")
    download = page.get_by_role("link", name="Download the scores")
    shown = page.locator(".card", has=download).get_by_label("Warnings")
    expect(shown).to_contain_text("'1.200' is read as 1.2")
    expect(shown).to_contain_text("line 1")
    expect(shown).to_be_in_viewport()
    assert list(faults_on(page)) == []

    job = client.call("GET", f"/jobs/{page.url.rsplit('/', 1)[1]}")
    expect(shown.locator("li")).to_have_count(len(job["result"]["warnings"]))
    command = ["predict", "doubtful", str(file), "--url", embedded.url]
    printed = CliRunner().invoke(main, command, env={"GRAFTWOOD_KEY": embedded.key}).stderr
    assert all(warning in printed for warning in job["result"]["warnings"]), printed


def score(page, model, name, content):
    page.goto(f"/models/{model}/versions/1/use")
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("#score input[type=file]").set_input_files(file)
    press(page, "Score")


def test_a_word_among_the_numbers_has_a_remedy_and_the_retry_is_linked(page, embedded):
    client = embedded.client
    client.train("wordy", client.upload(file=("amounts.csv", TRAINING.encode())))
    score(page, "wordy", "wordy.csv", b"amount\n" + b"7\n8\n9\n" * 5 + b"plenty\n")
    expect(page.get_by_role("alert")).to_contain_text("'plenty' is not a number")
    failed = page.url
    press(page, "Read them as missing")
    expect(page.get_by_text("16 rows scored")).to_be_visible()
    retried = page.url
    page.goto(failed)
    page.get_by_role("link", name="Tried again as a new job").click()
    expect(page).to_have_url(retried)


def test_another_sheet_can_be_chosen(page, embedded, console):
    client, content = embedded.client, BytesIO()
    client.train("sheeted", client.upload(file=("amounts.csv", TRAINING.encode())))
    with Workbook(content) as book:
        book.add_worksheet("Notes").write_column(0, 0, ["note", *"abcdefgh"])
        book.add_worksheet("March").write_column(0, 0, ["amount", 1, 9000])
    score(page, "sheeted", "book.xlsx", content.getvalue())
    press(page, "Read the sheet “March”")
    expect(page.get_by_text("2 rows scored")).to_be_visible()
    assert "422" in console.pop()
