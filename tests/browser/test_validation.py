"""Validating a version from its Proof tab."""

from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from tests.browser.test_every_page import enter, faults_on


def test_from_the_button_to_the_nodes_and_the_report(page, embedded, console):
    client = embedded.client
    dataset = client.upload(file=("validated.csv", b"\n".join(demo_csv().splitlines()[:300])))
    version = client.train("validated", dataset, max_leaves=5, holdout={"fraction": 0.3})
    assert client.get(f"{version}/validation").json()["code"] == "not_validated"

    page.goto(f"{version}/proof")
    enter(page, "button", "Validate")
    expect(page.locator("#yardsticks")).to_contain_text("Additive model")
    changed = client.call("GET", f"{version}/validation")["bootstrap"]["changed"]
    expect(page.locator("#validation")).to_contain_text(f"a refit answers {changed:.1%} of")
    assert not [*faults_on(page), *console]

    page.goto(f"{version}?node=0")
    expect(page.locator(".node[data-id='0']")).to_contain_text(f"{changed:.0%} change")
    expect(page.locator("#pruned-node")).to_contain_text("In 30 refits")
    page.goto(f"{version}/print")
    expect(page.locator("#validation")).to_contain_text("What the tree gives up")
    expect(page.locator("#tree")).to_contain_text("Change in refits")
    assert not [*faults_on(page), *console]
