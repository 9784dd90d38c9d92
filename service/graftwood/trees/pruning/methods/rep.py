"""Reduced-error pruning (Quinlan, 1987), from the bottom up. Its unit is held-out errors."""

from dataclasses import replace

from graftwood.errors import InputError
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.pruning.cutting import bottom_up, cost_if_kept, cut
from graftwood.trees.pruning.held_out import errors_by_node
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem


def prune(problem: PruningProblem) -> Outcome:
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
    source = "set_aside" if problem.holdout is None else "dataset"
    return replace(outcome, details={"holdout": {"source": source, "rows": len(table)}})
