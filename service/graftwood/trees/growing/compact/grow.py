"""Growing compact trees: search, refine thresholds, and keep the sizes that gain more than noise.

`survey` reports each feature's best test at one node, to explain a split.
"""

import math
from dataclasses import replace

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL, show_threshold
from graftwood.trees.counting import count_rows
from graftwood.trees.decision import decide, parse_decision
from graftwood.trees.growing.compact.bins import Bins, bin_table
from graftwood.trees.growing.compact.refine import Refiner
from graftwood.trees.growing.compact.search import Objective, Plan, Search, Splitter, Test
from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey, impurity
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import LEAF, SUBSET, THRESHOLD
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Feature, Floats, Table
from graftwood.trees.tree import Tree, starts
from graftwood.trees.weighting import true_view


def assemble(plan: Plan, table: Table, bins: Bins) -> Tree:
    """Build a tree from the search's plan, with its thresholds still at the edges of bins.

    Its counts, classes and gains are filled in later.
    """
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
        parent=np.array(parent, np.int32),
        test=np.array(test, np.int8),
        feature=np.array(feature, np.int32),
        threshold=np.array(threshold),
        gain=np.full(size, np.nan),
        label=np.zeros(size, np.int32),
        sums=np.ones((size, len(table.classes))),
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


BEYOND_DOUBT = 2.75
"""A test that saves this many times the objective's `noise` is hardly ever chance."""


def grow(
    table: Table, recipe: Recipe, class_weights: Floats | None, monitor: Monitor
) -> list[Tree]:
    """Grow the best tree of each size that is worth its leaves, the smallest first."""
    growth, weights = recipe.growth, np.ones(len(table.classes))
    if class_weights is not None:
        weights = class_weights.astype(np.float32).astype(float)  # rid of the noise in their sums
    bins = bin_table(table, monitor.part(0, 0.1))
    splitter = Splitter(bins, table, growth, weights)
    decision = parse_decision(recipe.decision, table.classes)
    objective = Objective.of(growth.objective, bins, weights, decision)
    search = Search(splitter, objective, growth.max_depth)
    plans = search.run(recipe.search_budget, monitor.part(0.1, 0.7))
    refiners: list[Refiner] = []
    for plan in plans:
        monitor.report(0.7 + 0.2 * len(refiners) / len(plans))
        refiners.append(Refiner(assemble(plan, table, bins), table, splitter, objective))
        refiners[-1].refine()
    trees = []
    for refiner in _worth_their_leaves(refiners, splitter, objective):
        monitor.report(0.9)
        trees.append(_counted(refiner.place(growth), table, class_weights))
    return trees


def _worth_their_leaves(
    by_size: list[Refiner], splitter: Splitter, objective: Objective
) -> list[Refiner]:
    """Keep the trees that beat every smaller one once a penalty for each leaf is added.

    A weak test is likelier to be real where more features carry a signal than the sure tests use.
    So the price in log loss is low in such a table, and high in any other.
    """
    sizes = np.arange(len(by_size))
    losses = np.array([objective.log_loss(each.leaf_counts).sum() for each in by_size])
    losses += objective.noise_a_class * np.array(list(map(_further_classes, by_size)))
    costs = np.array([objective.cost(each.leaf_counts).sum() for each in by_size])
    high = BEYOND_DOUBT * objective.noise
    sure = by_size[int(np.argmin(losses + high * sizes))].tree
    tests = splitter.best_tests(splitter.root(), len(sure.features))
    least = high + objective.noise_a_class * (np.count_nonzero(by_size[0].leaf_counts) - 2)
    telling = {test.feature for test in tests if losses[0] - test.loss > least}
    is_rich = bool(telling - set(sure.feature.tolist()))
    most = int(np.argmin(losses + (objective.noise if is_rich else high) * sizes))
    priced = (costs + objective.price * sizes)[: most + 1]
    return [by_size[size] for size in range(most + 1) if np.argmin(priced[: size + 1]) == size]


def _further_classes(refiner: Refiner) -> int:
    """Sum, over a tree's tests, the number of classes beyond two at each."""
    tree = refiner.tree
    present = np.zeros((len(tree) + 1, len(tree.classes)))
    present[1:][tree.is_leaf] = refiner.leaf_counts > 0
    before, tests = present.cumsum(axis=0), np.flatnonzero(~tree.is_leaf)
    classes = np.count_nonzero(before[tree.end[tests]] - before[tests], axis=1)
    return int(np.maximum(classes - 2, 0).sum())


def _counted(tree: Tree, table: Table, class_weights: Floats | None) -> Tree:
    """The tree with its rows' true counts, their classes, and each test's gain in bits."""
    counts = count_rows(tree, table).counts * (1.0 if class_weights is None else class_weights)
    totals = counts.sum(axis=1)
    bits = -(counts * np.log2(np.where(counts > 0, counts / totals[:, None], 1.0))).sum(axis=1)
    gain = np.maximum(bits - np.bincount(tree.parent[1:], bits[1:], len(tree)), 0.0) / totals
    gain[tree.is_leaf] = np.nan
    return true_view(replace(tree, sums=counts, label=decide(counts), gain=gain), class_weights)


# What each feature's best binary test would gain at one node, taken by itself.

NO_TEST = "It has no test that leaves min_rows on each side and keeps to any monotonic rule."


def survey(cases: Table, table: Table, growth: Growth) -> SplitSurvey:
    if np.count_nonzero(cases.class_totals()) < 2:
        return SplitSurvey(unsplittable="one_class")
    if cases.row_count() < 2 * growth.min_rows:
        return SplitSurvey(unsplittable="few_rows")
    bins = bin_table(cases, Monitor())
    splitter = Splitter(bins, cases, growth, np.ones(len(cases.classes)))
    tests = splitter.best_tests(splitter.root(), len(cases.features))
    by_feature = {test.feature: test for test in tests}
    candidates = [
        _candidate(index, by_feature.get(index), cases, table, bins, growth)
        for index in range(len(cases.features))
    ]
    return SplitSurvey(candidates, candidates[tests[0].feature] if tests else None)


def _candidate(
    index: int, test: Test | None, cases: Table, table: Table, bins: Bins, growth: Growth
) -> SplitCandidate:
    feature, cells, weights = cases.features[index], cases.cells[index], cases.case_weights()
    known = float(weights[~np.isnan(cells)].sum())
    if test is None:
        return SplitCandidate(feature.name, known, excluded="no_cut", detail=NO_TEST)
    gain = max(impurity(cases.class_totals(), growth) - test.loss / math.log(2) / weights.sum(), 0)
    sides, threshold, groups = test.sides(), None, None
    if feature.type == "categorical":
        groups = [[feature.values[code] for code in np.flatnonzero(side[:-1])] for side in sides]
    elif test.parts_values:
        edge = bin_edge(test, feature, bins)
        low, high = cells[cells <= edge].max(keepdims=True), cells[cells > edge].min(keepdims=True)
        threshold = show_threshold(feature, place_thresholds(table, index, low, high, growth)[0])
    missing_child = int(sides[1][-1]) if test.seen[-1] else None
    return SplitCandidate(
        feature.name,
        known,
        gain=float(gain),
        threshold=threshold,
        groups=groups,
        missing_child=missing_child,
    )
