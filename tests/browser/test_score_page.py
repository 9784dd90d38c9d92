"""What a person is told about a file that they score."""

from click.testing import CliRunner
from playwright.sync_api import expect

from graftwood.cli import main
from tests.browser.test_every_page import faults_on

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
