"""Protecting a column from the train form."""

from tests.browser.test_journey import press, retype, upload
from tests.web.api.test_protected import ASKED, ROWS


def test_the_form_protects_a_column_and_names_the_favourable_class(page, embedded):
    upload(page, "applicants.csv", ROWS.write_csv().encode())
    retype(page.get_by_label("Folds"), "2")
    page.get_by_text("Protected columns").click()
    page.get_by_label("protect race").press("Space")
    page.get_by_label("Favourable answer").select_option("0")
    press(page, "Train")
    page.wait_for_url("/models/applicants/versions/1")
    options = embedded.client.call("GET", "/models/applicants/versions/1")["options"]
    assert {name: options[name] for name in ASKED} == ASKED
