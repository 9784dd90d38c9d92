"""The train form asks what a numeric target is."""

from playwright.sync_api import expect

from tests.browser.test_journey import press, retype, upload
from tests.web.api.test_tasks import ROWS


def test_the_form_trains_an_amount_and_a_count_over_time(page, embedded):
    upload(page, "policies.csv", ROWS.write_csv().encode())
    expect(page.get_by_label("An amount")).to_be_checked()
    expect(page.get_by_label("The classic tree")).to_be_hidden()
    form = page.url
    retype(page.get_by_label("Folds"), "2")
    press(page, "Train")
    page.wait_for_url("/models/policies/versions/1")
    options = embedded.client.call("GET", "/models/policies/versions/1")["options"]
    assert (options["target"], options["task"]) == ("price", "regression")

    page.goto(form)
    page.locator("[name=target]").select_option("claims")
    expect(page.get_by_label("One of a few outcomes")).to_be_checked()
    page.get_by_label("A count over time").click()
    page.locator("[name=exposure]").select_option("years")
    retype(page.get_by_label("Model name"), "frequency")
    retype(page.get_by_label("Folds"), "")
    press(page, "Train")
    page.wait_for_url("/models/frequency/versions/1")
    options = embedded.client.call("GET", "/models/frequency/versions/1")["options"]
    assert (options["task"], options["exposure"]) == ("poisson", "years")
