"""From the search's plan to a tree, whose thresholds still lie at the edges of bins."""

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL
from graftwood.trees.growing.compact.bins import Bins
from graftwood.trees.growing.compact.nodes import Test
from graftwood.trees.growing.compact.search import Plan
from graftwood.trees.kernels.constants import LEAF, SUBSET, THRESHOLD
from graftwood.trees.table import Feature, Table
from graftwood.trees.tree import Tree, starts


def assemble(plan: Plan, table: Table, bins: Bins) -> Tree:
    """The plan's structure. Its counts, classes and gains are yet to be filled in."""
    parent, test, feature, threshold, takes_missing, groups = [], [], [], [], [], []
    waiting: list[tuple[Plan, int, bool, list[int]]] = [(plan, -1, False, [])]
    while waiting:
        plan, above, gets_missing, group = waiting.pop()
        parent.append(above)
        takes_missing.append(gets_missing)
        groups.append(group)
        feature.append(plan.test.feature if plan.test else -1)
        if plan.test is None:
            test.append(LEAF)
            threshold.append(np.nan)
            continue
        tested = table.features[plan.test.feature]
        is_category = tested.type == "categorical"
        test.append(SUBSET if is_category else THRESHOLD)
        threshold.append(np.nan if is_category else bin_edge(plan.test, tested, bins))
        for child, side in reversed(list(zip(plan.children, plan.test.sides(), strict=True))):
            values = np.flatnonzero(side[:-1]).tolist() if is_category else []
            waiting.append((child, len(parent) - 1, bool(side[-1]), values))
    size = len(parent)
    return Tree(
        features=table.features,
        target=table.target,
        classes=table.classes,
        parent=np.array(parent, np.int32),
        test=np.array(test, np.int8),
        feature=np.array(feature, np.int32),
        threshold=np.array(threshold),
        gain=np.full(size, np.nan),
        label=np.zeros(size, np.int32),
        counts=np.ones((size, len(table.classes))),
        grafted=np.zeros(size, np.bool_),
        common=np.array(takes_missing, np.bool_),
        group_start=starts(np.array([len(group) for group in groups])),
        group_values=np.array([value for group in groups for value in group], np.int32),
        missing="stop",
        routes_missing=True,
    )


def bin_edge(test: Test, feature: Feature, bins: Bins) -> float:
    """The threshold of a test on an ordered feature."""
    if not test.parts_values:
        return ABOVE_ALL[feature.type]
    return float(bins.cuts[test.feature][np.flatnonzero(test.sides()[0][:-1])[-1]])
