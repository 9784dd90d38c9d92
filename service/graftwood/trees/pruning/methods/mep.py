"""Minimum-error pruning (Cestnik and Bratko, 1991), from the bottom up. Its unit is error rate."""

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.pruning.cutting import bottom_up, cost_if_kept, cut
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem


def prune(problem: PruningProblem) -> Outcome:
    tree, prior_weight = problem.tree, problem.options["prior_weight"]
    smoothed = tree.counts + prior_weight * tree.probabilities[0]
    leaf = 1.0 - smoothed.max(axis=1) / (tree.weight + prior_weight)
    keep = cost_if_kept(tree, leaf * tree.weight) / tree.weight
    costs = NodeCosts.of(leaf * tree.weight)._replace(unit=tree.weight)
    return cut(tree, bottom_up(tree), leaf <= keep + TIE, keep, leaf, costs)
