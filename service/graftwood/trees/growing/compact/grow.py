"""Growing compact trees: search, refine thresholds, and keep the sizes that gain more than noise.

`survey` reports each feature's best test at one node, to explain a split.
"""

import math
from dataclasses import replace

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL, show_threshold
from graftwood.trees.counting import count_rows, gains
from graftwood.trees.growing.compact.bins import Bins, bin_table
from graftwood.trees.growing.compact.refine import Refiner
from graftwood.trees.growing.compact.search import Plan, Search, Splitter, Test
from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import LEAF, SUBSET, THRESHOLD
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Growth, Recipe
from graftwood.trees.table import Feature, Floats, Table
from graftwood.trees.targets.target import Target
from graftwood.trees.tree import Tree, starts


def assemble(plan: Plan, table: Table, bins: Bins) -> Tree:
    """Build a tree from the search's plan, with its thresholds still at the edges of bins.

    Its sums, labels and gains are filled in later.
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
        target=table.target.plain(),
        parent=np.array(parent, np.int32),
        test=np.array(test, np.int8),
        feature=np.array(feature, np.int32),
        threshold=np.array(threshold),
        gain=np.full(size, np.nan),
        label=np.zeros(size, np.int32),
        sums=np.ones((size, table.target.sum_count)),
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


def grow(table: Table, recipe: Recipe, target: Target, monitor: Monitor) -> list[Tree]:
    """Grow the best tree of each size that is worth its leaves, the smallest first."""
    growth, bins = recipe.growth, bin_table(table, monitor.part(0, 0.1))
    objective = target.learning.objective(growth.objective, recipe.decision, bins)
    splitter = Splitter(bins, table, growth, objective)
    search = Search(splitter, growth.max_depth)
    plans = search.run(recipe.search_budget, monitor.part(0.1, 0.7))
    refiners: list[Refiner] = []
    for plan in plans:
        monitor.report(0.7 + 0.2 * len(refiners) / len(plans))
        refiners.append(Refiner(assemble(plan, table, bins), table, splitter))
        refiners[-1].refine()
    trees = []
    for refiner in _worth_their_leaves(refiners, splitter):
        monitor.report(0.9)
        trees.append(_counted(refiner.place(growth), table, target))
    return trees


def _worth_their_leaves(by_size: list[Refiner], splitter: Splitter) -> list[Refiner]:
    """Keep the trees that beat every smaller one once a penalty for each leaf is added.

    A weak test is likelier to be real where more features carry a signal than the sure tests use.
    So the price in loss is low in such a table, and high in any other.
    """
    sizes, objective = np.arange(len(by_size)), splitter.objective
    losses = np.array([objective.loss(each.leaf_sums).sum() for each in by_size])
    losses += [objective.extra_noise(_test_sums(each)) for each in by_size]
    costs = np.array([objective.cost(each.leaf_sums).sum() for each in by_size])
    high = BEYOND_DOUBT * objective.noise
    sure = by_size[int(np.argmin(losses + high * sizes))].tree
    tests = splitter.best_tests(splitter.root(), len(sure.features))
    least = high + objective.extra_noise(by_size[0].leaf_sums)
    telling = {test.feature for test in tests if losses[0] - test.loss > least}
    is_rich = bool(telling - set(sure.feature.tolist()))
    most = int(np.argmin(losses + (objective.noise if is_rich else high) * sizes))
    priced = (costs + objective.price * sizes)[: most + 1]
    return [by_size[size] for size in range(most + 1) if np.argmin(priced[: size + 1]) == size]


def _test_sums(refiner: Refiner) -> Floats:
    """The sums at each of a tree's tests."""
    tree = refiner.tree
    sums = np.zeros((len(tree) + 1, tree.target.sum_count))
    sums[1:][tree.is_leaf] = refiner.leaf_sums
    before, tests = sums.cumsum(axis=0), np.flatnonzero(~tree.is_leaf)
    within: Floats = before[tree.end[tests]] - before[tests]
    return within


def _counted(tree: Tree, table: Table, target: Target) -> Tree:
    """The tree with its rows' true sums, their labels, and each test's gain."""
    sums = target.weighted_sums(count_rows(tree, table).sums)
    weighted = replace(tree, sums=sums, label=tree.target.choose(sums))
    return replace(weighted, gain=gains(weighted, "gain")).unweighted(target)


# What each feature's best binary test would gain at one node, taken by itself.

NO_TEST = "It has no test that leaves min_rows on each side and keeps to any monotonic rule."


def survey(cases: Table, table: Table, growth: Growth) -> SplitSurvey:
    if cases.is_constant:
        return SplitSurvey(unsplittable="one_class")
    if cases.row_count() < 2 * growth.min_rows:
        return SplitSurvey(unsplittable="few_rows")
    bins = bin_table(cases, Monitor())
    objective = cases.target.plain().learning.objective(growth.objective, None, bins)
    splitter = Splitter(bins, cases, growth, objective)
    tests = splitter.best_tests(splitter.root(), len(cases.features))
    by_feature = {test.feature: test for test in tests}
    impurity = cases.impurity(growth.criterion)
    candidates = [
        _candidate(index, by_feature.get(index), impurity, cases, table, bins, growth)
        for index in range(len(cases.features))
    ]
    return SplitSurvey(candidates, candidates[tests[0].feature] if tests else None)


def _candidate(
    index: int,
    test: Test | None,
    impurity: float,
    cases: Table,
    table: Table,
    bins: Bins,
    growth: Growth,
) -> SplitCandidate:
    feature, cells, weights = cases.features[index], cases.cells[index], cases.case_weights()
    known = float(weights[~np.isnan(cells)].sum())
    if test is None:
        return SplitCandidate(feature.name, known, excluded="no_cut", detail=NO_TEST)
    gain = max(impurity - test.loss / math.log(2) / weights.sum(), 0)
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
