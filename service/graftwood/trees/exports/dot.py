"""A tree for Graphviz."""

from graftwood.trees.conditions import condition_of
from graftwood.trees.exports.common import COLOURS, label, tally
from graftwood.trees.tree import Tree


def write(tree: Tree) -> str:
    lines = [
        "digraph tree {",
        "  rankdir=LR;",
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica];',
        '  edge [color="#889590", arrowhead=none, fontname=Helvetica];',
    ]
    for node in range(len(tree)):
        if tree.is_leaf[node]:
            name, colour = tree.classes[tree.label[node]], COLOURS[tree.label[node] % len(COLOURS)]
            look = f'label="{_text(name)}\\n{tally(tree, node)}", fillcolor="{colour}40"'
        else:
            look = f'label="{_text(tree.features[tree.feature[node]].name)}"'
        lines.append(f"  {node} [{look}];")
        if node:
            width = 1 + 7 * tree.weight[node] / tree.weight[0]
            look = f'label="{_text(condition_of(tree, node).test())}", penwidth={width:.2f}'
            if tree.grafted[node]:
                look += ', color="#7a4bb0"'
            lines.append(f"  {tree.parent[node]} -> {node} [{look}];")
    return "\n".join([*lines, "}\n"])


def _text(text: str) -> str:
    # Graphviz reads entities and its own backslash codes in a label.
    return label(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
