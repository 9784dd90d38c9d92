"""Declaring an order on a dataset's page, and seeing a repeated identifier there."""

from playwright.sync_api import expect

from tests.browser.test_journey import press, upload

RISKS = ["calm", "guarded", "tense", "alarming", "dire", "lost"]
LOANS = "customer_id,risk,bad\n" + "".join(
    f"C{n % 30:04},{RISKS[n % 6]},{'yes' if n % 6 > 2 else 'no'}\n" for n in range(120)
)


def test_an_order_is_asked_for_typed_and_trained_on(page, console):
    upload(page, "risks.csv", LOANS.encode())
    expect(page.get_by_role("row", name="A repeated identifier")).to_contain_text("customer_id")
    order = page.get_by_label("Order of risk")
    expect(order).to_be_hidden()
    page.get_by_label("Type of risk").press("o")
    press(page, "Apply changes")
    expect(page.locator("#reading .error")).to_contain_text("nothing says in which order")
    assert "422" in console.pop()

    order.press_sequentially("\n".join(RISKS))
    press(page, "Apply changes")
    expect(page.locator(".heading")).to_contain_text("risk is ordered")
    expect(page.get_by_label("Type of risk")).to_have_value("ordered")
    expect(order).to_have_value("\n".join(RISKS))
    press(page, "Train")
    page.wait_for_url("/models/risks/versions/1*")
    expect(page.locator("#pruned")).to_contain_text("calm to tense")
