"""Growing compact trees: search, refine, and keep the sizes that are more than noise."""

from dataclasses import replace

import numpy as np

from graftwood.trees.counting import count_rows
from graftwood.trees.decision import decide, parse_decision
from graftwood.trees.growing.compact.assemble import assemble
from graftwood.trees.growing.compact.bins import bin_table
from graftwood.trees.growing.compact.nodes import Splitter
from graftwood.trees.growing.compact.objective import Objective
from graftwood.trees.growing.compact.refine import Refiner
from graftwood.trees.growing.compact.search import Search
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import true_view

BEYOND_DOUBT = 2.75
"""A test that saves this many times the objective's `noise` is hardly ever chance."""


def grow(
    table: Table, recipe: Recipe, class_weights: Floats | None, monitor: Monitor
) -> list[Tree]:
    """The best tree of each size that is worth its leaves, the smallest first."""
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
    """The trees that beat every smaller one, once each leaf has paid its price.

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
    """The classes past two at each of a tree's tests, in all."""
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
    return true_view(replace(tree, counts=counts, label=decide(counts), gain=gain), class_weights)
