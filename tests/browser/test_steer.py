"""Changing a tree by hand on the Steer tab."""

from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from graftwood.trees.document.format import to_document
from tests.browser.test_every_page import enter, faults_on, tab_to
from tests.browser.test_journey import ATTACK, open_tab, press, retype, upload
from tests.trees.inspection.test_missing_child import tree_with

# Each colour has its own share of "yes", and so has each year.
COLOURS = "colour,day,y\n" + "".join(
    f"{colour},{2020 + n % 4}-03-{1 + n % 27:02},{'yes' if n % 4 < share else 'no'}\n"
    for share, colour in enumerate(("red", "green", "blue", ATTACK))
    for n in range(40)
)


def settled(page):
    expect(page.locator("#steer")).not_to_have_attribute("aria-busy", "true")


def expect_edits(page, count):
    expect(page.locator("#edits li")).to_have_count(count)
    settled(page)


def open_steer(page):
    open_tab(page, "Steer")
    expect(page.locator("#steered-node h3")).to_contain_text("Node 0")
    settled(page)


def choose_feature(page, name):
    enter(page, "button", name)
    expect(page.locator("#steered-node h4").first).to_have_text(f"The classes along {name}")
    settled(page)


def submit(page, label, text):
    retype(page.get_by_label(label), text)
    page.keyboard.press("Enter")


def save(page, reason):
    retype(page.get_by_label("Reason"), reason)
    enter(page, "button", "Save as a new version")


def test_from_upload_to_report(page, embedded, console):
    upload(page, "steered.csv", demo_csv())
    retype(page.get_by_label("Folds"), "")
    page.get_by_label("Set rows aside for a test").select_option("some at random")
    press(page, "Train")
    page.wait_for_url("/models/steered/versions/1")
    open_steer(page)
    expect(page.locator("#effect")).to_contain_text("Test error")

    choose_feature(page, "income")
    expect(page.locator(".bands tbody tr").last).to_contain_text("missing")
    submit(page, "Threshold", "40000")
    expect_edits(page, 1)
    expect(page.locator("#steered .node")).to_have_count(3)
    expect(page.locator("#effect tr", has_text="Leaves").locator("td").last).to_have_text("2")

    submit(page, "Threshold", "99999999")  # it would leave a branch empty
    expect(page.locator("#steered-node .error")).to_contain_text("No training row would reach")
    assert "422" in console.pop()
    expect(page.get_by_label("Threshold")).to_have_value("99999999")
    submit(page, "Threshold", "45000")
    expect_edits(page, 2)

    tab_to(page, page.locator("#steered .node").first)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#steered-node h3")).to_contain_text("Node 1: income ≤ 45000")
    submit(page, "Segment name", ATTACK)
    expect_edits(page, 3)
    submit(page, "Most leaves below", "3")
    expect_edits(page, 4)
    page.reload()
    expect_edits(page, 4)
    assert list(faults_on(page)) == []
    enter(page, "button", "Undo")
    expect_edits(page, 3)
    expect(page.locator("#steered .node")).to_have_count(3)

    save(page, "Policy asks for income first")
    page.wait_for_url("/models/steered/versions/2")
    expect(page.locator(".heading")).to_contain_text("edited from version 1")
    expect(page.locator("main > .note")).to_have_text("Policy asks for income first")
    expect(page.locator("#made li")).to_contain_text(["income at 40000", "45000", ATTACK])
    expect(page.locator("#pruned .node").first).to_contain_text("hand-made")
    expect(page.locator("#pruned .segment")).to_have_text(ATTACK)
    open_tab(page, "Rules")
    expect(page.locator("#rules")).to_contain_text(ATTACK)
    enter(page, "link", "Printable report")
    page.wait_for_url("**/print")
    for text in ("Policy asks for income first", "Split node 0 on income at 40000", ATTACK):
        expect(page.locator("body")).to_contain_text(text)

    page.goto("/models/steered/diff")
    expect(page.locator("#verdict")).to_contain_text("rows of steered.csv in the holdout")
    page.goto("/history")
    expect(page.locator("main")).to_contain_text("edited steered version 1 into version 2")
    page.goto("/models/steered/versions/1/steer")
    expect(page.locator("#effect")).to_contain_text("None yet")


def test_every_other_edit_and_the_decision(page, embedded):
    client = embedded.client
    page.goto(client.train("coloured", client.upload(file=("c.csv", COLOURS.encode())), folds=2))
    open_steer(page)
    choose_feature(page, "colour")
    for place, field in enumerate(page.locator(".bands input").all(), 1):
        retype(field, str(place))
    press(page, "Split afresh")
    expect_edits(page, 1)
    page.get_by_text("Merge branches").click()
    for box in page.get_by_role("checkbox").all()[:2]:
        box.press("Space")
    press(page, "Merge")
    expect_edits(page, 2)
    expect(page.locator("#steered .node")).to_have_count(4)
    retype(page.locator(".bands input").nth(1), "2")
    page.keyboard.press("Enter")
    expect_edits(page, 3)

    choose_feature(page, "day")
    retype(page.get_by_label("Threshold"), "2021-12-31")
    press(page, "Split afresh")
    expect_edits(page, 4)
    expect(page.locator("#steered .branch").first).to_have_text("day ≤ 2021-12-31")
    press(page, "Graft")
    expect_edits(page, 5)
    press(page, "Split here")
    expect_edits(page, 6)
    press(page, "Prune to a leaf")
    expect_edits(page, 7)
    page.locator("#steered-node").get_by_role("combobox").select_option("yes")
    press(page, "Set the class")
    expect_edits(page, 8)
    expect(page.locator("#steered .title")).to_have_text("yes")
    expect(page.locator("#steered-node .legend")).to_contain_text("yes: 60")
    expect(page.locator("#effect .notice")).to_contain_text("with balanced class weights")

    press(page, "Discard all")
    press(page, "Confirm")
    expect_edits(page, 0)
    page.get_by_text("Change the decision").click()
    page.get_by_label("Answer the class").select_option("yes")
    submit(page, "When its probability reaches", "0.2")
    expect_edits(page, 1)
    save(page, "Misses cost more")
    page.wait_for_url("/models/coloured/versions/2")
    options = client.call("GET", "/models/coloured/versions/2")["options"]
    assert options["decision"] == {"class": "yes", "cutoff": 0.2}


def test_an_imported_version_is_refitted_before_it_is_edited(page, embedded):
    client = embedded.client
    source = client.train("source", client.upload(file=("old.csv", demo_csv())), folds=2)
    later = client.upload(file=("later.csv", demo_csv() + demo_csv(1).partition(b"\n")[2]))
    client.call("POST", "/models/brought/versions", client.call("GET", f"{source}/tree"))
    page.goto("/models/brought/versions/1/steer")
    expect(page.locator("#steered")).to_be_hidden()
    page.get_by_label("Rows to refit on").select_option(later["id"])
    press(page, "Refit")
    expect_edits(page, 1)
    expect(page.locator("#effect tr", has_text="Training cases")).to_contain_text("1,200")
    expect(page.locator("#steered-node h3")).to_contain_text("Node 0")
    save(page, "True counts")
    page.wait_for_url("/models/brought/versions/2")
    expect(page.locator(".heading")).to_contain_text("counted on later.csv")


def test_a_rule_and_a_path_read_as_the_picture_does(page, embedded):
    tree = tree_with(["y"], missing_child=1)
    embedded.client.call("POST", "/models/worded/versions", to_document(tree))
    page.goto("/models/worded/versions/1/rules")
    expect(page.locator("#rules")).to_contain_text("(x > 3 or missing) and y = 0")
    open_tab(page, "Tree")
    page.locator("[data-key=y]").press_sequentially("1\n")
    expect(page.locator("#answer")).to_contain_text("x is missing, which goes with x > 3 → y = 1")


def coloured(page, embedded, model):
    client = embedded.client
    version = client.train(model, client.upload(file=("c.csv", COLOURS.encode())))
    page.goto(version)
    open_steer(page)
    return version


def test_an_edit_after_a_lost_answer_is_saved_too(page, embedded, console):
    coloured(page, embedded, "unsaved")
    submit(page, "Segment name", "First")
    expect_edits(page, 1)
    page.route("**/api/v1/jobs/*", lambda route: route.abort())
    retype(page.get_by_label("Reason"), "One edit")
    for _ in range(2):  # the same steps are one job, however often they are sent
        press(page, "Save as a new version")
        expect(page.locator("#save .error")).to_contain_text("cannot be reached")
        settled(page)
    page.unroute("**/api/v1/jobs/*")
    console.clear()
    [job] = embedded.client.call("GET", "/jobs?model=unsaved")["items"][:-1]
    embedded.client.wait(job)
    press(page, "Prune to a leaf")
    expect_edits(page, 2)
    save(page, "Two edits")
    page.wait_for_url("/models/unsaved/versions/3")
    expect(page.locator("#made li")).to_contain_text(["First", "a leaf"])


def test_two_tabs_share_the_pending_edits(page, embedded):
    version = coloured(page, embedded, "two-tabs")
    other = page.context.new_page()
    other.goto(f"{version}/steer")
    expect(other.locator("#steered-node h3")).to_contain_text("Node 0")
    submit(page, "Segment name", "First")
    expect_edits(other, 1)
    press(other, "Prune to a leaf")
    expect_edits(page, 2)
    page.reload()
    expect(page.locator("#edits li")).to_contain_text(["First", "a leaf"])


def test_a_link_finds_its_node_among_pending_edits_and_a_merge_names_its_values(page, embedded):
    coloured(page, embedded, "linked")
    choose_feature(page, "colour")
    press(page, "Split afresh")
    expect_edits(page, 1)
    save(page, "By colour")
    page.wait_for_url(version := "/models/linked/versions/2")
    open_steer(page)
    page.get_by_text("Merge branches").click()
    press(page, "Merge")
    expect(page.locator("#steered-node .error")).to_have_text(
        "Tick at least two branches to merge."
    )
    for value in ("blue", "green"):
        page.get_by_role("checkbox", name=f"colour = {value}").press("Space")
    press(page, "Merge")
    expect_edits(page, 1)
    expect(page.locator("#edits")).to_contain_text("of colour for “blue”, “green” at node 0")
    expect(page.locator(".candidates")).to_contain_text("The node's own test is")
    page.goto(f"{version}/steer?node=4")
    expect(page.locator("#steered-node h3")).to_contain_text("Node 3: colour = red")
    page.goto(f"{version}/steer?node=3")
    expect(page.locator("#effect")).to_contain_text("removed node 3")
    expect(page.locator("#steered-node h3")).to_contain_text("Node 0")
