"""A picture of the whole tree, from left to right with a row for each leaf."""

import unicodedata
from html import escape

import numpy as np

from graftwood.trees.conditions import condition_of
from graftwood.trees.exports.common import COLOURS, label, tally
from graftwood.trees.tree import Tree

ROW, GAP, MARGIN, LETTER = 68, 44, 16, 8


def write(tree: Tree) -> str:
    nodes = range(len(tree))
    names = [
        label(
            tree.classes[tree.label[n]] if tree.is_leaf[n] else tree.features[tree.feature[n]].name
        )
        for n in nodes
    ]
    branches = [label(condition_of(tree, n).test()) if n else "" for n in nodes]
    tallies = [tally(tree, n) for n in nodes]
    needs = [max(_width(names[n]), _width(branches[n]), _width(tallies[n]) * 0.8) for n in nodes]
    widths = np.zeros(tree.depth.max() + 1)
    np.maximum.at(widths, tree.depth, np.ceil(needs) + 14)
    lefts = MARGIN + np.cumsum(widths + GAP) - widths - GAP
    ys = MARGIN + ROW * (np.cumsum(tree.is_leaf) - 0.4)
    for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
        ys[node] = ys[tree.children(node)[[0, -1]]].mean()

    edges, boxes = [], []
    for node in nodes:
        x, y, width = lefts[tree.depth[node]], ys[node], widths[tree.depth[node]]
        if node:
            start, bend = ys[tree.parent[node]], x - GAP / 2
            edges.append(
                f'<path d="M{x - GAP:.0f} {start:.0f}C{bend:.0f} {start:.0f} {bend:.0f} {y:.0f} '
                f'{x:.0f} {y:.0f}" stroke="{"#7a4bb0" if tree.grafted[node] else "#aab5b0"}" '
                f'stroke-width="{1 + 15 * tree.weight[node] / tree.weight[0]:.1f}"/>'
            )
        colour = _colour(tree.label[node]) if tree.is_leaf[node] else "#889590"
        boxes.append(
            f'<g transform="translate({x:.0f} {y - 22:.0f})"><rect width="{width:.0f}" height="44" '
            f'rx="5" stroke="{colour}" fill="{colour}" fill-opacity="{0.14 * tree.is_leaf[node]}"/>'
            f'<text x="2" y="-5">{escape(branches[node])}</text>'
            f'<text x="7" y="16" font-weight="bold">{escape(names[node])}</text>'
            f'<text x="7" y="30" font-size="11">{tallies[node]}</text>'
            f"{_mix(tree, node, width - 14)}</g>"
        )
    size = f'width="{lefts[-1] + widths[-1] + MARGIN:.0f}" height="{ys.max() + 22 + MARGIN:.0f}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, '
            f'sans-serif" font-size="13"><title>{escape(label(tree.target))}</title>',
            f'<rect {size} fill="white"/><g fill="none">',
            *edges,
            "</g>",
            *boxes,
            "</svg>\n",
        ]
    )


def _width(text: str) -> float:
    """A guess, since the font is the reader's."""
    return LETTER * sum(1.7 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _colour(label: int) -> str:
    return COLOURS[label % len(COLOURS)]


def _mix(tree: Tree, node: int, width: float) -> str:
    parts = width * tree.probabilities[node]
    starts = 7 + np.cumsum(parts) - parts
    return "".join(
        f'<rect x="{starts[c]:.1f}" y="35" width="{parts[c]:.1f}" height="5" fill="{_colour(c)}"/>'
        for c in np.flatnonzero(parts > 0.2).tolist()
    )
