"""What the pruners that only turn tests into leaves have in common."""

import numpy as np

from graftwood.trees.kernels.constants import KEEP, PRUNE
from graftwood.trees.kernels.pruners.upward import add_least_costs
from graftwood.trees.pruning.outcome import NodeCosts, Outcome, PruningSteps
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.trees.tree import Tree


def cost_if_kept(tree: Tree, as_leaf: Floats, own: Floats | None = None) -> Floats:
    """For each test, its `own` cost and that of its children, once they are pruned at best."""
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
