import itertools
import random

from playwright.sync_api import expect


def show(page, embedded, name, text, **options):
    dataset = embedded.client.upload(file=(f"{name}.csv", text.encode()))
    page.goto(embedded.client.train(name, dataset, **options))
    nodes = page.locator("#pruned .node")
    expect(nodes.first).to_be_visible()
    return nodes


def test_a_lone_leaf(page, embedded):
    nodes = show(page, embedded, "lone", "x,y\n" + "a,only\nb,only\n" * 5)
    expect(nodes.locator(".title")).to_have_text(["only"])
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_contain_text("The answer is only")


def test_no_boxes_overlap_in_a_wide_split_and_the_keyboard_walks_it(page, embedded):
    rows = "".join(f"region {n % 40},class {n % 40 % 3}\n" for n in range(400))
    nodes = show(page, embedded, "wide", f"region,y\n{rows}")
    expect(nodes).to_have_count(41)
    boxes = [node.bounding_box() for node in nodes.all()[1:]]
    assert all(a["y"] + a["height"] <= b["y"] for a, b in itertools.pairwise(boxes))

    nodes.first.focus()
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#pruned-node h3").first).to_have_text("Node 2: region = region 1")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Space")
    expect(nodes).to_have_count(1)

    page.locator("#pruned input").fill("REGION 39")
    expect(page.locator("#pruned .match .branch")).to_have_text("= region 39")
    frame, match = (page.locator(f"#pruned {s}").bounding_box() for s in ("svg", ".node.match"))
    assert frame["y"] < match["y"] < frame["y"] + frame["height"]


def test_a_large_tree_opens_at_the_top_and_loads_the_rest_on_demand(page, embedded):
    chance = random.Random(0)
    rows = "".join(
        f"{chance.random()},{chance.random()},{chance.choice('ab')}\n" for _ in range(3000)
    )
    options = {"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}}
    nodes = show(page, embedded, "noise", f"u,v,y\n{rows}", **options)
    top = nodes.count()
    assert top < 40
    expect(page.locator("#pruned [role=status]")).to_contain_text(f"{top} of ")
    page.locator("#pruned [aria-expanded=false] .fold").first.click()
    expect(nodes).not_to_have_count(top)
