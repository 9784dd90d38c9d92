"""What the pruners that only turn tests into leaves have in common.

Trees here have true counts, and the errors are multiplied by their class weights.
"""

import numpy as np

from graftwood.trees.kernels.constants import KEEP, MISSING_RULES, PRUNE
from graftwood.trees.kernels.pruners import (
    HeldOutCases,
    Trail,
    add_least_costs,
    count_errors,
    count_nested_errors,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import lay_routes
from graftwood.trees.pruning.outcome import NodeCosts, Outcome, PruningSteps
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import weigh_cases


def cost_if_kept(tree: Tree, as_leaf: Floats, own: Floats | None = None) -> Floats:
    """For each test, the cost of keeping it: its `own`, plus its best-pruned children's."""
    kept = np.zeros(len(tree)) if own is None else own.copy()
    add_least_costs(tree.parent, tree.is_leaf, as_leaf, kept)
    return kept


def bottom_up(tree: Tree) -> Ints:
    """The tests, each after those below it."""
    tests = np.flatnonzero(~tree.is_leaf)[::-1]
    return tests[np.argsort(tree.end[tests], kind="stable")]


def cut(
    tree: Tree,
    judged: Ints,
    pruned: Flags,
    keep: Floats,
    leaf: Floats,
    costs: NodeCosts,
    **more: Floats,
) -> Outcome:
    """Make leaves of the `pruned` tests, and record the figures behind each step.

    `judged` lists the tests in the order in which they were judged. The other arrays are by node.
    """
    smaller, ids = tree.cut(pruned & ~tree.is_leaf)
    steps = PruningSteps(
        grown_node=judged,
        pruned_node=ids[judged],
        action=np.where(pruned[judged], PRUNE, KEEP),
        cases=tree.weight[judged],
        keep=keep[judged],
        leaf=leaf[judged],
        graft=np.full(len(judged), np.nan),
        more={name: figures[judged] for name, figures in more.items()},
    )
    return Outcome(smaller, costs.take(ids >= 0), steps)


# Held-out errors. The cases are routed as in prediction.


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
    A test is a leaf from the tree `cut_at[test]` on, which is no later than its parent is.
    """
    weights = np.ones(len(tree.classes)) if tree.class_weights is None else tree.class_weights
    changes, blend = np.zeros((2, trees + 1)), np.empty(len(weights))
    walk = lay_routes(tree), _cases(tree, table, monitor), _trail(tree)
    count_nested_errors(*walk, cut_at, weights / weights.max(), blend, changes)
    monitor.report(1.0)
    sums: Floats = np.maximum(changes.cumsum(axis=1)[:, :-1], 0.0)
    return sums


def _cases(tree: Tree, table: Table, monitor: Monitor) -> HeldOutCases:
    return HeldOutCases(
        np.require(table.cells, float, ["C", "W"]),
        np.require(table.labels, np.int32, ["C", "W"]),
        np.require(weigh_cases(table, tree.class_weights).case_weights(), float, ["C", "W"]),
        MISSING_RULES.index(tree.missing),
        monitor.stop_flag,
    )


def _trail(tree: Tree) -> Trail:
    nodes, first, count, order = np.empty((4, len(tree)), np.int32)
    return Trail(nodes, np.empty(len(tree)), first, count, order, np.empty(len(tree)))
