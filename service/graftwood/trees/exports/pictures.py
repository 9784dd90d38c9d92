"""A picture of a tree, as SVG or for Graphviz."""

import heapq
import math
import textwrap
import unicodedata
from dataclasses import dataclass
from html import escape

import numpy as np

from graftwood.trees.conditions import condition_of
from graftwood.trees.exports.common import TargetExport, plain
from graftwood.trees.table import Floats, Ints
from graftwood.trees.tree import Tree, starts

# Colours and labels that both formats use.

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
    """Wrap text into lines, without cutting any of it."""
    text = plain(text)
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False) or [""]


def branch_lines(tree: Tree, node: int) -> list[str]:
    return wrapped(condition_of(tree, node).label()) if node else []


def name_lines(tree: Tree, node: int) -> list[str]:
    """A leaf's answer or a test's feature, below its segment's name if it has one."""
    segment = wrapped(f"“{tree.names[node]}”") if node in tree.names else []
    if tree.is_leaf[node]:
        return segment + wrapped(tree.title(node))
    return segment + wrapped(tree.features[tree.feature[node]].name)


def fact_lines(tree: Tree, node: int) -> list[str]:
    return [*(line for fact in tree.caption(node) for line in wrapped(fact)), f"node {node}"]


# SVG: the tree runs from left to right, with a row for each leaf.

LINE, GAP, SPACE, MARGIN, LETTER, PADDING = 15, 44, 12, 16, 8, 7


@dataclass(frozen=True)
class Box:
    """A node's box and its lines of text. The label of its branch is drawn above it."""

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
        """The distance from the middle of the box to the top of its branch's label."""
        return self.height / 2 + LINE * len(self.branch) + SPACE


def svg(tree: Tree, leaves: int | None = None) -> str:
    """The whole tree or, if it has more than `leaves`, the branches with the most cases."""
    target, drawn = TargetExport.of(tree), _drawn(tree, leaves)
    nodes, folded = list(drawn), _folded(tree, drawn)
    boxes = {
        n: Box(branch_lines(tree, n), name_lines(tree, n), fact_lines(tree, n) + folded.get(n, []))
        for n in nodes
    }
    widths = np.zeros(tree.depth[nodes].max() + 1)
    np.maximum.at(widths, tree.depth[nodes], [box.width for box in boxes.values()])
    lefts = MARGIN + np.cumsum(widths + GAP) - widths - GAP
    entries = _legend(target, len(COLOURS) if leaves else None)
    if folded:
        whole = _leaves(tree.is_leaf.sum())
        entries.append(("none", f"The tree has {whole}. These branches hold the most cases."))
    legend, legend_width, top = _svg_legend(entries)
    xs = lefts[np.minimum(tree.depth, len(lefts) - 1)]
    ys, bottom = _middles(tree, drawn, boxes, top)
    width = max(lefts[-1] + widths[-1], legend_width) + MARGIN
    size = f'width="{width:.0f}" height="{bottom + MARGIN:.0f}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, '
            f'sans-serif" font-size="13"><title>{escape(plain(tree.target.name))}</title>',
            f'<rect {size} fill="white"/>{legend}<g fill="none">',
            *(_edge(tree, n, xs[n], ys) for n in nodes[1:]),
            "</g>",
            *(_node(target, n, boxes[n], xs[n], ys[n], widths[tree.depth[n]]) for n in nodes),
            "</svg>\n",
        ]
    )


def _drawn(tree: Tree, leaves: int | None) -> dict[int, Ints]:
    """The nodes to draw, in pre-order, each with those of its children that are drawn.

    Tests are opened heaviest first, until the picture has as many ends as `leaves`.
    """
    if leaves is None or tree.is_leaf.sum() <= leaves:
        return {node: tree.children(node) for node in range(len(tree))}
    drawn, waiting, room = {0: tree.child_list[:0]}, [(0.0, 0)], leaves - 1
    while waiting and room:
        _, node = heapq.heappop(waiting)
        children = tree.children(node)
        # One test of a category with many values must leave room for others.
        most = min(room + 1, max(2, leaves // 2))
        drawn[node] = np.sort(children[np.argsort(-tree.weight[children], kind="stable")[:most]])
        room -= len(drawn[node]) - 1
        for child in drawn[node].tolist():
            drawn[child] = children[:0]
            if not tree.is_leaf[child]:
                heapq.heappush(waiting, (-tree.weight[child], child))
    return dict(sorted(drawn.items()))


def _folded(tree: Tree, drawn: dict[int, Ints]) -> dict[int, list[str]]:
    """For each test with branches that are not drawn, a line that counts the leaves in those."""
    before = starts(tree.is_leaf.astype(np.int64))
    below = before[tree.end] - before[:-1]
    return {
        node: [f"+ {_leaves(below[node] - below[children].sum())} not drawn"]
        for node, children in drawn.items()
        if len(children) < len(tree.children(node))
    }


def _leaves(count: int | np.integer) -> str:
    return "1 leaf" if count == 1 else f"{count:,} leaves"


def _middles(
    tree: Tree, drawn: dict[int, Ints], boxes: dict[int, Box], top: float
) -> tuple[Floats, float]:
    """Compute each box's vertical centre, and the total height. Each subtree gets its own band."""
    bands, ys = np.zeros(len(tree)), np.zeros(len(tree))
    offsets = np.zeros(len(tree))  # of each band, within its parent's
    for node, children in reversed(drawn.items()):
        box = boxes[node]
        ys[node] = box.rise
        if len(children):
            tops = np.cumsum(bands[children]) - bands[children]
            middle = (tops + ys[children])[[0, -1]].mean()
            ys[node] = max(box.rise, middle)
            offsets[children] = tops + ys[node] - middle
            bands[node] = offsets[children[-1]] + bands[children[-1]]
        bands[node] = max(bands[node], ys[node] + box.height / 2)
    for node in list(drawn)[1:]:
        offsets[node] += offsets[tree.parent[node]]
    return top + offsets + ys, top + bands[0]


def _legend(target: TargetExport, most: int | None = None) -> list[tuple[str, str]]:
    """Colours and their meanings, then with no colour any rule for choosing the answer."""
    colours, caption = target.legend(), target.tree.target.rule_caption()
    if most and len(colours) > most:
        colours[most:] = [("none", f"and {len(colours) - most:,} more")]
    return colours + [("none", caption)] * bool(caption)


def _svg_legend(entries: list[tuple[str, str]]) -> tuple[str, float, float]:
    """Draw the legend. Also returns its right and bottom edges."""
    parts, left, width, y = [], MARGIN + 16, 0.0, MARGIN
    for fill, text in entries:
        lines = wrapped(text, CAPTION_CHARACTERS)
        parts.append(f'<rect x="{MARGIN}" y="{y}" width="10" height="10" fill="{fill}"/>')
        parts.append(_svg_text(lines, left, y + 10))
        width, y = max(width, *map(_width, lines)), y + LINE * len(lines) + 2
    return f'<g class="legend">{"".join(parts)}</g>', left + width, y


def _edge(tree: Tree, node: int, x: float, ys: Floats) -> str:
    start, y, bend = ys[tree.parent[node]], ys[node], x - GAP / 2
    return (
        f'<path d="M{x - GAP:.0f} {start:.0f}C{bend:.0f} {start:.0f} {bend:.0f} {y:.0f} '
        f'{x:.0f} {y:.0f}" stroke="{"#7a4bb0" if tree.grafted[node] else "#aab5b0"}" '
        f'stroke-width="{1 + 15 * tree.weight[node] / tree.weight[0]:.1f}"/>'
    )


def _node(target: TargetExport, node: int, box: Box, x: float, y: float, width: float) -> str:
    own, opacity = (target.colour(node), 0.14) if target.tree.is_leaf[node] else ("#889590", 0)
    return (
        f'<g transform="translate({x:.0f} {y - box.height / 2:.0f})"><rect width="{width:.0f}" '
        f'height="{box.height}" rx="5" stroke="{own}" fill="{own}" fill-opacity="{opacity}"/>'
        + _svg_text(box.branch, 2, 10 - LINE * len(box.branch))
        + _svg_text(box.name, PADDING, 16, ' font-weight="bold"')
        + _svg_text(box.facts, PADDING, 16 + LINE * len(box.name), ' font-size="11"')
        + f"{_bar(target.bar(node), box.height - 9, width - 2 * PADDING)}</g>"
    )


def _svg_text(lines: list[str], x: int, y: int, style: str = "") -> str:
    return "".join(
        f'<text x="{x}" y="{y + LINE * at}"{style}>{escape(line)}</text>'
        for at, line in enumerate(lines)
    )


def _width(text: str) -> float:
    """Estimate the width of text. The exact width depends on the reader's font."""
    return LETTER * sum(1.7 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _bar(parts: list[tuple[float, str]], y: int, width: float) -> str:
    sizes = width * np.array([share for share, _ in parts])
    lefts = PADDING + np.cumsum(sizes) - sizes
    return "".join(
        f'<rect x="{start:.1f}" y="{y}" width="{size:.1f}" height="5" fill="{fill}"/>'
        for start, size, (_, fill) in zip(lefts, sizes, parts, strict=True)
        if size > 0.2
    )


# Graphviz.


def dot(tree: Tree) -> str:
    target = TargetExport.of(tree)
    lines = [
        "digraph tree {",
        "  rankdir=LR;",
        f"  label=<{_dot_legend(target)}>; labelloc=t; labeljust=l; fontname=Helvetica;",
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];',
        '  edge [color="#889590", arrowhead=none, fontname=Helvetica];',
    ]
    for node in range(len(tree)):
        look = f'label="{_dot_text(name_lines(tree, node) + fact_lines(tree, node))}"'
        if tree.is_leaf[node]:
            own = target.colour(node)
            look += f', color="{own}", fillcolor="{own}40"'
        lines.append(f"  {node} [{look}];")
        if node:
            width = 1 + 7 * tree.weight[node] / tree.weight[0]
            look = f'label="{_dot_text(branch_lines(tree, node))}", penwidth={width:.2f}'
            if tree.grafted[node]:
                look += ', color="#7a4bb0"'
            lines.append(f"  {tree.parent[node]} -> {node} [{look}];")
    return "\n".join([*lines, "}\n"])


def _dot_legend(target: TargetExport) -> str:
    """The legend, as one of Graphviz's tables."""
    rows = [
        ("<td></td>" if fill == "none" else f'<td width="14" bgcolor="{fill}"></td>') + _cell(text)
        for fill, text in _legend(target)
    ]
    return '<table border="0">' + "".join(f"\n    <tr>{row}</tr>" for row in rows) + "</table>"


def _cell(text: str) -> str:
    lines = (escape(line).replace("\\", "\\\\") for line in wrapped(text, CAPTION_CHARACTERS))
    return f'<td align="left" balign="left">{"<br/>".join(lines)}</td>'


def _dot_text(lines: list[str]) -> str:
    # Graphviz reads entities and its own backslash codes in a label.
    return "\\n".join(
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
