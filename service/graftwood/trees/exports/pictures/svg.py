"""A picture of the whole tree, from left to right with a row for each leaf."""

import math
import unicodedata
from dataclasses import dataclass
from html import escape

import numpy as np

from graftwood.trees.exports.common import plain
from graftwood.trees.exports.pictures.labels import (
    CAPTION_CHARACTERS,
    branch_lines,
    colour,
    fact_lines,
    name_lines,
    wrapped,
)
from graftwood.trees.table import Floats
from graftwood.trees.tree import Tree
from graftwood.trees.wording.captions import decision_caption

LINE, GAP, SPACE, MARGIN, LETTER, PADDING = 15, 44, 12, 16, 8, 7


@dataclass(frozen=True)
class Box:
    """A node's lines of text. Those of its branch stand above it."""

    branch: list[str]
    name: list[str]
    facts: list[str]

    @property
    def width(self) -> int:
        small = max(map(_width, self.facts)) * 0.8
        return math.ceil(max(small, *map(_width, self.branch + self.name))) + 2 * PADDING

    @property
    def height(self) -> int:
        return LINE * (len(self.name) + len(self.facts)) + 16

    @property
    def rise(self) -> float:
        """From the middle of the box to the top of its branch's label."""
        return self.height / 2 + LINE * len(self.branch) + SPACE


def write(tree: Tree) -> str:
    nodes = range(len(tree))
    boxes = [Box(branch_lines(tree, n), name_lines(tree, n), fact_lines(tree, n)) for n in nodes]
    widths = np.zeros(tree.depth.max() + 1)
    np.maximum.at(widths, tree.depth, [box.width for box in boxes])
    lefts = MARGIN + np.cumsum(widths + GAP) - widths - GAP
    legend, legend_width, top = _legend(tree)
    xs, (ys, bottom) = lefts[tree.depth], _middles(tree, boxes, top)
    width = max(lefts[-1] + widths[-1], legend_width) + MARGIN
    size = f'width="{width:.0f}" height="{bottom + MARGIN:.0f}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, '
            f'sans-serif" font-size="13"><title>{escape(plain(tree.target))}</title>',
            f'<rect {size} fill="white"/>{legend}<g fill="none">',
            *(_edge(tree, n, xs[n], ys) for n in nodes[1:]),
            "</g>",
            *(_node(tree, n, boxes[n], xs[n], ys[n], widths[tree.depth[n]]) for n in nodes),
            "</svg>\n",
        ]
    )


def _middles(tree: Tree, boxes: list[Box], top: float) -> tuple[Floats, float]:
    """How far down each box is, and the picture's foot. Each subtree has a band to itself."""
    bands, ys = np.zeros(len(tree)), np.zeros(len(tree))
    starts = np.zeros(len(tree))  # of each band, within its parent's
    for node in reversed(range(len(tree))):
        box, children = boxes[node], tree.children(node)
        ys[node] = box.rise
        if len(children):
            tops = np.cumsum(bands[children]) - bands[children]
            middle = (tops + ys[children])[[0, -1]].mean()
            ys[node] = max(box.rise, middle)
            starts[children] = tops + ys[node] - middle
            bands[node] = starts[children[-1]] + bands[children[-1]]
        bands[node] = max(bands[node], ys[node] + box.height / 2)
    for node in range(1, len(tree)):
        starts[node] += starts[tree.parent[node]]
    return top + starts + ys, top + bands[0]


def _legend(tree: Tree) -> tuple[str, float, float]:
    """Every class and the decision, and how far right and down they reach."""
    entries = [(colour(label), name) for label, name in enumerate(tree.classes)]
    if caption := decision_caption(tree):
        entries.append(("none", caption))
    parts, left, width, y = [], MARGIN + 16, 0.0, MARGIN
    for fill, text in entries:
        lines = wrapped(text, CAPTION_CHARACTERS)
        parts.append(f'<rect x="{MARGIN}" y="{y}" width="10" height="10" fill="{fill}"/>')
        parts.append(_text(lines, left, y + 10))
        width, y = max(width, *map(_width, lines)), y + LINE * len(lines) + 2
    return f'<g class="legend">{"".join(parts)}</g>', left + width, y


def _edge(tree: Tree, node: int, x: float, ys: Floats) -> str:
    start, y, bend = ys[tree.parent[node]], ys[node], x - GAP / 2
    return (
        f'<path d="M{x - GAP:.0f} {start:.0f}C{bend:.0f} {start:.0f} {bend:.0f} {y:.0f} '
        f'{x:.0f} {y:.0f}" stroke="{"#7a4bb0" if tree.grafted[node] else "#aab5b0"}" '
        f'stroke-width="{1 + 15 * tree.weight[node] / tree.weight[0]:.1f}"/>'
    )


def _node(tree: Tree, node: int, box: Box, x: float, y: float, width: float) -> str:
    own, opacity = (colour(tree.label[node]), 0.14) if tree.is_leaf[node] else ("#889590", 0)
    return (
        f'<g transform="translate({x:.0f} {y - box.height / 2:.0f})"><rect width="{width:.0f}" '
        f'height="{box.height}" rx="5" stroke="{own}" fill="{own}" fill-opacity="{opacity}"/>'
        + _text(box.branch, 2, 10 - LINE * len(box.branch))
        + _text(box.name, PADDING, 16, ' font-weight="bold"')
        + _text(box.facts, PADDING, 16 + LINE * len(box.name), ' font-size="11"')
        + f"{_mix(tree, node, box.height - 9, width - 2 * PADDING)}</g>"
    )


def _text(lines: list[str], x: int, y: int, style: str = "") -> str:
    return "".join(
        f'<text x="{x}" y="{y + LINE * at}"{style}>{escape(line)}</text>'
        for at, line in enumerate(lines)
    )


def _width(text: str) -> float:
    """A guess, since the font is the reader's."""
    return LETTER * sum(1.7 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _mix(tree: Tree, node: int, y: int, width: float) -> str:
    parts = width * tree.probabilities[node]
    starts = PADDING + np.cumsum(parts) - parts
    return "".join(
        f'<rect x="{starts[c]:.1f}" y="{y}" width="{parts[c]:.1f}" height="5" fill="{colour(c)}"/>'
        for c in np.flatnonzero(parts > 0.2).tolist()
    )
