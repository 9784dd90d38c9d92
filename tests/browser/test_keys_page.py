"""Making a key for CI on the Keys page, and what its holder is then shown."""

from playwright.sync_api import expect

from tests.support.machine import wait_until
from tests.web.conftest import PARCELS


def test_a_key_made_for_one_model_shows_that_model_alone(page, sign_in, embedded):
    dataset = embedded.client.upload(file=("parcels.csv", PARCELS.encode()))
    for model in ("keyed", "keyed", "not-keyed"):
        embedded.client.train(model, dataset)
    page.goto("/keys")
    page.locator("[name=name]").press_sequentially("nightly")
    page.locator("[name=may_promote]").select_option("true")
    page.locator("[name=models]").press_sequentially("keyed, keyed-next")
    page.locator("[name=role]").select_option("edit")
    page.locator("[name=expires_at]").press_sequentially("03032999")
    page.locator("[name=models]").press("Enter")
    page.get_by_role("button", name="Confirm").click()  # keyed-next does not exist yet
    expect(page.locator("#secret")).to_contain_text("gw_")
    secret = page.locator("#secret").inner_text()
    page.get_by_role("link", name="Done").click()
    row = page.get_by_role("row").filter(has_text="nightly")
    expect(row).to_contain_text("keyed, keyed-next")
    expect(row).to_contain_text("may promote")
    expect(row).to_contain_text("until 2999-03-03 00:00 UTC")
    expect(row).to_contain_text("no use recorded")

    holder = sign_in(embedded, secret)
    expect(holder.get_by_role("rowheader")).to_have_text(["keyed"])
    holder.goto("/models/keyed/versions/2")
    holder.get_by_role("button", name="Promote").first.click()
    holder.get_by_role("button", name="Confirm").click()
    expect(holder.locator("main .tag.good").first).to_have_text("production")
    assert embedded.client.call("GET", "/models/keyed")["aliases"]["production"] == 2
    wait_until(lambda: page.reload() and "no use" not in row.inner_text(), "the key's last use")
