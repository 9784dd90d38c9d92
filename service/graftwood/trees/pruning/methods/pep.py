"""Pessimistic error pruning (Quinlan, 1987), from the top down. Its unit is errors."""

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.pruning.cutting import cost_if_kept, cut
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem


def prune(problem: PruningProblem) -> Outcome:
    tree = problem.tree
    leaf = tree.errors + 0.5
    corrected = cost_if_kept(tree, np.where(tree.is_leaf, leaf, np.inf))
    spread = np.sqrt(np.maximum(corrected * (1.0 - corrected / tree.weight), 0.0))
    keep = corrected + spread
    pruned = ~tree.is_leaf & (keep >= leaf - TIE)
    reached = np.flatnonzero(~tree.is_leaf & (tree.tests_above(pruned) == 0))
    more = {"corrected_errors": corrected, "standard_error": spread}
    return cut(tree, reached, pruned, keep, leaf, NodeCosts.of(leaf), **more)
