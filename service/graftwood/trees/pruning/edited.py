"""Pruning a tree that a person has edited. Tests only become leaves, so no edit is moved."""

from dataclasses import replace

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.editing.edits import EDITED_NEEDS_ALPHA
from graftwood.trees.estimate import Estimate
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.ebp.prune import MARGIN
from graftwood.trees.pruning.cutting import bottom_up, cut
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem
from graftwood.trees.pruning.pruners import PRUNERS
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree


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
