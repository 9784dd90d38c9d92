"""The table of pruners, the four short ones, and the pruning of edited trees.

Each is a function from a `PruningProblem` to an `Outcome`. Only `ccp` and `none` are for any
target. The others are for classes.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.editing.edits import EDITED_NEEDS_ALPHA
from graftwood.trees.kernels.constants import MISSING_RULES, TIE
from graftwood.trees.kernels.pruners import (
    HeldOutCases,
    Trail,
    count_errors,
    count_nested_errors,
    raise_highest,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import lay_routes
from graftwood.trees.pruning import ccp, ebp
from graftwood.trees.pruning.cutting import (
    NodeCosts,
    Outcome,
    PruningProblem,
    bottom_up,
    cost_if_kept,
    cut,
    unit_losses,
)
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree


def pessimistic_error(problem: PruningProblem) -> Outcome:
    """Pessimistic error pruning (Quinlan, 1987), from the top down. Its unit is errors."""
    tree = problem.tree
    leaf = tree.loss + 0.5
    corrected = cost_if_kept(tree, np.where(tree.is_leaf, leaf, np.inf))
    spread = np.sqrt(np.maximum(corrected * (1.0 - corrected / tree.weight), 0.0))
    keep = corrected + spread
    pruned = ~tree.is_leaf & (keep >= leaf - TIE)
    reached = np.flatnonzero(~tree.is_leaf & (tree.tests_above(pruned) == 0))
    more = {"corrected_errors": corrected, "standard_error": spread}
    return cut(tree, reached, pruned, keep, leaf, NodeCosts.of(leaf), **more)


def reduced_error(problem: PruningProblem) -> Outcome:
    """Reduced-error pruning (Quinlan, 1987), from the bottom up. Its unit is held-out errors."""
    table = problem.grown.set_aside if problem.holdout is None else problem.holdout
    if not len(table):
        raise InputError(
            "pruning_dataset_needed",
            "The method rep needs rows that the tree was not grown on, and this tree was grown on "
            "all rows. Give another dataset to prune with, or train with the method rep on three "
            "rows or more, which sets a third of them aside.",
        )
    tree = problem.tree
    arrived, leaf, stopped = errors_by_node(problem.grown.tree, table, problem.monitor)
    keep = cost_if_kept(tree, leaf, stopped)
    pruned, costs = leaf <= keep + TIE, NodeCosts.of(leaf, stopped)
    outcome = cut(tree, bottom_up(tree), pruned, keep, leaf, costs, holdout_cases=arrived)
    source: Literal["set_aside", "dataset"] = "set_aside" if problem.holdout is None else "dataset"
    return replace(outcome, details={"holdout": {"source": source, "rows": len(table)}})


def minimum_error(problem: PruningProblem) -> Outcome:
    """Minimum-error pruning (Cestnik and Bratko, 1991), from the bottom up, in error rates."""
    tree, prior_weight = problem.tree, problem.options["prior_weight"]
    smoothed = tree.sums + prior_weight * tree.values[0]
    leaf = 1.0 - smoothed.max(axis=1) / (tree.weight + prior_weight)
    keep = cost_if_kept(tree, leaf * tree.weight) / tree.weight
    costs = NodeCosts.of(leaf * tree.weight)._replace(unit=tree.weight)
    return cut(tree, bottom_up(tree), leaf <= keep + TIE, keep, leaf, costs)


def critical_value(problem: PruningProblem) -> Outcome:
    """Critical-value pruning (Mingers, 1987), from the bottom up. Its unit is gain."""
    tree = problem.tree
    highest = np.where(tree.is_leaf, -np.inf, tree.gain)
    raise_highest(tree.parent, highest)
    critical = np.full(len(tree), problem.options["critical_value"])
    # A budget keeps the most gain, each test's counted by the weight that reaches it.
    costs = NodeCosts(np.zeros(len(tree)), -np.nan_to_num(tree.gain) * tree.weight, -tree.weight)
    pruned = highest < critical - TIE
    return cut(tree, bottom_up(tree), pruned, highest, critical, costs, gain=tree.gain)


PRUNERS: dict[str, Callable[[PruningProblem], Outcome]] = {
    "ebp": ebp.prune,
    "pep": pessimistic_error,
    "ccp": ccp.prune,
    "rep": reduced_error,
    "mep": minimum_error,
    "cvp": critical_value,
    "none": lambda problem: Outcome(problem.tree, NodeCosts.of(unit_losses(problem.tree))),
}


# Pruning a tree that a person has edited. Tests only become leaves, so no edit is moved.


def prune_edited(method: str, problem: PruningProblem) -> Outcome:
    """Prune as the method would, but with no graft and no cross-validation."""
    if method == "ccp" and problem.options["alpha"] is None:
        raise InputError("invalid_option", EDITED_NEEDS_ALPHA)
    return ebp.prune_by_counts(problem) if method == "ebp" else PRUNERS[method](problem)


# Held-out errors, class-weighted, of a tree with true counts. Cases are routed as in prediction.


def errors_by_node(tree: Tree, table: Table, monitor: Monitor) -> Floats:
    """Count the held-out errors at each node, for reduced-error pruning.

    float64 (3, nodes): the weight that arrives, its errors, and those of it that stop there.
    """
    totals = np.zeros((3, len(tree)))
    count_errors(lay_routes(tree), _cases(tree, table, monitor), _trail(tree), totals)
    monitor.report(1.0)
    return totals


def errors_by_tree(tree: Tree, cut_at: Ints, trees: int, table: Table, monitor: Monitor) -> Floats:
    """Count the held-out errors of each of a series of nested trees.

    float64 (2, trees): the sums of the misclassified cases' weights, and of their squares.
    """
    weights = tree.target.weighted_sums(np.ones(tree.target.sum_count))
    changes, blend = np.zeros((2, trees + 1)), np.empty(len(weights))
    walk = lay_routes(tree), _cases(tree, table, monitor), _trail(tree)
    count_nested_errors(*walk, cut_at, weights / weights.max(), blend, changes)
    monitor.report(1.0)
    sums: Floats = np.maximum(changes.cumsum(axis=1)[:, :-1], 0.0)
    return sums


def _cases(tree: Tree, table: Table, monitor: Monitor) -> HeldOutCases:
    return HeldOutCases(
        np.require(table.cells, float, ["C", "W"]),
        np.require(table.y, np.int32, ["C", "W"]),
        np.require(table.weighted(tree.target).case_weights(), float, ["C", "W"]),
        MISSING_RULES.index(tree.missing),
        monitor.stop_flag,
    )


def _trail(tree: Tree) -> Trail:
    nodes, first, count, order = np.empty((4, len(tree)), np.int32)
    return Trail(nodes, np.empty(len(tree)), first, count, order, np.empty(len(tree)))
