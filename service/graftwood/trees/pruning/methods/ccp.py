"""Cost-complexity pruning (Breiman and others, 1984). Its unit is errors/N + alpha * leaves."""

from dataclasses import replace

import numpy as np

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.pruning.cutting import bottom_up, cost_if_kept, cut
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem
from graftwood.trees.pruning.sequence import Validation, sequence_of, validation_of


def prune(problem: PruningProblem) -> Outcome:
    tree, sequence = problem.tree, sequence_of(problem.grown)
    alpha, chosen_by, validated = problem.options["alpha"], "given", {}
    if alpha is None and len(sequence.alphas) == 1:
        alpha, chosen_by = 0.0, "only_tree"
    elif alpha is None:
        validation = validation_of(problem.grown, problem.monitor)
        within = problem.options["one_standard_error"]
        alpha = float(sequence.candidates[choose(validation, within)])
        chosen_by = "one_standard_error" if within else "cross_validation"
        validated = {
            "validated_alpha": sequence.candidates,
            "cross_validated_error_rate": validation.error_rates,
            "standard_error": validation.standard_errors,
        }
    leaf = tree.errors / tree.weight[0] + alpha
    keep = cost_if_kept(tree, leaf)
    # The sequence settles what stays, so that near ties fall as it lists them. Below a cut, where
    # nothing stays, a step is what its own figures say.
    lost = sequence.lost_at <= alpha + TIE
    pruned = np.where(tree.tests_above(lost & ~tree.is_leaf) == 0, lost, leaf <= keep + TIE)
    outcome = cut(
        tree, bottom_up(tree), pruned, keep, leaf, NodeCosts.of(leaf), alpha=sequence.lost_at
    )
    details = {"alpha": alpha, "chosen_by": chosen_by, "sequence": sequence.as_rows(**validated)}
    return replace(outcome, details=details)


def choose(validation: Validation, one_standard_error: bool) -> int:
    """The smallest tree with the least error, or with no more than a standard error above it."""
    rates = validation.error_rates
    best = np.flatnonzero(rates <= rates.min() + TIE)[-1]
    allowance = validation.standard_errors[best] if one_standard_error else 0.0
    return int(np.flatnonzero(rates <= rates.min() + allowance + TIE)[-1])
