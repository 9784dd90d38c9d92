"""The live pages of a model that has run for weeks, and the words that they conclude with."""

import time

import pytest
from jinja2 import Environment, PackageLoader
from playwright.sync_api import expect

from graftwood.log.store.entries import NewEntry, add_entries
from graftwood.log.store.shipping import Loss, record_gap
from graftwood.registry.sql.database import Database
from graftwood.web.dashboard.wording import FILTERS
from tests.browser.test_every_page import faults_on
from tests.support.client import Client

MODEL, WEEK = "/models/veteran", 7 * 86_400
PARCELS = "weather,status\n" + "clear,on time\nstorm,late\n" * 40


@pytest.fixture(scope="module")
def veteran(embedded):
    """Three weeks of 40 answers. In the last, no parcel was late in a storm."""
    client = embedded.client
    parcels = client.upload(file=("veteran.csv", PARCELS.encode()))
    client.train("veteran", parcels, folds=2)
    client.train("veteran", parcels, folds=2)
    answers = client.predict("veteran", [{"weather": "clear"}, {"weather": "storm"}])
    client.call("PUT", f"{MODEL}/log", {"id_column": "parcel"})
    entries, outcomes = [], []
    for number in range(120):
        weeks_ago, answer = 2 - number // 40, answers[number % 2]
        row = b'{"weather": "storm"}' if number % 2 else b'{"weather": "clear"}'
        label = list(answer["probabilities"]).index(answer["class"])
        given = label, list(answer["probabilities"].values()), answer["node"], None
        entries.append(NewEntry(str(number), time.time() - weeks_ago * WEEK, 1, None, row, *given))
        outcomes.append({"id": number, "class": answer["class"] if weeks_ago else "on time"})
    database = Database(f"sqlite:///{embedded.folder}/home/graftwood.db")
    with database.transaction() as session:
        add_entries(session, "veteran", entries)
        record_gap(session, ["veteran"], Loss("damaged", time.time() - 60, time.time(), 7))
    database.close()
    client.call("POST", f"{MODEL}/outcomes", {"outcomes": outcomes})


def test_a_fall_in_accuracy_is_traced_to_its_week_and_its_leaf(page, veteran):
    page.goto(f"{MODEL}/performance")
    expect(page.locator("#verdict h2")).to_contain_text("right on 83.3% of 120 answers")
    expect(page.locator("#verdict")).to_contain_text("clearly worse than the 100.0%")
    dots = page.locator("#over-time .plot").first.locator("circle title")
    expect(dots).to_contain_text(["100.0% on 40", "100.0% on 40", "50.0% on 40"])
    expect(page.locator("#leaves h2")).to_contain_text("1 of 2 leaves")
    worst = page.locator("#leaves tbody tr").first
    expect(worst).to_contain_text("fell short weather = storm")
    expect(worst.locator("[data-label='Really right']")).to_have_text("66.7%")
    assert list(faults_on(page)) == []

    page.get_by_label("Since").fill(time.strftime("%Y-%m-%d", time.gmtime(time.time() - WEEK / 2)))
    page.get_by_role("button", name="Show").press("Enter")
    expect(page.locator("#verdict h2")).to_contain_text("right on 50.0% of 40 answers")
    page.get_by_role("link", name="1 gap").press("Enter")
    expect(page.locator("#gaps [data-label='Entries lost']")).to_have_text("7")


@pytest.mark.parametrize("may_promote", [False, True])
def test_a_key_is_offered_only_what_it_may_do(embedded, veteran, may_promote):
    asked = {"name": "analyst", "role": "edit", "models": ["veteran"], "may_promote": may_promote}
    with Client(embedded.url, embedded.client.call("POST", "/keys", asked)["key"]) as analyst:
        challenger, log, entry = (
            analyst.get(f"{embedded.url}{MODEL}/{path}").raise_for_status().text
            for path in ("challenger", "log", "log?id=1")
        )
    assert ("Start the canary" in challenger) == ("Promote version 2" in challenger) == may_promote
    assert "Correct it" in entry
    assert "Erase" not in entry
    assert "Turn the log off" not in log


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("performance?since=soon", 422, "since"),
        ("performance?period=year", 422, "period"),
        ("performance?since=9999-12-31", 200, "No answer was logged since 9999-12-31"),
        ("performance?version=2&period=month", 200, "No answer was logged for version 2"),
        ("performance?period=day", 200, "Day of the answer"),
        ("challenger?version=9", 404, "version 9"),
        ("challenger?version=1", 200, "Version 1 is in production"),
        ("log?id=%00", 422, "id"),
        ("log?cursor=nowhere", 422, "cursor"),
    ],
)
def test_an_odd_address_is_answered_plainly(embedded, veteran, path, status, words):
    response = embedded.client.get(f"{embedded.url}{MODEL}/{path}")
    assert (response.status_code, words in response.text) == (status, True)


@pytest.fixture(scope="module")
def replay_macros():
    templates = Environment(loader=PackageLoader("graftwood.web.dashboard"), autoescape=True)
    templates.filters.update(FILTERS)
    return templates.get_template("live/replay.html").module


def pair(better, could_be_chance=False):
    return {"better": better, "could_be_chance": could_be_chance}


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ({"changed": 0}, "agrees with the logged answers on all 50 rows"),
        ({"paired": None}, "no outcome says yet"),
        ({"paired": pair(None, True)}, "exactly as often"),
        ({"paired": pair("from", True)}, "behind the logged answers, but that could be chance"),
        ({"against": 1}, "would have done better than version 1"),
        ({"against": 2, "changed": 0}, "compared with itself"),
        ({"paired": None, "outcomes_left_out": 9}, "cannot compare"),
        ({"against": 1, "against_held_out": False, "paired": pair("from")}, "does not show"),
        ({"paired": pair("from")}, "would have done worse"),
        ({"held_out": None}, "it may have learned from these rows"),
        ({"held_out": False}, "does not show it to be better"),
        ({"held_out": False, "paired_unseen": pair("from")}, "would have done worse"),
        ({"held_out": False, "paired_unseen": pair("to")}, "would have done better"),
    ],
)
def test_a_replay_claims_no_more_than_it_found(replay_macros, found, words):
    won = {"version": 2, "rows": 50, "changed": 20, "paired": pair("to"), "held_out": True}
    assert words in replay_macros.verdict(won | found)
