"""A confirmed action does what its question said, or is refused."""

import pytest
from playwright.sync_api import expect

from tests.browser.test_journey import press
from tests.web.conftest import PARCELS

CANARY = {"version": 3, "share": 0.1}


@pytest.fixture(scope="module")
def model(embedded):
    dataset = embedded.client.upload(file=("stale.csv", PARCELS.encode()))
    for _ in range(3):
        embedded.client.train("stale", dataset)
    return "/models/stale"


@pytest.fixture
def move(embedded, model):
    def move(**body):
        embedded.client.call("PUT", f"{model}/aliases/production", body)

    move(version=1)
    move(version=2)
    return move


@pytest.fixture
def refused(page, embedded, model, console):
    """Confirms an action, which must change nothing and offer the page as it is now."""

    def confirm(button):
        before = embedded.client.call("GET", model)
        press(page, button)
        press(page, "Confirm")
        expect(page.get_by_role("alert")).to_contain_text("now")
        assert embedded.client.call("GET", model) == before
        console[:] = [line for line in console if "409" not in line]
        with page.expect_navigation():
            press(page, "Show it as it is now")

    return confirm


def test_a_canary_that_was_ended_is_not_started_again(page, model, move, refused):
    move(canary=CANARY)
    page.goto(f"{model}/challenger")
    move(canary=None)
    refused("Change the share")
    expect(page.get_by_role("button", name="Start the canary")).to_be_visible()


def test_a_rollback_goes_to_the_version_that_it_named(page, model, move, refused):
    page.goto(model)
    move(canary=CANARY)
    refused("Roll back to version 1")
    move(canary=None)
    page.reload()
    move(version=3)
    move(version=2)
    refused("Roll back to version 1")
    expect(page.get_by_role("button", name="Roll back to version 3")).to_be_visible()


def test_a_promotion_ends_no_canary_that_it_did_not_mention(page, model, move, refused):
    page.goto(f"{model}/versions/1")
    move(canary=CANARY)
    refused("Promote version 1")


def test_a_deletion_whose_warning_would_now_differ_is_refused(page, model, move, refused):
    page.goto(f"{model}/versions/3")
    move(version=3)
    move(version=2)
    refused("Delete this version")
    press(page, "Delete this version")
    expect(page.get_by_role("dialog")).to_contain_text("Rolling production back needs version 3")


def test_an_old_page_cannot_shorten_the_log(page, embedded, model):
    page.goto(f"{model}/log")
    embedded.client.call("PUT", f"{model}/log", {"id_column": "id", "days": 400})
    page.get_by_label("Id column").press_sequentially("id\n")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    assert embedded.client.call("GET", f"{model}/log")["days"] == 400


def test_retraining_is_of_the_version_that_the_page_named(page, embedded, model, move):
    page.goto(f"{model}/challenger")
    move(version=3)
    press(page, "Retrain")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    jobs = embedded.client.call("GET", "/jobs?model=stale")["items"]
    assert {job["kind"] for job in jobs} == {"train"}
