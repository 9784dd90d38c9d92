"""The report as Chromium prints it, measured with poppler; and a bundle's way back in."""

import random
import subprocess
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.support.machine import program

MARGIN_POINTS = 38  # 14 mm, less what a letter may overhang
ODD = "<img src=x onerror=alert(1)>"


def table(classes, rows):
    """A class that follows `x` and `y`, with enough noise for a large tree."""
    chance, lines = random.Random(0), ["x,y,z,region,outcome"]
    for _ in range(rows):
        x, y, z = (chance.randrange(1000) for _ in range(3))
        label = int(min(max((x + y) / 2 + chance.gauss(0, 80), 0), 999) * classes / 1000)
        region = chance.choice(["north", "south", ODD])
        lines.append(f"{x},{y},{z},{region},a-rather-long-name-of-class-{label:02}")
    return "\n".join(lines).encode()


def printed(page, path):
    """The words on each sheet, once it is known that all are on A4, in the margins and legible."""
    page.pdf(path=path, prefer_css_page_size=True)
    boxes = subprocess.check_output([program("pdftotext"), "-bbox", path, "-"])
    sheets = ElementTree.fromstring(boxes).findall(".//{*}page")
    for sheet in sheets:
        width, height = float(sheet.get("width")), float(sheet.get("height"))
        assert (width, height) == pytest.approx((595, 842), abs=1)
        assert min(float(word.get("xMin")) for word in sheet) >= MARGIN_POINTS
        assert max(float(word.get("xMax")) for word in sheet) <= width - MARGIN_POINTS
    command = [program("pdftohtml"), "-xml", "-stdout", "-i", "-zoom", "3", path]
    fonts = ElementTree.fromstring(subprocess.check_output(command)).iter("fontspec")
    assert min(float(font.get("size")) for font in fonts) > 8 * 3
    return [[word.text for word in sheet] for sheet in sheets]


@pytest.mark.parametrize("classes", [2, 19])
def test_twelve_leaves_take_at_most_six_pages(page, embedded, tmp_path, classes):
    client = embedded.client
    dataset = client.upload(file=("printed.csv", table(classes, 6000)))
    options = {"max_leaves": 12, "holdout": {"fraction": 0.3}, "groups": ["region"]}
    growth = {"algorithm": "compact", "guided": False}  # which fills the budget here
    version = client.train(f"printed-{classes}", dataset, ignore=["z"], growth=growth, **options)
    made = client.call("PUT", f"{version}/note", {"note": ODD})
    assert made["size"]["pruned"]["leaves"] == 12
    page.goto(f"{version}/print")
    on_the_page = page.locator("main").inner_text().splitlines()[3:]  # past the time of writing
    (file := tmp_path / "report.html").write_bytes(
        client.get(f"{version}/export?format=report").content
    )
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(file.as_uri())
    assert fetched == [file.as_uri()]
    assert page.locator("main").inner_text().splitlines()[3:] == on_the_page
    expect(page.locator("script, img, link")).to_have_count(0)
    expect(page.locator("#purpose .note")).to_have_text(ODD)
    expect(page.locator("#data dd").last).to_have_text("z")
    expect(page.locator("#history")).to_contain_text("Became production as the model's first")
    expect(page.locator(".plot")).to_have_count(4)
    cells = page.locator(".matrix td").all_inner_texts()
    assert list(map(float, cells)) == [
        x for row in made["metrics"]["test"]["confusion"] for x in row
    ]
    assert len(printed(page, tmp_path / "report.pdf")) <= 6


def test_a_large_tree_continues_over_pages(page, embedded, tmp_path):
    dataset = embedded.client.upload(file=("large.csv", table(4, 400)))
    version = embedded.client.train("printed-large", dataset, pruning={"method": "none"})
    nodes = embedded.client.call("GET", version)["size"]["pruned"]["nodes"]
    page.goto(f"{version}/print")
    expect(page.locator(".tree tbody tr")).to_have_count(nodes)
    sheets = printed(page, tmp_path / "report.pdf")
    assert sum("Branch" in words for words in sheets) > 1
    assert set(map(str, range(nodes))) <= {word for words in sheets for word in words}


def test_a_bundle_is_downloaded_and_imported(page, embedded, console, tmp_path):
    dataset = embedded.client.upload(file=("moved.csv", table(2, 100)))
    version = embedded.client.train("moved-from", dataset, folds=2)
    page.goto(f"{version}/use")
    with page.expect_download() as download:
        page.get_by_role("link", name="bundle", exact=True).click()
    download.value.save_as(file := tmp_path / "moved.json")
    page.goto("/models")
    page.get_by_text("Import a version").click()
    page.get_by_label("Import as the model").press_sequentially("moved-to")
    wrong = {"name": "a.json", "mimeType": "application/json", "buffer": b'{"bundle": 9}'}
    page.get_by_label("Bundle or tree").set_input_files(wrong)
    page.get_by_label("Import as the model").press("Enter")
    expect(page.locator("#import .error")).to_contain_text("has format 9")
    console.clear()
    page.get_by_label("Bundle or tree").set_input_files(file)
    page.get_by_label("Import as the model").press("Enter")
    page.wait_for_url("/models/moved-to/versions/1")
    page.goto("/models/moved-to")
    expect(page.locator("#versions")).to_contain_text("measured elsewhere")
