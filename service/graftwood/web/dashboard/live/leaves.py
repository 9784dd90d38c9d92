"""A version's leaves on live rows: what each promised, against what came true."""

from collections.abc import Sequence
from typing import NamedTuple

from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.tree import Tree
from graftwood.versions.live.figures import LeafFigures
from graftwood.web.dashboard.live.intervals import Standing, standing
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point
from graftwood.web.dashboard.wording import percent

FEWEST_PLOTTED = 10  # outcomes; with fewer, a leaf's interval fills the plot


class LiveLeaf(NamedTuple):
    """`standing` is of the real rate against the promise. Blends have no rule."""

    figures: LeafFigures
    standing: Standing
    rule: Sequence[Condition] = ()
    segment: str | None = None
    is_test: bool = False
    cases: float | None = None  # in training, which its promise rests on


def live_leaves(leaves: Sequence[LeafFigures], tree: Tree | None) -> list[LiveLeaf]:
    """Those that fell short first, and then the busiest. A deleted version has no tree."""
    described = [_describe(leaf, tree) for leaf in leaves]
    return sorted(
        described, key=lambda leaf: (leaf.standing != "below", -leaf.figures.rows_with_outcome)
    )


def _describe(leaf: LeafFigures, tree: Tree | None) -> LiveLeaf:
    promise = None if leaf.promised is None else [leaf.promised, leaf.promised]
    node, found = leaf.node, standing(leaf.interval, promise)
    if tree is None or node is None:
        return LiveLeaf(leaf, found)
    rule, is_test = conditions(tree, node), not tree.is_leaf[node]
    return LiveLeaf(leaf, found, rule, tree.names.get(node), is_test, float(tree.weight[node]))


def promised_against_real(leaves: Sequence[LiveLeaf]) -> Plot | None:
    dots, lines = [], []
    for leaf in reversed(leaves):  # so that those that fell short are drawn on top
        each, style = leaf.figures, "short" if leaf.standing == "below" else "main"
        if each.rows_with_outcome < FEWEST_PLOTTED:
            continue
        if each.promised is None or each.rate is None or each.interval is None:
            continue
        text = (
            f"{'Blends' if each.node is None else f'Node {each.node}'}: promised "
            f"{percent(each.promised)}, right on {percent(each.rate)} of {each.rows_with_outcome:,}"
        )
        dots.append(Point(each.promised, each.rate, text, style))
        lines.append(Line([Point(each.promised, end) for end in each.interval], f"{style} thin"))
    if not dots:
        return None
    lowest = min(min(line.points[0].x, line.points[0].y) for line in lines)
    ticks = Axis.covering("", [min(lowest, 0.9), 1], True).ticks
    diagonal = Line([Point(ticks[0], ticks[0]), Point(1, 1)], "faint")
    axes = Axis("Promised", ticks, True), Axis("Really right", ticks, True)
    return Plot(*axes, dots, [diagonal, *lines])
