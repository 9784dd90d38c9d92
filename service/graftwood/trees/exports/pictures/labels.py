"""The colours and the wrapped words that the SVG and Graphviz pictures share."""

import textwrap

from graftwood.trees.conditions import condition_of
from graftwood.trees.exports.common import plain
from graftwood.trees.tree import Tree
from graftwood.trees.wording.captions import rates

# As in the dashboard's figures.css. The first eight are Okabe and Ito's.
COLOURS = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9cd3a", "#444444",
    "#7b3fc4", "#8c510a", "#e7298a", "#66c61c", "#00c2c7", "#a50f15", "#b8a6f2", "#6b7a14",
    "#ff9e8a", "#2a35d6", "#9fdcb0", "#d633ff", "#00626b", "#cbb088", "#ff2b2b", "#7d2a5e",
)  # fmt: skip
LINE_CHARACTERS, CAPTION_CHARACTERS = 32, 70


def colour(label: int) -> str:
    return COLOURS[label % len(COLOURS)]


def wrapped(text: str, width: int = LINE_CHARACTERS) -> list[str]:
    """The whole text, in lines."""
    text = plain(text)
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def branch_lines(tree: Tree, node: int) -> list[str]:
    return wrapped(condition_of(tree, node).label()) if node else []


def name_lines(tree: Tree, node: int) -> list[str]:
    """A leaf's class or a test's feature, below its segment's name if it has one."""
    segment = wrapped(f"“{tree.names[node]}”") if node in tree.names else []
    if tree.is_leaf[node]:
        return segment + wrapped(tree.classes[tree.label[node]])
    return segment + wrapped(tree.features[tree.feature[node]].name)


def fact_lines(tree: Tree, node: int) -> list[str]:
    return [*(line for rate in rates(tree, node) for line in wrapped(rate)), f"node {node}"]
