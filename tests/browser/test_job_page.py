"""A page that watches a job never takes a person off the way to another."""

import pytest
from playwright.sync_api import expect

from tests.web.conftest import PARCELS

STILL_RUNNING = '<main id="main"><progress data-job="{id}" data-state="running"></progress>'
# Says when the page has had the last answer that it acts on, and has had its turn to act.
TELL_WHEN_REFRESHED = """const realFetch = fetch;
window.fetch = (url, options) => realFetch(url, options).finally(() =>
    url === location.href && setTimeout(() => realFetch("/refreshed")));"""


@pytest.fixture(scope="module")
def job(embedded):
    client = embedded.client
    dataset = client.upload(file=("parcels.csv", PARCELS.encode()))
    return client.wait(client.call("POST", "/models/watched/train", {"dataset": dataset["id"]}))


def hold(page, pattern):
    """The requests that match, which wait until the test lets them go on."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def first_of(page, held):
    while not held:
        page.wait_for_timeout(20)
    return held[0]


def open_while_running(page, job, query=""):
    """Opens the job's page as if it were running, and gives its request for the job's state."""
    path = f"/jobs/{job['id']}"
    html = page.request.get(path).text().replace('<main id="main">', STILL_RUNNING.format(**job))
    page.route(path + query, lambda route: route.fulfill(body=html, content_type="text/html"))
    polls = hold(page, f"/api/v1{path}")
    page.goto(path + query)
    poll = first_of(page, polls)
    page.route(path + query, lambda route: route.continue_())
    return poll


def test_the_end_of_a_job_is_shown_in_place_and_the_keyboard_stays(page, job):
    poll = open_while_running(page, job)
    link = page.get_by_role("link", name="Open version 1")
    link.focus()
    page.evaluate("window.isSamePage = true")
    poll.continue_()
    expect(page.locator("progress")).to_have_count(0)
    expect(link).to_be_focused()
    assert page.evaluate("window.isSamePage")


def test_the_new_version_does_not_open_over_a_page_that_is_on_its_way(page, job):
    page.add_init_script(TELL_WHEN_REFRESHED)
    poll = open_while_running(page, job, "?open")
    slow, refreshed = hold(page, "/history"), hold(page, "/refreshed")
    page.evaluate("performance.now = () => 1")  # however slow the machine, the page keeps waiting
    page.get_by_role("link", name="History").click(no_wait_after=True)
    first_of(page, slow)
    poll.continue_()
    first_of(page, refreshed)
    with page.expect_navigation():
        slow[0].continue_()
    expect(page).to_have_url("/history")
