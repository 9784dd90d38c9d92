import itertools
import random
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from graftwood.cli.work.demo_table import demo_csv
from graftwood.trees.exports.pictures import COLOURS

OUT_OF_FRAME = """nodes => nodes.filter(node => {
    const a = node.getBoundingClientRect(), b = node.ownerSVGElement.getBoundingClientRect();
    return a.left < b.left || a.right > b.right || a.top < b.top || a.bottom > b.bottom;
}).length"""
OVERLAPS = """nodes => nodes.map(node => node.getBoundingClientRect()).filter((a, at, all) =>
    all.slice(0, at).some(b =>
        a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length"""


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
    boxes = nodes.evaluate_all("all => all.slice(1).map(n => n.getBoundingClientRect().toJSON())")
    assert all(a["y"] + a["height"] <= b["y"] for a, b in itertools.pairwise(boxes))

    nodes.first.focus()
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#pruned-node h3").first).to_have_text("Node 2: region = region 1")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Space")
    expect(nodes).to_have_count(1)

    page.get_by_role("button", name="Open all").press("Enter")
    expect(nodes).to_have_count(41)
    page.locator("#pruned input").click()
    page.keyboard.type("REGION 3")  # Enter would go to the first match or, if late, to the second
    expect(page.locator("#pruned [role=status]")).to_contain_text("1 of 11")
    current = page.locator("#pruned .node[tabindex='0']")
    expect(current.locator(".branch")).to_have_text("region = region 3")
    assert current.bounding_box()["width"] > 150  # life size
    page.keyboard.press("Enter")
    expect(page.locator("#pruned [role=status]")).to_contain_text("2 of 11")
    page.keyboard.type("9")
    expect(page.locator("#pruned [role=status]")).to_contain_text("1 of 1")
    expect(page.locator("#pruned .match .branch")).to_have_text("region = region 39")
    frame, match = (page.locator(f"#pruned {s}").bounding_box() for s in ("svg", ".node.match"))
    assert frame["y"] < match["y"] < frame["y"] + frame["height"]
    for _ in range(5):
        page.keyboard.press("Tab")
    expect(page.locator("#pruned .node.match")).to_be_focused()


@pytest.mark.parametrize("width", [1280, 390])
def test_long_labels_are_whole_and_clear_of_each_other(page, embedded, width):
    page.set_viewport_size({"width": width, "height": 800})
    text = (Path(__file__).parents[1] / "faults/long-labels.csv").read_text()
    nodes = show(page, embedded, f"long-{width}", text)
    page.get_by_role("button", name="Open all").click()
    expect(page.locator("#pruned [aria-expanded=false]")).to_have_count(0)
    question = "How satisfied are you with the delivery of our service?"
    assert question in nodes.locator(".title").all_text_contents()
    assert (
        f"{question} = Neither satisfied nor dissatisfied"
        in nodes.locator(".branch").all_text_contents()
    )
    assert nodes.locator(".number").all_text_contents() == [
        f"node {n}" for n in range(nodes.count())
    ]
    assert nodes.evaluate_all(OVERLAPS) == 0
    frame = page.locator("#pruned svg").bounding_box()
    assert frame["x"] + frame["width"] <= width


def test_a_cutoff_rates_and_the_whole_path_with_its_gap_are_shown(page, embedded):
    page.set_viewport_size({"width": 390, "height": 800})
    rows = "0,0,no\n0,1,no\n1,0,no\n" * 30 + "1,1,yes\n" * 24 + "1,1,no\n" * 6
    decision = {"class": "yes", "cutoff": 0.3}
    nodes = show(page, embedded, "cutoff", f"a,b,y\n{rows}", decision=decision)
    expect(page.locator("#pruned .decision")).to_contain_text("yes when its share is 30% or more")
    page.locator("#try [data-key=a]").press_sequentially("1")
    page.keyboard.press("Enter")
    expect(page.locator("#pruned .gap .mark")).to_have_text("no value: shared out")
    expect(page.locator("#pruned .gap .title")).to_have_text("b")
    expect(nodes.last.locator(".branch")).to_have_text(re.compile("^[ab] = 1$"))
    expect(nodes.last.locator(".cases")).to_have_text("80.0% of 30 cases")
    assert page.locator("#pruned .node.lit").evaluate_all(OUT_OF_FRAME) == 0


def test_many_classes_have_the_colours_of_the_exports_in_a_viewer_made_hidden(page, embedded):
    rows = "".join(f"v{n % 24},class {n % 24}\n" for n in range(240))
    show(page, embedded, "many", f"x,y\n{rows}")
    colours = page.locator("#pruned .swatch").evaluate_all(
        "all => all.map(each => getComputedStyle(each).backgroundColor)"
    )
    assert colours == ["rgb({}, {}, {})".format(*bytes.fromhex(each[1:])) for each in COLOURS]
    assert len(set(colours)) == 24

    page.evaluate("""async () => {
        const script = document.querySelector("script[src*='version.js']");
        const { Viewer } = await import(new URL("../viewer/viewer.js", script.src));
        const first = document.getElementById("pruned"), copy = first.cloneNode(true);
        first.replaceWith(Object.assign(copy, { hidden: true }));
        await new Viewer(copy).start();
        copy.hidden = false;
    }""")
    root = page.locator("#pruned .node").first
    page.locator("#pruned svg").scroll_into_view_if_needed()
    expect(root).to_be_in_viewport(ratio=1)
    assert root.bounding_box()["width"] > 100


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


def test_a_match_and_its_count_are_in_view_on_a_laptop(page, embedded):
    client = embedded.client
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(client.train("searched", client.upload(file=("searched.csv", demo_csv()))))
    label = page.locator("#pruned .branch").last.text_content()
    page.get_by_role("searchbox").press_sequentially(label)
    expect(page.locator("#pruned [role=status]")).to_contain_text("1 of ")
    expect(page.locator("#pruned [role=status]")).to_be_in_viewport()
    expect(page.locator("#pruned .node.match[tabindex='0']")).to_be_in_viewport(ratio=0.9)
