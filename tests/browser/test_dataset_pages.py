"""Reading a file another way, training on it, and deleting it, without losing work."""

from playwright.sync_api import expect

from tests.browser.test_journey import press, ready, retype, upload

LOANS = b"bad,zip,grade,debt\n" + b"".join(
    b"%d,%d,%s,%d\n" % (n % 2, 10 + n % 3, (b"a", b"b", b"x")[n % 3], -9 if n < 2 else n * n)
    for n in range(40)
)


def add_token(page, token):
    ready(page.get_by_text("Reading options")).click()
    page.get_by_label("Missing values").last.press_sequentially(token)


def fits(page):
    page.wait_for_load_state()
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_nothing_typed_is_lost_and_train_reads_again_first(page, embedded, console):
    page.set_viewport_size({"width": 390, "height": 800})
    upload(page, "kept.csv", LOANS)
    target = page.locator("#train [name=target]")
    expect(target).to_have_value("bad")  # the last column is a measurement
    target.press("ArrowDown")
    retype(page.get_by_label("Folds"), "2")
    page.get_by_text("Columns to leave out").click()
    page.get_by_role("checkbox", name="grade").click()
    add_token(page, "-9")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("kept.csv (2)")
    expect(page.locator(".heading")).to_contain_text("from kept.csv: “-9” is missing")
    add_token(page, "x")
    press(page, "Apply changes")
    expect(page.locator("h1")).to_have_text("kept.csv (3)")
    expect(page.locator("#tokens label")).to_have_text(["-9", "x"])
    expect(target).to_have_value("zip")
    expect(page.get_by_role("checkbox", name="grade")).to_be_checked()
    assert fits(page)

    page.get_by_role("checkbox", name="-9").click()
    page.get_by_label("Type of bad").press("c")
    retype(page.get_by_label("Model name"), "Not A Name")
    press(page, "Train")
    expect(page.locator("#train .error")).to_be_visible()
    retype(page.get_by_label("Model name"), "kept")
    page.get_by_role("button", name="Train", exact=True).dblclick()
    page.wait_for_url("/models/kept/versions/1*")
    [job] = embedded.client.call("GET", "/jobs?model=kept")["items"]
    asked = job["request"]
    assert (asked["target"], asked["ignore"], asked["folds"]) == ("zip", ["grade"], 2)
    dataset = embedded.client.call("GET", f"/datasets/{asked['dataset']}")
    assert dataset["name"] == "kept.csv (4)"  # the refusal did not cost a second reading
    assert dataset["origin"]["changes"] == ["“-9” is no longer missing", "bad is categorical"]

    for path in ("/datasets", f"/jobs/{job['id']}", "/jobs"):
        page.goto(path)
        assert fits(page)
    page.get_by_role("link", name="kept.csv (4)").click()
    page.get_by_text("Change its name").click()
    retype(page.get_by_label("Dataset name"), "<b>Loans</b>")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("<b>Loans</b>")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Grown on it: kept version 1.")
    press(page, "Confirm")
    page.wait_for_url("/datasets")
    page.goto(f"/jobs/{job['id']}")
    expect(page.locator("main")).to_contain_text("Data: a deleted dataset")


def test_an_upload_takes_types_and_an_unused_dataset_is_deleted_without_force(page):
    page.goto("/datasets")
    content = b"lap,code,won\n1:10,1,y\n2:20,2,n\n"
    page.locator(".drop input").set_input_files(
        {"name": "laps.csv", "mimeType": "text/csv", "buffer": content}
    )
    page.get_by_text("Reading options").click()
    page.get_by_label("Unreadable cells").press("ArrowDown")
    page.get_by_placeholder("A column's name").press_sequentially("lap")
    page.keyboard.press("Tab")
    page.keyboard.type("du")
    page.keyboard.press("Tab")
    page.keyboard.type("code")
    press(page, "Upload")
    expect(page.get_by_label("Type of lap")).to_have_value("duration")
    expect(page.get_by_label("Type of code")).to_have_value("categorical")
    expect(page.get_by_label("Unreadable cells")).to_have_value("missing")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Nothing depends on it.")
    with page.expect_request(lambda request: request.method == "DELETE") as sent:
        press(page, "Confirm")
    assert "force" not in sent.value.url
    page.wait_for_url("/datasets")
