"""Critical-value pruning (Mingers, 1987), from the bottom up. Its unit is gain."""

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.pruners.upward import raise_highest
from graftwood.trees.pruning.cutting import bottom_up, cut
from graftwood.trees.pruning.outcome import Outcome
from graftwood.trees.pruning.problem import PruningProblem


def prune(problem: PruningProblem) -> Outcome:
    tree = problem.tree
    highest = np.where(tree.is_leaf, -np.inf, tree.gain)
    raise_highest(tree.parent, highest)
    critical = np.full(len(tree), problem.options["critical_value"])
    return cut(tree, bottom_up(tree), highest < critical - TIE, highest, critical, gain=tree.gain)
