"""The table of pruners, the four short ones, and the pruning of edited trees.

Each pruner is a function from a `PruningProblem` to an `Outcome`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.editing.edits import EDITED_NEEDS_ALPHA
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.ebp.prune import MARGIN
from graftwood.trees.kernels.pruners import raise_highest
from graftwood.trees.pruning import ccp, ebp
from graftwood.trees.pruning.cutting import bottom_up, cost_if_kept, cut, errors_by_node
from graftwood.trees.pruning.outcome import NodeCosts, Outcome, PruningProblem
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree


def pessimistic_error(problem: PruningProblem) -> Outcome:
    """Pessimistic error pruning (Quinlan, 1987), from the top down. Its unit is errors."""
    tree = problem.tree
    leaf = tree.errors + 0.5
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
    source = "set_aside" if problem.holdout is None else "dataset"
    return replace(outcome, details={"holdout": {"source": source, "rows": len(table)}})


# Minimum-error pruning (Cestnik and Bratko, 1991), from the bottom up. Its unit is error rate.


def minimum_error(problem: PruningProblem) -> Outcome:
    tree, prior_weight = problem.tree, problem.options["prior_weight"]
    smoothed = tree.counts + prior_weight * tree.probabilities[0]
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
    "none": lambda problem: Outcome(problem.tree, NodeCosts.of(problem.tree.errors)),
}


# Pruning a tree that a person has edited. Tests only become leaves, so no edit is moved.


def prune_edited(method: str, problem: PruningProblem) -> Outcome:
    """Prune as the method would, but with no graft and no cross-validation."""
    if method == "ccp" and problem.options["alpha"] is None:
        raise InputError("invalid_option", EDITED_NEEDS_ALPHA)
    return _by_errors(problem) if method == "ebp" else PRUNERS[method](problem)


def sources_of(pruned: Tree, whole: Tree) -> Ints:
    """For each node of a tree that was cut from `whole`, its id there."""
    sources = [0]
    for is_leaf in pruned.is_leaf[:-1].tolist():
        sources.append(int(whole.end[sources[-1]]) if is_leaf else sources[-1] + 1)
    return np.array(sources)


def _by_errors(problem: PruningProblem) -> Outcome:
    """Error-based pruning from the counts alone. The kernel would give stopped rows branches."""
    estimate = Estimate(problem.options["confidence"], problem.options["bound"])
    tree = replace(problem.tree, estimate=estimate)
    leaf = np.array(list(map(estimate.errors, tree.weight.tolist(), tree.errors.tolist())))
    stopped = tree.counts.copy()
    np.subtract.at(stopped, tree.parent[1:], tree.counts[1:])
    own, tests = np.zeros(len(tree)), bottom_up(tree)
    best, keep = leaf.copy(), leaf.copy()
    for node in tests.tolist():
        if (weight := float(stopped[node].sum())) > TIE * tree.weight[node]:
            own[node] = estimate.errors(weight, max(weight - stopped[node, tree.label[node]], 0.0))
        keep[node] = own[node] + best[tree.children(node)].sum()
        best[node] = leaf[node] if leaf[node] <= keep[node] + MARGIN else keep[node]
    outcome = cut(tree, tests, leaf <= keep + MARGIN, keep, leaf, NodeCosts.of(leaf, own))
    withheld = {"grafts_withheld": "edited"} if problem.options["grafting"] else {}
    return replace(outcome, details=withheld)
