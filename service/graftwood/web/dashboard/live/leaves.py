"""A version's leaves on live rows: what each promised, against what came true."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.tree import Tree
from graftwood.versions.live.figures import LeafFigures, Standing
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point
from graftwood.web.dashboard.wording import percent

FEWEST_PLOTTED = 10  # outcomes; with fewer, a leaf's interval fills the plot
FALSE_ALARMS = 0.025
"""The most that chance may risk, over all the leaves together, of calling one short."""
ROUNDING = 1e-6  # so that a promise of 0% or 100% has a logarithm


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
    judged = sum(leaf.rows_with_outcome > 0 for leaf in leaves)
    described = [_describe(leaf, _standing(leaf, judged), tree) for leaf in leaves]
    return sorted(
        described, key=lambda leaf: (leaf.standing != "below", -leaf.figures.rows_with_outcome)
    )


def _standing(leaf: LeafFigures, judged: int) -> Standing:
    """By the exact binomial test, with Bonferroni's correction for the number of leaves."""
    if leaf.rate is None or leaf.promised is None:
        return None
    rows, right = leaf.rows_with_outcome, leaf.outcomes.get(leaf.label, 0)
    promised = min(max(leaf.promised, ROUNDING), 1 - ROUNDING)
    if leaf.rate < promised:
        return "below" if _at_most(right, rows, promised) < FALSE_ALARMS / judged else None
    return "above" if _at_most(rows - right, rows, 1 - promised) < FALSE_ALARMS / judged else None


def _at_most(hits: int, rows: int, chance: float) -> float:
    """The binomial probability of no more than `hits`, which must not be above the mean."""
    ways = math.lgamma(rows + 1) - math.lgamma(hits + 1) - math.lgamma(rows - hits + 1)
    exactly = math.exp(ways + hits * math.log(chance) + (rows - hits) * math.log1p(-chance))
    # Each smaller count's probability, as a share of this one's, so that nothing overflows.
    fewer = np.arange(hits, 0, -1)
    return exactly * (1 + float(np.cumprod(fewer / (rows - fewer + 1) * (1 / chance - 1)).sum()))


def _describe(leaf: LeafFigures, found: Standing, tree: Tree | None) -> LiveLeaf:
    node = leaf.node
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
