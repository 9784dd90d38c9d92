from graftwood.trees.exports.common import plain
from graftwood.trees.exports.formats import export
from tests.trees.exports.subjects import ODD, subject

OUTSIDE = """() => [...document.querySelectorAll("g[transform]")].filter(node =>
    [...node.querySelectorAll("text")].some(text =>
        text.getBBox().width > node.firstChild.getBBox().width)).length"""


def test_the_svg_export_shows_every_name_as_text_within_its_box(page, tmp_path):
    tree = subject("odd-names").tree
    (path := tmp_path / "tree.svg").write_bytes(export(tree, "svg"))
    page.goto(path.as_uri())
    assert page.locator("g[transform]").count() == len(tree)
    shown = " ".join(page.locator("text").all_text_contents())
    assert all(plain(name) in shown for name in ODD)
    assert page.locator("script").count() == 0
    assert page.evaluate(OUTSIDE) == 0
