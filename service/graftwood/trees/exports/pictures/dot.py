"""A tree for Graphviz."""

from html import escape

from graftwood.trees.exports.pictures.labels import (
    CAPTION_CHARACTERS,
    branch_lines,
    colour,
    fact_lines,
    name_lines,
    wrapped,
)
from graftwood.trees.tree import Tree
from graftwood.trees.wording.captions import decision_caption


def write(tree: Tree) -> str:
    lines = [
        "digraph tree {",
        "  rankdir=LR;",
        f"  label=<{_legend(tree)}>; labelloc=t; labeljust=l; fontname=Helvetica;",
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];',
        '  edge [color="#889590", arrowhead=none, fontname=Helvetica];',
    ]
    for node in range(len(tree)):
        look = f'label="{_text(name_lines(tree, node) + fact_lines(tree, node))}"'
        if tree.is_leaf[node]:
            own = colour(tree.label[node])
            look += f', color="{own}", fillcolor="{own}40"'
        lines.append(f"  {node} [{look}];")
        if node:
            width = 1 + 7 * tree.weight[node] / tree.weight[0]
            look = f'label="{_text(branch_lines(tree, node))}", penwidth={width:.2f}'
            if tree.grafted[node]:
                look += ', color="#7a4bb0"'
            lines.append(f"  {tree.parent[node]} -> {node} [{look}];")
    return "\n".join([*lines, "}\n"])


def _legend(tree: Tree) -> str:
    """The classes and the decision, as one of Graphviz's tables."""
    rows = [
        f'<td width="14" bgcolor="{colour(label)}"></td>{_cell(name)}'
        for label, name in enumerate(tree.classes)
    ]
    if caption := decision_caption(tree):
        rows.append(f"<td></td>{_cell(caption)}")
    return '<table border="0">' + "".join(f"\n    <tr>{row}</tr>" for row in rows) + "</table>"


def _cell(text: str) -> str:
    lines = (escape(line).replace("\\", "\\\\") for line in wrapped(text, CAPTION_CHARACTERS))
    return f'<td align="left" balign="left">{"<br/>".join(lines)}</td>'


def _text(lines: list[str]) -> str:
    # Graphviz reads entities and its own backslash codes in a label.
    return "\\n".join(
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
