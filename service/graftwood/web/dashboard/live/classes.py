"""The leaves of a tree of classes on live rows: each one's promised rate against its real one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftwood.log.live.figures import IntervalSide, LiveLeaf
from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.tree import Tree
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point
from graftwood.web.dashboard.wording import percent

FALSE_ALARMS = 0.025
"""The significance level, over all leaves together, for saying that a leaf fell short."""
ROUNDING = 1e-6  # so that a promise of 0% or 100% has a logarithm


class LeafRow(NamedTuple):
    """A row of the table of leaves.

    `standing` says whether the real rate is clearly above or below the predicted one. The row for
    blended answers has no `rule`.
    """

    figures: LiveLeaf
    standing: IntervalSide
    rule: Sequence[Condition] = ()
    segment: str | None = None
    is_test: bool = False
    cases: float | None = None  # the training cases that its predicted rate comes from


def live_leaves(leaves: Sequence[LiveLeaf], tree: Tree | None) -> list[LeafRow]:
    """The table of leaves: first those that fell short, and then the busiest.

    `tree` is None for a deleted version.
    """
    judged = sum(leaf["rows_with_outcome"] > 0 for leaf in leaves)
    described = [describe_leaf(leaf, _standing(leaf, judged), tree) for leaf in leaves]
    return sorted(
        described, key=lambda leaf: (leaf.standing != "below", -leaf.figures["rows_with_outcome"])
    )


def _standing(leaf: LiveLeaf, judged: int) -> IntervalSide:
    """Whether a leaf's real rate is clearly above or below its predicted one.

    This is the exact binomial test, with Bonferroni's correction for the `judged` leaves.
    """
    if leaf["rate"] is None or leaf["promised"] is None:
        return None
    rows, right = leaf["rows_with_outcome"], leaf["outcomes"].get(leaf["class"], 0)
    promised = min(max(leaf["promised"], ROUNDING), 1 - ROUNDING)
    if leaf["rate"] < promised:
        return "below" if _at_most(right, rows, promised) < FALSE_ALARMS / judged else None
    return "above" if _at_most(rows - right, rows, 1 - promised) < FALSE_ALARMS / judged else None


def _at_most(hits: int, rows: int, chance: float) -> float:
    """The binomial probability of no more than `hits`, which must not be above the mean."""
    ways = math.lgamma(rows + 1) - math.lgamma(hits + 1) - math.lgamma(rows - hits + 1)
    exactly = math.exp(ways + hits * math.log(chance) + (rows - hits) * math.log1p(-chance))
    # Each smaller count's probability, as a share of this one's, so that nothing overflows.
    fewer = np.arange(hits, 0, -1)
    return exactly * (1 + float(np.cumprod(fewer / (rows - fewer + 1) * (1 / chance - 1)).sum()))


def describe_leaf(leaf: LiveLeaf, found: IntervalSide, tree: Tree | None) -> LeafRow:
    node = leaf["node"]
    if tree is None or node is None:
        return LeafRow(leaf, found)
    rule, is_test = conditions(tree, node), not tree.is_leaf[node]
    return LeafRow(leaf, found, rule, tree.names.get(node), is_test, float(tree.weight[node]))


def promised_against_real(leaves: Sequence[LeafRow], fewest: int) -> Plot | None:
    """A plot of the leaves that have at least `fewest` outcomes."""
    dots, lines = [], []
    for leaf in reversed(leaves):  # so that those that fell short are drawn on top
        each, style = leaf.figures, "short" if leaf.standing == "below" else "main"
        if each["rows_with_outcome"] < fewest:
            continue
        if each["promised"] is None or each["rate"] is None or each["interval"] is None:
            continue
        name = "Blends" if each["node"] is None else f"Node {each['node']}"
        text = (
            f"{name}: promised {percent(each['promised'])}, "
            f"right on {percent(each['rate'])} of {each['rows_with_outcome']:,}"
        )
        dots.append(Point(each["promised"], each["rate"], text, style))
        lines.append(
            Line([Point(each["promised"], end) for end in each["interval"]], f"{style} thin")
        )
    if not dots:
        return None
    lowest = min(min(line.points[0].x, line.points[0].y) for line in lines)
    ticks = Axis.covering("", [min(lowest, 0.9), 1], True).ticks
    diagonal = Line([Point(ticks[0], ticks[0]), Point(1, 1)], "faint")
    axes = Axis("Promised", ticks, True), Axis("Really right", ticks, True)
    return Plot(*axes, dots, [diagonal, *lines])
