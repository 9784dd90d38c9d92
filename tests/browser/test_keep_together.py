"""Keeping a customer's rows together, and setting the latest rows aside, from the train form."""

from playwright.sync_api import expect

from tests.browser.test_journey import press, retype, upload
from tests.web.api.test_keep_together import ROWS


def test_the_form_keeps_rows_together_and_holds_out_the_latest(page, embedded):
    upload(page, "visits.csv", ROWS.write_csv().encode())
    retype(page.get_by_label("Folds"), "2")
    page.get_by_label("Keep rows together by").select_option("who")
    page.get_by_label("Set rows aside for a test").select_option("the latest by a column")
    page.get_by_label("By the column").select_option("month")
    press(page, "Train")
    page.wait_for_url("/models/visits/versions/1")
    expect(page.locator(".heading")).to_contain_text("rows kept together by who")
    expect(page.locator(".tiles")).to_contain_text("the latest 20% of the rows by month")
    options = embedded.client.call("GET", "/models/visits/versions/1")["options"]
    assert options["holdout"] == {"column": "month", "last": 0.2}
    page.get_by_role("link", name="Printable report").click()
    expect(page.locator("#data")).to_contain_text("Rows with the same who stay on one side")
