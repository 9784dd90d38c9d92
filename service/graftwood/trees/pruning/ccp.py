"""Cost-complexity pruning (Breiman and others, 1984). It minimises loss/N + alpha * leaves."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.growing.learners import GrownTree
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.pruners import weakest_links
from graftwood.trees.monitor import Monitor
from graftwood.trees.pruning.cutting import (
    NodeCosts,
    Outcome,
    PruningProblem,
    bottom_up,
    cost_if_kept,
    cut,
    unit_losses,
)
from graftwood.trees.pruning.records import NestedTree, PruningDetails
from graftwood.trees.table import Floats, Ints
from graftwood.trees.tree import Tree

FOLDS = 10


@dataclass(frozen=True, eq=False)
class NestedTrees:
    """The trees that are best as alpha rises, from the largest to the root alone.

    `lost_at` has, for each node, the least alpha at which it is pruned. The rest is by tree.
    """

    lost_at: Floats
    alphas: Floats
    nodes: Ints
    leaves: Ints
    error_rates: Floats

    @property
    def candidates(self) -> Floats:
        """An alpha for each tree, from the middle of the range in which it is the best."""
        return np.append(np.sqrt(self.alphas[:-1] * self.alphas[1:]), self.alphas[-1])

    def as_rows(self, **more: Floats) -> list[NestedTree]:
        arrays = {"alpha": self.alphas, "nodes": self.nodes, "leaves": self.leaves}
        arrays |= {"training_error_rate": self.error_rates, **more}
        rows = zip(*(array.tolist() for array in arrays.values()), strict=True)
        return [cast(NestedTree, dict(zip(arrays, row, strict=True))) for row in rows]


class Validation(NamedTuple):
    """The cross-validated error of each of the nested trees."""

    error_rates: Floats
    standard_errors: Floats


def alphas_by_node(tree: Tree) -> Floats:
    """For each node, the least alpha at which it is a leaf or is gone."""
    price = np.zeros(len(tree))
    sums, links = np.zeros((2, len(tree))), np.full((3, len(tree)), -1)
    weakest_links(tree.parent, unit_losses(tree), price, sums, links)
    alphas: Floats = price / tree.weight[0]
    return alphas


def first_without(alphas: Floats, lost_at: Floats) -> Ints:
    """For each node, the index of the first of these rising alphas at which it is not a test."""
    return np.searchsorted(alphas + TIE, lost_at)


def sequence_of(grown: GrownTree) -> NestedTrees:
    if "sequence" not in grown.cache:
        grown.cache["sequence"] = _sequence(grown.weighted_tree)
    sequence: NestedTrees = grown.cache["sequence"]
    return sequence


def validation_of(grown: GrownTree, monitor: Monitor) -> Validation:
    if "validation" not in grown.cache:
        grown.cache["validation"] = _validate(grown, sequence_of(grown).candidates, monitor)
    validation: Validation = grown.cache["validation"]
    return validation


def _sequence(tree: Tree) -> NestedTrees:
    lost_at = alphas_by_node(tree)
    distinct = np.unique(lost_at[lost_at > TIE])
    alphas = np.append(0.0, distinct[np.diff(distinct, append=np.inf) > TIE])
    gone = first_without(alphas, lost_at)
    # A node is in the trees before `until`, and a leaf in those of them from `gone` on.
    until = np.append(len(alphas), gone[tree.parent[1:]])

    def total(start: Ints, figures: Floats | None = None) -> Any:
        bins = len(alphas) + 1
        return (np.bincount(start, figures, bins) - np.bincount(until, figures, bins)).cumsum()[:-1]

    errors = np.maximum(total(gone, unit_losses(tree)), 0.0) / tree.weight[0]
    return NestedTrees(lost_at, alphas, total(np.zeros_like(gone)), total(gone), errors)


def _validate(grown: GrownTree, alphas: Floats, monitor: Monitor) -> Validation:
    """Grow a tree without each fold, and sum its losses on that fold at every alpha."""
    table = grown.grown_on
    folds = min(FOLDS, table.group_count())
    if folds < 2:
        detail = "`keep_together` leaves one group of rows, so no folds can choose pruning.alpha."
        raise InputError("too_few_rows", f"{detail} Give it, or choose another method.")
    fold_of = table.folds(folds, grown.recipe.seed)
    sums = np.zeros((3, len(alphas)))
    for fold in range(folds):
        part = monitor.part(fold / folds, (fold + 1) / folds)
        tree = grown.without_fold(fold, np.flatnonzero(fold_of != fold), part.part(0, 0.9))
        cut_at = first_without(alphas, alphas_by_node(tree.weighted()))
        held_out = table.take(np.flatnonzero(fold_of == fold))
        sums += tree.target.learning.held_out_losses(tree, cut_at, len(alphas), held_out, part)
    weights, unit = grown.weighted_table.case_weights(), table.target.learning.loss_unit(grown.tree)
    rates = sums[0] / weights.sum()
    # The sum of (weight * (loss - rate))^2. For errors of weight 1, that is N * rate * (1 - rate).
    squares = sums[2] - 2.0 * rates * sums[1] + rates**2 * np.square(weights).sum()
    return Validation(rates / unit, np.sqrt(np.maximum(squares, 0.0)) / weights.sum() / unit)


def prune(problem: PruningProblem) -> Outcome:
    tree, sequence = problem.tree, sequence_of(problem.grown)
    alpha, validated = problem.options["alpha"], {}
    details: PruningDetails = {"alpha": alpha, "chosen_by": "given"}
    if alpha is None and len(sequence.alphas) == 1:
        alpha, details["chosen_by"] = 0.0, "only_tree"
    elif alpha is None:
        validation = validation_of(problem.grown, problem.monitor)
        within = problem.options["one_standard_error"]
        alpha = float(sequence.candidates[choose(validation, within)])
        details["chosen_by"] = "one_standard_error" if within else "cross_validation"
        validated = {
            "validated_alpha": sequence.candidates,
            "cross_validated_error_rate": validation.error_rates,
            "standard_error": validation.standard_errors,
        }
    leaf = unit_losses(tree) / tree.weight[0] + alpha
    keep = cost_if_kept(tree, leaf)
    # The sequence settles what stays, so that near ties fall as it lists them. Below a cut, where
    # nothing stays, a step is what its own figures say.
    lost = sequence.lost_at <= alpha + TIE
    pruned = np.where(tree.tests_above(lost & ~tree.is_leaf) == 0, lost, leaf <= keep + TIE)
    outcome = cut(
        tree, bottom_up(tree), pruned, keep, leaf, NodeCosts.of(leaf), alpha=sequence.lost_at
    )
    details["alpha"], details["sequence"] = alpha, sequence.as_rows(**validated)
    return replace(outcome, details=details)


def choose(validation: Validation, one_standard_error: bool) -> int:
    """The smallest tree with the least error, or with no more than a standard error above it."""
    rates = validation.error_rates
    best = np.flatnonzero(rates <= rates.min() + TIE)[-1]
    allowance = validation.standard_errors[best] if one_standard_error else 0.0
    return int(np.flatnonzero(rates <= rates.min() + allowance + TIE)[-1])
