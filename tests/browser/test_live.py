"""A model in production: a customer's answer and outcome, and a challenger's way there."""

import csv
import io

import pytest
from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from tests.browser.test_every_page import faults_on
from tests.browser.test_journey import ready

AWKWARD_ID = "<b>a&b</b> #7/{x}+%"
LOANS = list(csv.DictReader(io.StringIO(demo_csv(1).decode())))
*FEATURES, TARGET = LOANS[0]


def application(number, loan_id=None):
    row = {name: LOANS[number][name] or None for name in FEATURES}
    return row | {"loan": loan_id or f"L{number}"}


def enter(page, role, name):
    ready(page.get_by_role(role, name=name, exact=True).first).press("Enter")


def follow(page, link):
    with page.expect_navigation():
        enter(page, "link", link)


def type_in(page, label, text):
    page.get_by_label(label).press("ControlOrMeta+a")
    page.keyboard.type(text)


def act(page, button):
    with page.expect_navigation():
        enter(page, "button", button)


def confirm(page, button, reason=None):
    enter(page, "button", button)
    if reason:
        expect(page.get_by_label("Reason")).to_be_focused()
        page.keyboard.type(reason)
    act(page, "Confirm")


def look_up(page, loan_id):
    type_in(page, "Look up", loan_id)
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def history(embedded):
    return embedded.client.upload(file=("past-loans.csv", demo_csv()))


def test_a_customer_from_a_prediction_to_its_outcome(page, embedded, history):
    client = embedded.client
    client.train("lender", history, folds=2)
    page.goto("/models/lender")
    follow(page, "Log")
    type_in(page, "Id column", "loan")
    act(page, "Turn the log on")
    expect(page.locator("#switch h2")).to_have_text("The log is on, and holds 0 answers")

    client.predict("lender", [application(0, AWKWARD_ID) | {"credit_score": None}])
    [answer] = client.predict("lender", [application(0, AWKWARD_ID)], reasons=1)
    others = client.predict("lender", [application(n) for n in range(1, 101)])
    look_up(page, AWKWARD_ID)
    entry = page.locator("#entry")
    heading = f"For {AWKWARD_ID}, version 1 answered {TARGET} = {answer['class']}"
    expect(entry.locator("h2")).to_have_text(heading)
    expect(entry.get_by_label("Reasons")).to_contain_text(answer["reasons"][0]["text"])
    expect(entry).to_contain_text(f"Node {answer['node']} decided")
    expect(entry.locator("tr", has_text="credit_score")).to_contain_text(LOANS[0]["credit_score"])
    expect(page.locator("#earlier").get_by_label("Blended paths")).to_contain_text("credit_score")

    [other_class] = set(answer["probabilities"]) - {answer["class"]}
    type_in(page, "Real outcome", other_class)
    act(page, "Record it")
    expect(page.locator("#outcome")).to_contain_text(f"was {other_class}, so the answer was wrong")
    type_in(page, "Real outcome", answer["class"])
    act(page, "Correct it")
    expect(page.locator("#outcome")).to_contain_text("so the answer was right")
    assert list(faults_on(page)) == []

    follow(page, "Performance")
    expect(page.locator("#verdict h2")).to_contain_text("right on 100.0% of 1 answer with")
    lines = [f"loan,{TARGET}", *(f"L{n},{LOANS[n][TARGET]}" for n in range(1, 103))]
    file = {"name": "repaid.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}
    page.get_by_label("A new file").set_input_files(file)
    act(page, "Send outcomes")
    expect(page.locator("#received")).to_contain_text("100 of 102 outcomes matched")
    expect(page.locator("#received")).to_be_in_viewport()
    right = 1 + sum(each["class"] == LOANS[n][TARGET] for n, each in enumerate(others, 1))
    expect(page.locator("#verdict h2")).to_contain_text(f"{right / 101:.1%} of 101 answers")
    expect(page.locator("#outcomes")).to_contain_text("2 outcomes matched no logged answer")

    follow(page, "Log")
    look_up(page, AWKWARD_ID)
    confirm(page, "Erase this id")
    expect(page.locator("#receipt h2")).to_have_text(f"“{AWKWARD_ID}” is erased")
    follow(page, "Latest answers")
    page.get_by_text("Change it, or turn it off").press("Enter")
    confirm(page, "Turn the log off")
    expect(page.locator("#switch h2")).to_have_text("The log is off, but still holds 100 answers")


def test_a_challenger_from_a_replay_to_production(page, embedded, history):
    client, model = embedded.client, "/models/contest"
    client.train("contest", history, folds=2, max_leaves=1)
    client.train("contest", history, folds=2)
    rows = [application(n) for n in range(len(LOANS))]
    after = client.call("POST", f"{model}/predict?version=2", {"rows": rows})["predictions"]
    client.call("PUT", f"{model}/log", {"id_column": "loan"})
    before = client.predict("contest", rows)
    outcomes = [{"id": f"L{n}", "class": loan[TARGET]} for n, loan in enumerate(LOANS)]
    client.call("POST", f"{model}/outcomes", {"outcomes": outcomes})
    changed = sum(old["class"] != new["class"] for old, new in zip(before, after, strict=True))

    page.goto(model)
    follow(page, "Challenger")
    enter(page, "button", "Replay version 2")
    expect(page.locator("#challenger")).to_contain_text("Version 2 would have done better")
    expect(page.locator("#replay")).to_contain_text(f"would change {changed} of version 1's 600")

    confirm(page, "Start the canary")
    type_in(page, "Share for version 2", "50")
    confirm(page, "Change the share", "No complaints so far")
    assert client.call("GET", model)["canaries"] == {"production": {"version": 2, "share": 0.5}}
    answers = client.predict("contest", [application(n, f"M{n}") for n in range(100)])
    outcomes = [{"id": f"M{n}", "class": LOANS[n][TARGET]} for n in range(100)]
    client.call("POST", f"{model}/outcomes", {"outcomes": outcomes})
    page.reload()
    expect(page.locator("#canary")).to_contain_text("over the same time, version 2 was right on")
    canary = page.locator("#canary tr", has_text="canary").locator("[data-label=Answers]")
    expect(canary).to_have_text(str(sum(each["version"] == 2 for each in answers)))
    assert list(faults_on(page)) == []
    confirm(page, "End the canary")
    assert client.call("GET", model)["canaries"] == {}

    confirm(page, "Start the canary")
    confirm(page, "Promote version 2", "Won the <replay>")
    expect(page.locator("#aliases a")).to_have_text("version 2")
    expect(page.locator("tr", has_text="Won the <replay>")).to_contain_text("version 2 to prod")
    expect(page.locator("tr", has_text="No complaints")).to_contain_text("changed the share")

    follow(page, "Challenger")
    enter(page, "button", "Make a dataset")
    expect(page.locator("main")).to_contain_text("700 logged rows with an outcome")
    follow(page, "Open the dataset")
    assert "/datasets/" in page.url

    page.goto(f"{model}/versions/1/use")
    enter(page, "button", "Delete this version")
    expect(page.locator("#question")).to_contain_text("cannot show the path or reasons")
    act(page, "Confirm")
    page.goto(f"{model}/log?id=L5")
    expect(page.locator("#entry")).to_contain_text("Version 1 has been deleted")
    page.goto(f"{model}/performance?version=1")
    expect(page.locator("#by-version")).to_contain_text("version 1 deleted")
