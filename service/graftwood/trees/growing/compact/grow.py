"""Growing compact trees: search, refine thresholds, and keep the sizes that gain more than noise.

`survey` reports each feature's best test at one node, to explain a split.
"""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graftwood.trees.boosting import smoothed
from graftwood.trees.conditions import ABOVE_ALL, show_threshold
from graftwood.trees.counting import count_rows, gains
from graftwood.trees.growing.compact.bins import Bins, bin_table
from graftwood.trees.growing.compact.refine import Refiner
from graftwood.trees.growing.compact.search import Plan, Search, Splitter, Test
from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.compact import Rules
from graftwood.trees.kernels.constants import LEAF, SUBSET, THRESHOLD
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import keeps_sides_apart
from graftwood.trees.options.recipe import Growth, Recipe
from graftwood.trees.table import Feature, Flags, Floats, Table
from graftwood.trees.targets.learning import Objective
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
            values = values_in(side, plan.test.feature, bins)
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


def values_in(side: Flags, feature: int, bins: Bins) -> list[int]:
    """The values of a category that are in the bins on one side of a test. A number has none."""
    values: list[int] = np.flatnonzero(side[bins.bin_of[feature]]).tolist()
    return values


def bin_edge(test: Test, feature: Feature, bins: Bins) -> float:
    """The threshold of a test on an ordered feature."""
    if not test.parts_values:
        return ABOVE_ALL[feature.type]
    return float(bins.cuts[test.feature][np.flatnonzero(test.sides()[0][:-1])[-1]])


BEYOND_DOUBT = 2.75
"""A test that saves this many times the objective's `noise` is hardly ever chance."""
SUPPORT = 0.05
"""The share of a leaf's usual price that a guided tree's last tests must save on the real rows."""
GUIDED_NOISE = 0.05
"""The share of the real rows' `noise` that a guided test must save, in a table rich in signal."""
RARE_ROWS = 10
REFUTING_SHARE = 0.5
"""A guide is dropped if a search of the real rows leaves less than this share of its loss."""
SHARP_SHARE = 0.05
"""Exact thresholds that save this share of a tree's loss have found a sharp step."""


def grow(table: Table, recipe: Recipe, target: Target, monitor: Monitor) -> list[Tree]:
    """Grow the best tree of each size that is worth its leaves, the smallest first."""
    growth, guide = recipe.growth, None
    if growth.guided:
        guide, monitor = _guide(table, recipe.seed, monitor.part(0, 0.6)), monitor.part(0.6, 1)
    found = _search(table, recipe, target, guide, monitor)
    if guide is not None and found.may_be_refuted(recipe):
        unguided = _search(table, recipe, target, None, monitor)
        found = unguided if unguided.refutes(found) else found
    trees = []
    for refiner in found.by_size:
        monitor.report(0.9)
        trees.append(_counted(refiner.place(growth), table, target))
    return [tree for tree in trees if _keeps_order(tree, found.unguided.rules)]


class Found(NamedTuple):
    """A search's trees, the smallest first, and a splitter for the real rows."""

    by_size: list[Refiner]
    unguided: Splitter

    @property
    def true_loss(self) -> float:
        return float(self.unguided.objective.loss(self.by_size[-1].true_leaf_sums).sum())

    def may_be_refuted(self, recipe: Recipe) -> bool:
        """Whether a greedy tree of the real rows, which is quick to grow, does far better."""
        splitter = self.unguided
        search = Search(splitter, recipe.growth.max_depth)
        _, leaves = search.grow_greedily(splitter.root(), recipe.search_budget)
        loss = splitter.objective.loss(splitter.bins.true_sums(np.array(leaves))).sum()
        return bool(loss < REFUTING_SHARE * self.true_loss)

    def refutes(self, guided: "Found") -> bool:
        """Whether it does far better on the real rows, and better even with its tests paid for.

        A booster cannot see a pattern that is finer than its leaves, however clean.
        """
        paid = self.unguided.objective.noise * (len(self.by_size[-1].leaf_sums) - 1)
        return self.true_loss < min(REFUTING_SHARE * guided.true_loss, guided.true_loss - paid)


def _search(
    table: Table, recipe: Recipe, target: Target, guide: Floats | None, monitor: Monitor
) -> Found:
    growth = recipe.growth
    steps: list[tuple[int, float]] = []
    for attempt in itertools.count(1):
        bins = bin_table(table, monitor.part(0, 0.1), guide, _rare_below(growth), steps)
        true = target.learning.objective(growth.objective, recipe.decision, bins)
        splitter = unguided = Splitter(bins.unguided(), table, growth, true)
        search = Search(splitter, growth.max_depth)
        if bins.is_guided:
            splitter = Splitter(bins, table, growth, true.for_guide())
            search = Search(splitter, growth.max_depth, partial(_is_supported, bins, true))
        plans = search.run(recipe.search_budget, monitor.part(0.1, 0.7))
        refiners, found = _refined(plans, table, splitter, true, monitor.part(0.7, 0.9))
        if attempt == true.effort.searches or not found:
            break
        steps += found
    return Found(_worth_their_leaves(refiners, splitter, unguided), unguided)


def _refined(
    plans: list[Plan], table: Table, splitter: Splitter, true: Objective, monitor: Monitor
) -> tuple[list[Refiner], list[tuple[int, float]]]:
    """The plans as trees with exact thresholds, and the sharp steps that those found.

    The few rows between a step and a bin's edge can outweigh all else, and draw the search to them.
    """
    refiners: list[Refiner] = []
    steps: list[tuple[int, float]] = []
    for done, plan in enumerate(each for each in plans if each.cost < math.inf):
        monitor.report(done / len(plans))
        refiner = Refiner(binned := assemble(plan, table, splitter.bins), table, splitter, true)
        before = true.loss(refiner.true_leaf_sums).sum()
        for _ in range(true.effort.slides):
            refiner.slide()
        refiner.refine()
        refiners.append(refiner)
        if true.loss(refiner.true_leaf_sums).sum() < (1 - SHARP_SHARE) * before:
            moved = np.abs(refiner.tree.threshold - binned.threshold) > 0
            steps += zip(binned.feature[moved], refiner.tree.threshold[moved], strict=True)
    return refiners, steps


def _keeps_order(tree: Tree, rules: Rules) -> bool:
    """Check `monotonic` on the final values, since a leaf with no events is given a small rate."""
    if rules.monotonic_place < 0:
        return True
    values = tree.values[tree.is_leaf, rules.monotonic_place]
    return bool(keeps_sides_apart(tree, rules.directions, values[None])[0])


def _rare_below(growth: Growth) -> int:
    """A guided tree pools the values of a category that have fewer rows than this."""
    return min(growth.min_rows, RARE_ROWS) if growth.guided else 0


def _guide(table: Table, seed: int, monitor: Monitor) -> Floats | None:
    """Each row's sums as a booster smooths them, unless it cannot show that it learned anything."""
    if not table.target.learning.takes_guidance:
        return None
    values = smoothed(table, seed, monitor)
    return None if values is None else table.target.learning.guide(table, values)


def _is_supported(bins: Bins, true: Objective, sides: Floats) -> bool:
    """Whether the real rows bear out a test with two leaves, given the totals of each.

    They must gain something by it, and lean the same way as the guide.
    """
    sums, values = bins.true_sums(sides), true.values
    whole, first, second = true.cost(np.vstack([sums.sum(axis=0), sums])).tolist()
    if whole - first - second < SUPPORT * true.price:
        return False
    real, guided = (np.diff(values(each), axis=0) for each in (sums, bins.fitted_sums(sides)))
    return bool((real * guided).sum() > 0)


def _worth_their_leaves(
    by_size: list[Refiner], splitter: Splitter, unguided: Splitter
) -> list[Refiner]:
    """Keep the trees that beat every smaller one once a penalty for each leaf is added.

    A weak test is likelier to be real where more features carry a signal than the sure tests use.
    So the price in loss is low in such a table, and high in any other. A guide has far less noise
    than the real rows, and so both its prices are lower.
    """
    true, objective = unguided.objective, splitter.objective
    sizes = np.array([len(each.leaf_sums) - 1 for each in by_size])
    losses = np.array([true.loss(each.true_leaf_sums).sum() for each in by_size])
    losses += [true.extra_noise(_test_sums(each)) for each in by_size]
    high = BEYOND_DOUBT * true.noise
    sure = by_size[int(np.argmin(losses + high * sizes))].tree
    tests = unguided.best_tests(unguided.root(), len(sure.features))
    root = by_size[0].true_leaf_sums
    least = BEYOND_DOUBT * true.noise_at(root) + true.extra_noise(root)
    telling = {test.feature for test in tests if losses[0] - test.loss > least}
    is_rich = bool(telling - set(sure.feature.tolist()))
    price = true.noise if is_rich else high
    if splitter.bins.is_guided:
        # Past the size at which the real rows stop gaining, a tree only follows the guide's blur.
        enough = int(np.argmax(losses <= losses.min() + SUPPORT * true.noise))
        losses = np.array([true.loss(each.leaf_sums).sum() for each in by_size])
        losses[enough + 1 :] = np.inf
        price = true.noise * (GUIDED_NOISE if is_rich else 1.0)
    most = int(np.argmin(losses + price * sizes))
    costs = np.array([objective.cost(each.leaf_sums).sum() for each in by_size])
    priced = costs + objective.price * sizes
    return [by_size[at] for at in range(most + 1) if np.argmin(priced[: at + 1]) == at]


def _test_sums(refiner: Refiner) -> Floats:
    """The sums at each of a tree's tests."""
    tree = refiner.tree
    sums = np.zeros((len(tree) + 1, refiner.leaf_sums.shape[1]))
    sums[1:][tree.is_leaf] = refiner.true_leaf_sums
    before, tests = sums.cumsum(axis=0), np.flatnonzero(~tree.is_leaf)
    within: Floats = before[tree.end[tests]] - before[tests]
    return within


def _counted(tree: Tree, table: Table, target: Target) -> Tree:
    """The tree with its rows' true sums, their labels, and each test's gain."""
    counted = count_rows(replace(tree, target=target.plain()), table)
    sums = target.weighted_sums(counted.sums)
    weighted = replace(counted, sums=sums, label=tree.target.choose(sums))
    return replace(weighted, gain=gains(weighted, "gain")).unweighted(target)


# What each feature's best binary test would gain at one node, taken by itself.

NO_TEST = "It has no test that leaves min_rows on each side and keeps to any monotonic rule."


def survey(cases: Table, table: Table, growth: Growth) -> SplitSurvey:
    if cases.is_constant:
        return SplitSurvey(unsplittable=f"one_{cases.target.learning.answer_noun}")
    if cases.row_count() < 2 * growth.min_rows:
        return SplitSurvey(unsplittable="few_rows")
    cases = replace(cases, target=cases.target.plain().fitted_to(cases.y, cases.weights))
    bins = bin_table(cases, Monitor(), least_rows=_rare_below(growth))
    objective = cases.target.learning.objective(growth.objective, None, bins)
    splitter = Splitter(bins, cases, growth, objective)
    tests = splitter.best_tests(root := splitter.root(), len(cases.features))
    by_feature = {test.feature: test for test in tests}
    impurity, loss = cases.impurity(growth.criterion), float(objective.loss(root.sums))
    gain = {each.feature: impurity * max(1 - each.loss / loss, 0.0) for each in tests if loss}
    candidates = [
        _candidate(index, by_feature.get(index), gain.get(index, 0.0), cases, table, bins, growth)
        for index in range(len(cases.features))
    ]
    return SplitSurvey(candidates, candidates[tests[0].feature] if tests else None)


def _candidate(
    index: int,
    test: Test | None,
    gain: float,
    cases: Table,
    table: Table,
    bins: Bins,
    growth: Growth,
) -> SplitCandidate:
    feature, cells, weights = cases.features[index], cases.cells[index], cases.case_weights()
    known = float(weights[~np.isnan(cells)].sum())
    if test is None:
        return SplitCandidate(feature.name, known, excluded="no_cut", detail=NO_TEST)
    sides, threshold, groups = test.sides(), None, None
    if feature.type == "categorical":
        groups = [[feature.values[code] for code in values_in(side, index, bins)] for side in sides]
    elif test.parts_values:
        edge = bin_edge(test, feature, bins)
        low, high = cells[cells <= edge].max(keepdims=True), cells[cells > edge].min(keepdims=True)
        threshold = show_threshold(feature, place_thresholds(table, index, low, high, growth)[0])
    missing_child = int(sides[1][-1]) if test.seen[-1] else None
    return SplitCandidate(
        feature.name,
        known,
        gain=gain,
        threshold=threshold,
        groups=groups,
        missing_child=missing_child,
    )
