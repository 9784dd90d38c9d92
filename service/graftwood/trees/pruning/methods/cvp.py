"""Critical-value pruning (Mingers, 1987), from the bottom up. Its unit is gain."""

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.pruners.upward import raise_highest
from graftwood.trees.pruning.cutting import bottom_up, cut
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem


def prune(problem: PruningProblem) -> Outcome:
    tree = problem.tree
    highest = np.where(tree.is_leaf, -np.inf, tree.gain)
    raise_highest(tree.parent, highest)
    critical = np.full(len(tree), problem.options["critical_value"])
    # A budget keeps the most gain, each test's counted by the weight that reaches it.
    costs = NodeCosts(np.zeros(len(tree)), -np.nan_to_num(tree.gain) * tree.weight, -tree.weight)
    pruned = highest < critical - TIE
    return cut(tree, bottom_up(tree), pruned, highest, critical, costs, gain=tree.gain)
